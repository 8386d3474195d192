// Reads range lists and location lists. libdwarf's own readers would index those of all units each
// time that one unit is opened, and some versions misplace those of a split unit.
#pragma once

#include "symbolize/dwarf/dwarf_file.h"

struct location_range {
    struct address_range range; // From 0 to UINT64_MAX for one that holds throughout its scope.
    struct span expression;
};

// `base` is the low address of the entry's unit. The first sets `ranges` to the addresses of the
// entry's code, as struct address_range, and the second to the struct location_range of a variable.
void lists_read_ranges(struct dwarf_file *file, Dwarf_Die entry, uint64_t base, GArray *ranges);
void lists_read_locations(struct dwarf_file *file, Dwarf_Die entry, uint64_t base, GArray *ranges);
