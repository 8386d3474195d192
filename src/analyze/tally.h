// The one accumulator of every view. It is all integers, so merging is exact in any order.
#pragma once

#include "analyze/distribution.h"
#include "analyze/wide.h"
#include "memlens/sample.h"

// Counts are 32 bits wide, so a recording may have this many samples.
#define SAMPLES_MAX UINT32_MAX

enum count {
    COUNT_SAMPLES,
    COUNT_LOADS,
    COUNT_STORES,
    COUNT_LOAD_MISSES,
    COUNT_STORE_MISSES,
    COUNT_L1_KNOWN, // Samples that tell whether they hit L1.
    COUNT_TLB_MISSES,
    COUNT_TLB_KNOWN,
    COUNT_PLAIN_HITS, // In L1, and with no TLB miss.
    COUNT_COSTLY,     // Samples that have a cost.
    COUNT_LOCKED,
    COUNT_MISALIGNED,
    COUNT_KINDS,
};

// All zeros is an empty one.
struct tally {
    uint32_t counts[COUNT_KINDS];
    uint64_t cost, exposed;
    uint64_t weight;           // The sum of the weights of all samples.
    struct wide weighted_cost; // The sum of each cost times its sample's weight.
    struct wide squares;       // The sum of the squares of those, which is its variance.
    uint64_t costly_weight;    // The sum of the weights of the samples with a cost.
    struct distribution metrics[METRIC_COUNT];
};

void tally_clear(struct tally *tally);

// Asks the CPU to fetch the buckets that tally_add() will write.
void tally_prefetch(const struct tally *tally, const struct sample *sample);

// `weight` is how many operations the sample stands for.
void tally_add(struct tally *tally, const struct sample *sample, uint64_t weight);
void tally_merge(struct tally *into, const struct tally *from);

// Its part of the total's weighted cost, or of the total's weight where nothing has a cost.
double tally_share(const struct tally *tally, const struct tally *total);
