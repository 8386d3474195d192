// The values of one metric: exact count, sum and maximum, and a log-linear histogram. Each value
// has a weight, the number of operations that its sample stands for. The mean, the percentiles and
// the histogram use the weights, so a period that varies does not bias them.
#pragma once

#include "aggregate/wide.h"

#include <stdbool.h>

// Values under 128 have a bucket each. Above that there are 64 buckets an octave.
#define BUCKETS_PER_OCTAVE 64
#define BUCKET_COUNT (27 * BUCKETS_PER_OCTAVE)

#define LIST_MAX 128

struct weighted_bucket {
    uint32_t bucket, weight;
};

// All zeros is an empty one. Most rows have few values, so up to LIST_MAX are kept in a list.
// One that has values and no list has only their count and weighted sums, and so only a mean.
struct distribution {
    uint64_t sum;
    uint32_t count, max;
    uint64_t weight;
    struct wide weighted_sum;
    union {                           // `count` tells which.
        struct weighted_bucket *list; // Its room is a power of two.
        uint64_t *dense;              // The weight in each bucket, up to the end of max's octave.
    };
};

void distribution_clear(struct distribution *distribution);
// The result has only sums if either has.
void distribution_merge(struct distribution *into, const struct distribution *from);

// Sets each bucket's weight, in units of the mean weight of `whole`: the distribution itself, or
// one that it is part of. With equal weights, that is the number of values in the bucket. Returns
// how many buckets there are up to the maximum.
unsigned distribution_buckets(const struct distribution *distribution,
                              const struct distribution *whole, double counts[BUCKET_COUNT]);

// NAN for an empty distribution.
double distribution_mean(const struct distribution *distribution);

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

// Leaves room for `count` values up to `max`, in the form that so many values have.
void distribution_make_room(struct distribution *distribution, uint32_t count, uint32_t max);

// For one that is to have only sums.
static inline void distribution_add_to_sums(struct distribution *distribution, uint32_t value,
                                            uint32_t weight)
{
    distribution->count++;
    distribution->sum += value;
    distribution->weight += weight;
    wide_add(&distribution->weighted_sum, (struct wide){(uint64_t)value * weight, 0});
}

static inline bool distribution_has_only_sums(const struct distribution *distribution)
{
    return distribution->count && !distribution->list;
}

static inline void distribution_add(struct distribution *distribution, uint32_t value,
                                    uint32_t weight)
{
    if (distribution->count <= LIST_MAX || value > distribution->max) {
        const uint32_t max = value > distribution->max ? value : distribution->max;
        distribution_make_room(distribution, distribution->count + 1, max);
        distribution->max = max;
    }
    if (distribution->count < LIST_MAX)
        distribution->list[distribution->count] =
            (struct weighted_bucket){bucket_of(value), weight};
    else
        distribution->dense[bucket_of(value)] += weight;
    distribution_add_to_sums(distribution, value, weight);
}
