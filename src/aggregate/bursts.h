// How timed loads and their misses spread over bursts. The loads of one burst tend to hit or miss
// together, so it is the number of bursts that tells how certain a miss rate is.
#pragma once

#include "memlens/sample.h"

#define BURSTS_MIN 5 // A figure that rests on fewer is absent.

// Bursts are dealt into this many groups by their numbers, so that memory does not grow with them.
#define BURST_GROUPS 32

struct burst_group {
    uint32_t loads, misses;
    uint64_t members; // A bit for each of its bursts.
};

// All zeros is an empty one. It is all integers, so merging is exact in any order.
struct bursts {
    struct burst_group groups[BURST_GROUPS];
};

struct rate_interval {
    double low, high;
};

// `burst` is as in struct sample, and not 0.
void bursts_add(struct bursts *bursts, unsigned burst, uint32_t loads, uint32_t misses);
void bursts_merge(struct bursts *into, const struct bursts *from);

uint32_t bursts_loads(const struct bursts *bursts);

// Bursts whose numbers differ by a multiple of BURST_NUMBERS count as one.
unsigned bursts_count(const struct bursts *bursts);

// The 95% interval of the miss rate. Both ends are NAN with fewer than BURSTS_MIN bursts.
struct rate_interval bursts_interval(const struct bursts *bursts);
