// The addresses of an entry's code.
#pragma once

#include "symbolize/dwarf/dwarf_file.h"

// Sets `ranges` to them, as struct address_range. `base` is the low address of the entry's unit.
void ranges_read(struct dwarf_file *file, Dwarf_Die entry, uint64_t base, GArray *ranges);
