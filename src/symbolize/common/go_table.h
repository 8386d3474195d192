// A Go program keeps its functions and lines in a table for its own stack traces, the "pclntab",
// which stripping leaves in place. This reads those of 64-bit programs from Go 1.18 on.
#pragma once

#include "symbolize/common/elf_file.h"
#include "symbolize/common/symbols.h"

struct go_table;

// NULL if the file has none. It points into the file, and the caller frees it with g_free().
struct go_table *go_table_find(struct elf_file *file);

void go_table_add_functions(const struct go_table *table, struct symbols *symbols);

// The struct frames at an address, from the outermost in. Empty where they are not known.
GArray *go_table_frames(const struct go_table *table, uint64_t address);
