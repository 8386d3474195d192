// The fuzz target for what we read of a program without libdwarf: its ELF file, with its symbols,
// relocations, patch sites and instructions, and the text that /proc has of it.
#pragma once

#include <stddef.h>
#include <stdint.h>

void fuzz_program(const uint8_t *data, size_t size);
