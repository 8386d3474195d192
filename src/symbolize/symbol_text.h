// The two text formats that name code: kallsyms or System.map, and a JIT's perf-PID.map. Both
// parsers pass over lines that they cannot read.
#pragma once

#include "perfdata/jitdump.h"
#include "symbolize/common/symbols.h"

#define SYMBOL_TEXT_SIZE_MAX (1 << 30)

struct kallsyms {
    struct symbols *symbols, *variables;
    uint64_t text, stext, etext; // Of _text, _stext and _etext. 0 where they are missing or hidden.
    size_t entries;              // The lines that could be read.
    bool hidden;                 // All its addresses are 0.
    GHashTable *starts;          // Of uint64_t: each module's first function, by its name.
};

struct kallsyms *kallsyms_parse(GBytes *text);
void kallsyms_destroy(struct kallsyms *kallsyms);
DEFINE_CLEANUP(kallsyms)

// An excerpt with only the symbols needed for `addresses`, which are uint64_t in ascending order.
GBytes *kallsyms_excerpt(const struct kallsyms *kallsyms, const GArray *addresses);

// The lines of a perf map. They have no times.
struct jit_codes *jit_map_read(GBytes *text);

// For a map that was not followed in time. Where an address was used twice, the later line holds.
struct symbols *jit_map_parse(GBytes *text);
