// A kernel module is an object file: its sections have no addresses, and its debug information
// refers to them through relocations.
#pragma once

#include <gelf.h>
#include <glib.h>
#include <stdbool.h>

// A module's sections get addresses from here on, as the kernel lays them out.
#define MODULE_BASE UINT64_C(0x1000000)

// A symbol that another file defines gets this much room at a made-up address, by its index.
#define UNDEFINED_SIZE 0x8000
static inline uint64_t relocation_undefined_address(size_t index)
{
    return UINT64_C(0x50000000) + MIN(index, 0x5fff) * UNDEFINED_SIZE;
}

// Sets the address of each section of code to its distance from the module's start, plus
// MODULE_BASE.
void relocation_lay_out(Elf *elf, GArray *addresses);

// Applies a section's relocations to a copy of its contents.
void relocation_apply(Elf *elf, const GArray *addresses, Elf_Scn *section, uint8_t *bytes,
                      size_t size);
