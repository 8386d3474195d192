// The functions that an ELF file describes. Names point into the file.
#pragma once

#include "symbolize/common/elf_file.h"
#include "symbolize/common/symbols.h"

// Adds those of both symbol tables.
void elf_symbols_add(const struct elf_file *file, struct symbols *symbols);

void elf_symbols_add_variables(const struct elf_file *file, struct symbols *symbols);

// The sections that hold the stubs of the procedure linkage table.
extern const char *const stub_sections[4];

// Adds "name@plt" for each stub that calls into a shared library or an indirect function. `debug`
// may be NULL.
void elf_symbols_add_stubs(struct elf_file *file, const struct elf_file *debug,
                           struct symbols *symbols);

// Adds a nameless function for each entry of the unwind table, which stripping leaves alone.
void elf_symbols_add_unwound(struct elf_file *file, struct symbols *symbols);

// 0 if there is no such symbol.
uint64_t elf_symbols_value(const struct elf_file *file, const char *name);
