// One unit's functions, and the calls that were inlined into each.
#pragma once

#include "resolve/dwarf_file.h"

struct inlined_call {
    const struct inlined_call *outer; // NULL where the function itself makes the call.
    uint32_t depth;                   // From 1.
    uint32_t file, line;              // Of the call.
    bool origin_shared;
    uint64_t origin; // The entry that names what was called.
};

struct scopes;

// `base` is the unit's low address. Nothing is read until it is asked for.
struct scopes *scopes_create(struct dwarf_file *file, uint64_t unit_offset, uint64_t base);

// The innermost call at an address, or NULL.
const struct inlined_call *scopes_find(struct scopes *scopes, uint64_t address);
