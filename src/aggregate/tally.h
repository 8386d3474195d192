// The one accumulator of every view. It is all integers, so merging is exact in any order.
// A sample's weight is the number of operations that it stands for.
#pragma once

#include "aggregate/bursts.h"
#include "aggregate/distribution.h"
#include "memlens/backend.h"

// Counts are 32 bits wide, so a recording may have this many samples.
#define SAMPLES_MAX UINT32_MAX

#define GAIN_SCALE 0x1p48

// What shares and most rankings need.
struct sums {
    uint32_t samples, misses;
    uint64_t weight;
    uint32_t costly; // Samples that have a cost. Other samples add nothing from here on.
    uint64_t costly_weight;
    uint64_t cost;
    union { // As in a sample. The traits tell which: see profile_cpu_time().
        uint64_t exposed, cpu_time;
    };
    struct wide weighted_cost; // The sum of each cost times its sample's weight.
    struct wide squares;       // The sum of the squares of those, which is its variance.
    // A share of the CPU time, times GAIN_SCALE. A report sets it in each cell. 0 is none.
    uint64_t gain;
};

enum count {
    COUNT_LOADS,
    COUNT_STORES,
    COUNT_LOAD_MISSES,
    COUNT_STORE_MISSES,
    COUNT_L1_KNOWN, // Samples that tell whether they hit L1.
    COUNT_TLB_MISSES,
    COUNT_TLB_KNOWN,
    COUNT_PLAIN_HITS, // In L1, with no TLB miss and no lock.
    COUNT_LOCKED,
    COUNT_MISALIGNED,
    COUNT_KINDS,
};

// The caches whose miss rate a sample can tell.
enum cache {
    CACHE_L1,
    CACHE_TLB,
    CACHE_COUNT,
};

// Sums of the weights of one kind of operation.
struct op_weights {
    uint64_t all;
    uint64_t known[CACHE_COUNT], missed[CACHE_COUNT];
};

// All zeros is an empty one.
struct tally {
    struct sums sums;
    uint32_t counts[COUNT_KINDS];
    struct op_weights loads, stores;
    struct wide hit_latency; // The weighted load latency of plain hits.
    struct distribution metrics[METRIC_COUNT];
    struct bursts *bursts; // NULL unless it has loads that were timed in bursts.
    // The same row in the joined profiles, or NULL. Read them with tally_joined().
    struct tally *joined[PROFILE_KINDS - 1];
};

// Adds what every sample has.
static inline void sums_count(struct sums *sums, const struct sample *sample)
{
    sums->samples++;
    sums->misses += sample->l1_miss;
    sums->weight += sample->weight;
}

// Adds the rest, for a sample that has a cost or CPU time.
static inline void sums_add_cost(struct sums *sums, const struct sample *sample)
{
    if (sample_has(sample, HAS_CPU_TIME)) {
        sums->cpu_time += sample->cpu_time;
        return;
    }
    sums->costly++;
    sums->costly_weight += sample->weight;
    sums->cost += sample->cost;
    sums->exposed += sample->exposed;
    wide_add_product(&sums->weighted_cost, sample->cost, sample->weight);
    wide_add_product(&sums->squares, sample->cost * sample->weight, sample->cost * sample->weight);
}

static inline void sums_add(struct sums *sums, const struct sample *sample)
{
    sums_count(sums, sample);
    if (sample_has(sample, HAS_COST | HAS_CPU_TIME))
        sums_add_cost(sums, sample);
}

void sums_merge(struct sums *into, const struct sums *from);

// Its part of the total's weighted cost, or of the total's weight where nothing has a cost.
double sums_share(const struct sums *sums, const struct sums *total);

void tally_clear(struct tally *tally);
void tally_merge(struct tally *into, const struct tally *from);

// The same row in the profile of that kind. It is the tally itself for PROFILE_SAMPLED, and is
// never NULL. The second makes it if need be, so that it can be added to.
const struct tally *tally_joined(const struct tally *tally, enum profile_kind kind);
struct tally *tally_join(struct tally *tally, enum profile_kind kind);

// Its bursts, which it gets if it has none yet.
struct bursts *tally_make_bursts(struct tally *tally);

// NULL unless all of its loads were timed in bursts. Older recordings have none.
const struct bursts *tally_bursts(const struct tally *tally);

// The weighted part of its accesses that missed, or NAN. With `apart`, loads and stores are events
// whose periods cannot be compared, so each kind counts by its number of samples.
double tally_miss_rate(const struct tally *tally, enum cache cache, bool apart);

// Its part of the total's weighted load latency that is in plain hits. 0 without load latencies.
double tally_hit_latency_share(const struct tally *tally, const struct tally *total);
