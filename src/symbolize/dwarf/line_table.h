// One unit's lines and files.
#pragma once

#include "symbolize/dwarf/dwarf_file.h"

struct line_row {
    uint64_t address;
    uint32_t file, line;
};

struct line_table;

// A unit with no table gives an empty one.
struct line_table *line_table_create(struct dwarf_file *file, Dwarf_Die unit);

// NULL where there is no line, or line 0. Where the linker has folded several functions into one,
// it gives the line of the one that is declared at line `declared`.
const struct line_row *line_table_find(const struct line_table *table, uint64_t address,
                                       uint32_t declared);

// The full path for a file number, or NULL.
const char *line_table_file(struct line_table *table, uint64_t number);

// The MD5 of that file, in hexadecimal, or NULL.
const char *line_table_md5(const struct line_table *table, uint64_t number);
