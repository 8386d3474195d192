// One unit's functions, and the calls that were inlined into each.
#pragma once

#include "symbolize/dwarf/dwarf_file.h"

// The function itself is the outermost, with a depth of 0 and no place of call.
struct inlined_call {
    const struct inlined_call *outer;
    uint32_t depth;
    uint32_t file, line; // Of the call.
    bool origin_shared;
    uint64_t origin; // The entry that names what was called.
};

struct scopes;

// `base` is the unit's low address. Nothing is read until it is asked for.
struct scopes *scopes_create(struct dwarf_file *file, uint64_t unit_offset, uint64_t base);

// The offset of the entry of the function around an address, or 0.
uint64_t scopes_function(struct scopes *scopes, uint64_t address);

// The innermost call at an address, or NULL if it is in no function.
const struct inlined_call *scopes_find(struct scopes *scopes, uint64_t address);
