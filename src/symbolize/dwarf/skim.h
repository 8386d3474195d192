// Steps over the bytes of a unit's entries. libdwarf allocates and decodes every entry that it
// steps over, and nearly all of them are types that nothing needs. Offsets are in the unit.
#pragma once

#include "symbolize/common/elf_file.h"

#define SKIM_DAMAGED UINT64_MAX

enum skim_for {
    SKIM_FUNCTIONS, // That have code.
    SKIM_VARIABLES, // That are declarations, or have a single location.
    SKIM_KINDS,
};

struct skim;

// NULL for a unit that has a rare encoding, which libdwarf must then walk.
struct skim *skim_create(struct span unit, struct span abbreviations);
void skim_destroy(struct skim *skim);

// The offset of each, as uint32_t. NULL if the unit is damaged, or `skim` is NULL.
const GArray *skim_find(struct skim *skim, enum skim_for wanted);

// The first child of an entry, or else its next sibling. 0 if it has none, or SKIM_DAMAGED.
uint64_t skim_next(const struct skim *skim, uint64_t offset, bool child);

// True only if the entries with this abbreviation code do not have the attribute.
bool skim_lacks(const struct skim *skim, uint64_t code, unsigned name);
