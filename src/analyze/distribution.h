// The values of one metric: exact count, sum and maximum, and a log-linear histogram.
#pragma once

#include <stdint.h>

// Values under 128 have a bucket each. Above that there are 64 buckets an octave.
#define BUCKETS_PER_OCTAVE 64
#define BUCKET_COUNT (27 * BUCKETS_PER_OCTAVE)

// All zeros is an empty one. Most sites have few samples, so the buckets begin as a list.
struct distribution {
    uint64_t sum;
    uint32_t count, max;
    union { // `count` tells which.
        uint16_t few[4];
        uint16_t *list;
        uint32_t *dense; // A count for each bucket up to that of `max`.
    };
};

void distribution_clear(struct distribution *distribution);
void distribution_add(struct distribution *distribution, uint32_t value);
void distribution_merge(struct distribution *into, const struct distribution *from);

// Sets the count of each bucket, and returns how many buckets there are up to the maximum.
unsigned distribution_buckets(const struct distribution *distribution,
                              uint32_t counts[BUCKET_COUNT]);

// By nearest rank, to within 1%. The distribution must not be empty.
uint32_t distribution_percentile(const struct distribution *distribution, double percent);

// The least and the greatest value in a bucket.
uint32_t bucket_low(unsigned bucket);
uint32_t bucket_high(unsigned bucket);
