// Tells from an instruction's access pattern why time is spent at it. docs/data.md gives the rules.
#pragma once

#include "aggregate/access_pattern.h"
#include "aggregate/footprint.h"
#include "aggregate/profile.h"

enum cause {
    CAUSE_UNKNOWN,
    CAUSE_HITS,
    CAUSE_MISSES,
    CAUSE_FOOTPRINT,
    CAUSE_CHAIN,
    CAUSE_CONFLICT,
    CAUSE_WASTED_LINES,
    CAUSE_STREAM,
};

struct verdict {
    enum cause cause;
    bool measured;   // Timed loads show it. Otherwise it is a guess from sampled addresses.
    uint64_t stride; // In bytes, for a conflict or wasted lines.
};

struct verdict verdict_of(const struct access_pattern *pattern, const struct footprint *footprint);

// Whether so many misses among so many timed loads are more than noise. `bursts` is 0 for loads
// that were not timed in bursts.
bool verdict_shows_misses(uint32_t misses, uint32_t timed, uint32_t bursts);

// These two give the evidence as a sentence, which the caller frees. `cell` is the instruction's.
char *verdict_describe(struct verdict verdict, const struct access_pattern *pattern,
                       const struct cell *cell, const struct profile *profile);
// "Of 80 timed loads of `whose`, 25% missed all caches`more`."
char *verdict_describe_misses(uint32_t misses, uint32_t timed, const char *whose, const char *more);
