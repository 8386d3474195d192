// Tells why time is spent at an instruction. docs/findings.md gives the rules.
#pragma once

#include "aggregate/access_pattern.h"
#include "aggregate/footprint.h"
#include "perfdata/replay.h"

enum cause {
    CAUSE_UNKNOWN,
    CAUSE_HITS, // Its timed loads hit, but there is no replay to tell what it waits for.
    CAUSE_NOT_MEMORY,
    CAUSE_MISSES,
    CAUSE_FOOTPRINT,
    CAUSE_CHAIN,
    CAUSE_CONFLICT,
    CAUSE_WASTED_LINES,
    CAUSE_STREAM,
    CAUSE_BANDWIDTH,
    CAUSE_PAGE_WALKS,
    CAUSE_FORWARDING,
    CAUSE_FALSE_SHARING,
    CAUSE_TRUE_SHARING,
    CAUSE_COUNT,
};

struct verdict {
    enum cause cause;
    bool measured;       // Timed loads show it. Otherwise it is a guess from sampled addresses.
    uint64_t stride;     // In bytes, for a conflict or wasted lines. 0 if it is not known.
    unsigned bytes_used; // Of each cache line, for wasted lines.

    // Only a replay gives the rest.
    double saved;    // The time that would go with its wait, over the time at the instruction.
    double gb_per_s; // That its loop moves, if it goes through memory in order. Otherwise 0.
};

// From the timer's samples, and from timed loads if there are any.
struct verdict verdict_of(const struct access_pattern *pattern, const struct footprint *footprint);

// `peak_gb_per_s` is the most that one thread of the machine was measured to read.
struct verdict verdict_of_replay(const struct replay *replay, const struct access_pattern *pattern,
                                 double peak_gb_per_s);

// Whether so many misses among so many timed loads are more than noise. `bursts` is 0 for loads
// that were not timed in bursts.
bool verdict_shows_misses(uint32_t misses, uint32_t timed, uint32_t bursts);
