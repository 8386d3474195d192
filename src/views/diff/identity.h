// What a cell's code is, in terms that hold from build to build.
#pragma once

#include "query/code_keys.h"
#include "views/input.h"

// Strings are interned in one table for all runs.
struct identity {
    const char *name;
    const char *image, *file; // `file` may be NULL.
    const char *qualifier;    // As much of those as tells it from others of its name, or "".
    bool has_offset;
    int64_t offset; // In lines from the declaration, or in bytes from the start.
    uint32_t line;  // In its own build.
    uint32_t depth; // Of the inlined frame that it names. 0 for the symbol's own function.
};

// For each run, an array of struct identity with one for each cell, as profile_cell_at() numbers
// them. `kind` is that of a key of code. A line has two identities: the line in its function, and
// with `innermost` the line that is inlined there.
GPtrArray *identities_create(const struct view_input *runs, size_t count, enum key_identity kind,
                             bool innermost, GStringChunk *strings);
