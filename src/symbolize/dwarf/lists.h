// Finds the bytes of an entry's range list or location list. ranges.c and locations.c decode them.
#pragma once

#include "symbolize/dwarf/dwarf_file.h"

struct entry_list {
    struct cursor bytes; // From its start to the end of its section.
    uint16_t version;
};

// For DW_AT_ranges, or a DW_AT_location that is no expression.
bool lists_find(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name, struct entry_list *list);

// Sets `ranges` to them, as struct address_range. `base` is the low address of the entry's unit.
void ranges_read(struct dwarf_file *file, Dwarf_Die entry, uint64_t base, GArray *ranges);
