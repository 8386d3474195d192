// The lines and inline chains of one file. A unit is parsed when an address in it is asked for.
#pragma once

#include "symbolize/common/types.h"
#include "symbolize/dwarf/entries.h"

struct debug_info;

// The other files that hold parts of a file's DWARF.
struct related_files {
    struct elf_file *shared; // The one that dwz made, or NULL.
    // Gives the files that may hold a split unit, as finder_split_debug() does.
    GPtrArray *(*find_split)(void *context, const char *name, const char *directory);
    void *context;
};

// It lives until the process exits: see helpers.h.
struct debug_info *debug_info_create(struct elf_file *elf, struct related_files related);

// Does the work that the first addresses would cause, whichever they are.
void debug_info_warm_up(struct debug_info *info);

// Sets `frames` to the chain at an address, outermost first. It is left empty with no line.
void debug_info_find(struct debug_info *info, uint64_t address, GArray *frames);

struct function_entry {
    struct entry_ref entry, unit; // Both are none for an address in no function.
    uint64_t base;                // The unit's low address.
};

struct function_entry debug_info_function(struct debug_info *info, uint64_t address);

// Gives the root of the unit at `cursor`, which begins as 0, and steps on. False at the end.
bool debug_info_next_unit(struct debug_info *info, uint64_t *cursor, struct entry_ref *root);

const struct entries *debug_info_entries(const struct debug_info *info);

// Its `lines` says why some address had no line although it should have, and its `warning` what
// some address lacked although it had a line. Each may be NULL.
struct symbol_status debug_info_status(const struct debug_info *info);
