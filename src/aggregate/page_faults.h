// Collects the time that the kernel spends on page faults, from a timer's samples.
#pragma once

#include "aggregate/collector.h"

// In ns.
struct fault_time {
    uint64_t caused;  // By this instruction of the program.
    uint64_t served;  // The part of this instruction's own time, which is usually the kernel's.
    uint64_t samples; // That `caused` rests on.
};

// Its result is an intern table of struct fault_time, by a site's image and offset.
extern const struct collector page_faults_collector;
