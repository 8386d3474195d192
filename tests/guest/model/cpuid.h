// How a processor announces its PMU.
#pragma once

#include "processors.h"

struct cpuid {
    uint32_t eax, ebx, ecx, edx;
};

// Adds the PMU's features to the emulator's own answer for `leaf`.
void cpuid_amend(const struct processor *processor, uint32_t leaf, struct cpuid *answer);
