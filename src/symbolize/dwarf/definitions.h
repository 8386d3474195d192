// Finds the entries of global variables, of classes that other units only declare, and of Go types.
#pragma once

#include "symbolize/dwarf/debug_info.h"

struct definitions;

// It lives until the process exits.
struct definitions *definitions_create(struct debug_info *info);

// The variable that starts at an address, or else is declared by this symbol's name, in one unit.
struct entry_ref definitions_in_unit(struct definitions *definitions, struct entry_ref unit,
                                     uint64_t address, const char *symbol);

// The first call reads every unit.
struct entry_ref definitions_of_variable(struct definitions *definitions, uint64_t address);

// The same, but it stops at the first unit that defines a variable of this name there. It finds
// nothing in a large file.
struct entry_ref definitions_of_symbol(struct definitions *definitions, uint64_t address,
                                       const char *symbol);

// Of struct entry_ref, for a name without namespaces. NULL if there are none, or the file is large.
// The first call reads every unit.
const GArray *definitions_of_class(struct definitions *definitions, const char *name);

// The Go type with a descriptor at this offset from the first, or none.
struct entry_ref definitions_of_go_type(struct definitions *definitions, uint64_t offset);
