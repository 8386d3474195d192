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

// All zeros is an empty one. What a sample without a cost adds to comes first.
struct tally {
    uint32_t counts[COUNT_KINDS];
    uint64_t weight; // The sum of the weights of all samples.
    struct distribution metrics[METRIC_COUNT];
    uint64_t cost, exposed;
    struct wide weighted_cost; // The sum of each cost times its sample's weight.
    struct wide squares;       // The sum of the squares of those, which is its variance.
    uint64_t costly_weight;    // The sum of the weights of the samples with a cost.
};

// What one sample adds.
struct addend {
    uint64_t cost;
    uint64_t weight; // How many operations it stands for.
    uint32_t metrics[METRIC_COUNT];
    uint32_t exposed;
    uint16_t measured, counted; // A bit for each metric, and for each count.
};

static inline struct addend addend_of(const struct sample *sample, uint64_t weight)
{
    const unsigned load = sample->op == OP_LOAD, store = sample->op == OP_STORE,
                   missed = sample->l1_miss;
    const unsigned counted =
        1U << COUNT_SAMPLES | load << COUNT_LOADS | store << COUNT_STORES |
        (load & missed) << COUNT_LOAD_MISSES | (store & missed) << COUNT_STORE_MISSES |
        (unsigned)sample_has(sample, HAS_L1_MISS) << COUNT_L1_KNOWN |
        (unsigned)sample->tlb_miss << COUNT_TLB_MISSES |
        (unsigned)sample_has(sample, HAS_TLB_MISS) << COUNT_TLB_KNOWN |
        (unsigned)((sample->level == LEVEL_L1) & !sample->tlb_miss) << COUNT_PLAIN_HITS |
        (unsigned)sample_has(sample, HAS_COST) << COUNT_COSTLY |
        (unsigned)sample->locked << COUNT_LOCKED | (unsigned)sample->misaligned << COUNT_MISALIGNED;
    const uint32_t *metrics = sample->metrics;
    _Static_assert(METRIC_COUNT == 5, "each is copied below");
    return (struct addend){sample->cost,
                           weight,
                           {metrics[0], metrics[1], metrics[2], metrics[3], metrics[4]},
                           (uint32_t)sample->exposed,
                           (uint16_t)(sample->has & (HAS_METRIC(METRIC_COUNT) - 1)),
                           (uint16_t)counted};
}

// Adds to all but the distributions.
static inline void tally_add_sums(struct tally *tally, const struct addend *addend)
{
    typedef uint32_t four __attribute__((vector_size(16), aligned(4), may_alias));
    _Static_assert(COUNT_KINDS % 4 == 0, "they are added four at a time");
    for (unsigned first = 0; first < COUNT_KINDS; first += 4)
        *(four *)&tally->counts[first] -=
            (four)(((four){1, 2, 4, 8} << first & addend->counted) != 0);
    tally->weight += addend->weight;
    if (addend->counted & 1U << COUNT_COSTLY) {
        tally->cost += addend->cost;
        tally->exposed += addend->exposed;
        wide_add_product(&tally->weighted_cost, addend->cost, addend->weight);
        wide_add_product(&tally->squares, addend->cost * addend->weight,
                         addend->cost * addend->weight);
        tally->costly_weight += addend->weight;
    }
}

void tally_clear(struct tally *tally);
void tally_add(struct tally *tally, const struct addend *addend);
void tally_merge(struct tally *into, const struct tally *from);

// Its part of the total's weighted cost, or of the total's weight where nothing has a cost.
double tally_share(const struct tally *tally, const struct tally *total);
