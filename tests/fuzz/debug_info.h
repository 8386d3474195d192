// The fuzz target for DWARF and the analysis of types. The first byte picks one of the programs
// that seeds.py has built, the second picks a section, and the rest replaces that section.
#pragma once

#include <stddef.h>
#include <stdint.h>

void fuzz_debug_info(const uint8_t *data, size_t size);
