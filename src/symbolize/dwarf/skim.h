// Finds a unit's functions or variables in one pass over its bytes. libdwarf allocates and decodes
// every entry that it steps over, and nearly all of them are types.
#pragma once

#include "symbolize/common/elf_file.h"

enum skim_for {
    SKIM_FUNCTIONS, // That have code.
    SKIM_VARIABLES, // That are declarations, or have a single location.
};

// Appends, as uint64_t, the offset of each in `unit`. Returns false for a unit that is damaged or
// has a rare encoding, which libdwarf must then walk.
bool skim_unit(struct span unit, struct span abbreviations, enum skim_for wanted, GArray *offsets);
