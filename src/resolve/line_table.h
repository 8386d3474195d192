// One unit's line table, copied out of libdwarf into a fraction of the room.
#pragma once

#include "resolve/dwarf_file.h"

struct line_row {
    uint64_t address;
    uint32_t file, line;
};

struct line_table;

// File names are interned in `strings`. A unit with no table gives an empty one.
struct line_table *line_table_create(struct dwarf_file *file, Dwarf_Die unit, GStringChunk *strings);
void line_table_destroy(struct line_table *table);

// NULL where there is no line, or line 0.
const struct line_row *line_table_find(const struct line_table *table, uint64_t address);

// The full path for a file number, or NULL.
const char *line_table_file(struct line_table *table, uint64_t number);
