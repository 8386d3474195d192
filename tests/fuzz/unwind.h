// The fuzz target for unwind tables: it unwinds from all over a small ELF file.
#pragma once

#include <stddef.h>
#include <stdint.h>

void fuzz_unwind(const uint8_t *data, size_t size);
