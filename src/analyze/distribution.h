// The values of one metric: exact count, sum and maximum, and a log-linear histogram.
#pragma once

#include <stdint.h>

// Values under 128 have a bucket each. Above that there are 64 buckets an octave.
#define BUCKETS_PER_OCTAVE 64
#define BUCKET_COUNT (27 * BUCKETS_PER_OCTAVE)

#define FEW_MAX 4
#define LIST_MAX 256

// All zeros is an empty one. Most sites have few samples, so the buckets begin as a list.
struct distribution {
    uint64_t sum;
    uint32_t count, max;
    union { // `count` tells which.
        uint16_t few[FEW_MAX];
        uint16_t *list;  // Its room is a power of two.
        uint32_t *dense; // A count for each bucket up to the end of the octave of `max`.
    };
};

void distribution_clear(struct distribution *distribution);
void distribution_merge(struct distribution *into, const struct distribution *from);

// Sets the count of each bucket, and returns how many buckets there are up to the maximum.
unsigned distribution_buckets(const struct distribution *distribution,
                              uint32_t counts[BUCKET_COUNT]);

// By nearest rank, to within 1%. The distribution must not be empty.
uint32_t distribution_percentile(const struct distribution *distribution, double percent);

// The least and the greatest value in a bucket.
uint32_t bucket_low(unsigned bucket);
uint32_t bucket_high(unsigned bucket);

static inline unsigned bucket_of(uint32_t value)
{
    const unsigned shift = 25 - (unsigned)__builtin_clz(value | BUCKETS_PER_OCTAVE);
    return shift * BUCKETS_PER_OCTAVE + (value >> shift);
}

// The slow part of distribution_add(), for when there may be no room.
void distribution_grow(struct distribution *distribution, uint32_t value);

// gcc takes a function that only prefetches for one with no effect, unless it is inlined first.
static inline __attribute__((always_inline)) void
distribution_prefetch(const struct distribution *distribution, uint32_t value)
{
    const uint32_t count = distribution->count;
    __builtin_prefetch((const void *)((uintptr_t)distribution->list +
                                      (count > LIST_MAX ? 4 * bucket_of(value) : 2 * count)));
}

static inline void distribution_add(struct distribution *distribution, uint32_t value)
{
    const uint32_t count = distribution->count;
    if (count > LIST_MAX && value <= distribution->max) {
        distribution->dense[bucket_of(value)]++;
    } else if (count > FEW_MAX && count < LIST_MAX && count & (count - 1)) {
        distribution->list[count] = (uint16_t)bucket_of(value);
        distribution->max = value > distribution->max ? value : distribution->max;
    } else {
        distribution_grow(distribution, value);
        return;
    }
    distribution->count++;
    distribution->sum += value;
}
