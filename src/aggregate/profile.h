// The samples of events that may be pooled, and what each collector made of them.
#pragma once

#include "aggregate/cells.h"

#define COLLECTORS_MAX 8

// A collector with its options, and its merged instance.
struct collection {
    const struct collector *collector;
    const void *options;
    void *result;
};

// Its list ends at the first without a collector.
struct collections {
    struct collection list[COLLECTORS_MAX + 1];
};

struct profile {
    struct traits traits; // Of all its events together.
    GPtrArray *events;    // Of const struct event.
    GPtrArray *units;     // Each one's unit of period.
    GPtrArray *notes;     // From its decoders.
    uint64_t outcomes[OUTCOME_COUNT];
    uint64_t sampled_time; // A timer's: the ns of all samples, whatever their instructions are.
    uint32_t least_weight, greatest_weight; // Of used samples, but for an event of stores.
    struct collections collections;

    struct cells *cells; // The first of those results.
    uint64_t hidden;     // Samples in cells that a filter on names hides.
    struct tally total;  // Of the other cells, like the next.
    struct tally levels[LEVEL_COUNT];
};

// Appends one, unless its collector is there already.
void collections_add(struct collections *collections, const struct collector *collector,
                     const void *options);

// Makes a result for each that does or does not span profiles. The others' stay NULL.
void collections_init(struct collections *collections, const struct collections *wanted,
                      bool spanning);
// Merges each result of `from` into that of the same collector.
void collections_merge(struct collections *collections, struct collections *from);
void collections_clear(struct collections *collections);

// NULL if that collector was not asked for.
void *collections_result(const struct collections *collections, const struct collector *collector);

struct profile *profile_create(const struct traits *traits, const struct collections *wanted);
void profile_destroy(struct profile *profile);

// If these traits have timed loads, and the profile has none yet, it gains their figures.
void profile_take_timing(struct profile *profile, const struct traits *traits);

// Moves the samples of another thread's profile, or of another recording's, into it.
void profile_absorb(struct profile *profile, struct profile *from);

// Adds up `total` and `levels`, and counts the samples of hidden cells as filtered.
void profile_total(struct profile *profile);

// The first of its events, which stands for all of them.
static inline const struct event *profile_event(const struct profile *profile)
{
    return profile->events->pdata[0];
}

// All samples of its events, whatever became of them. Timed loads count too.
static inline uint64_t profile_samples_read(const struct profile *profile)
{
    uint64_t samples = 0;
    for (unsigned outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        samples += profile->outcomes[outcome];
    return samples;
}

static inline bool profile_has_chains(const struct profile *profile)
{
    return profile_event(profile)->attr.sample_type & PERF_SAMPLE_CALLCHAIN;
}

static inline double profile_share(const struct profile *profile, const struct sums *sums)
{
    return sums_share(sums, &profile->total.sums);
}

// The time of a timer's samples that could not be decoded. 0 for other back ends.
static inline uint64_t profile_cpu_time(const struct profile *profile, const struct sums *sums)
{
    return profile->traits.can_have & HAS_CPU_TIME ? sums->cpu_time : 0;
}

// Like sums_share(), but CPU time counts too. It tells what matters, and is never a row's Share.
static inline double sums_stake(const struct sums *sums, const struct sums *total,
                                const struct traits *traits)
{
    if (!(traits->can_have & HAS_CPU_TIME) || !total->cpu_time)
        return sums_share(sums, total);
    return ((double)sums->cost + (double)sums->cpu_time) /
           ((double)total->cost + (double)total->cpu_time);
}
