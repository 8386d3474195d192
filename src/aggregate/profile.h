// The samples of events that may be pooled, and what each collector made of them.
#pragma once

#include "aggregate/cells.h"

#define COLLECTORS_MAX 10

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

    // The profiles of the loads that were timed beside its samples, or NULL. It owns them, and its
    // `events` and `total` include theirs. Read them with profile_joined().
    struct profile *joined[PROFILE_KINDS - 1];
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

// The joined profile of the kind that these traits have. It is made if need be.
struct profile *profile_join(struct profile *profile, const struct traits *traits);

// Puts the results in their final order. No sample may be added after that.
void profile_finish(struct profile *profile);

// Moves the samples of another thread's profile, or of another recording's, into it.
void profile_absorb(struct profile *profile, struct profile *from);

// Adds up `total` and `levels`, and counts the samples of hidden cells as filtered.
void profile_total(struct profile *profile);

// The profile itself for PROFILE_SAMPLED. NULL if it has none of that kind.
static inline const struct profile *profile_joined(const struct profile *profile,
                                                   enum profile_kind kind)
{
    return kind == PROFILE_SAMPLED ? profile : profile->joined[kind - 1];
}

// NULL unless loads were to be timed.
static inline const struct profile *profile_timed(const struct profile *profile)
{
    return profile_joined(profile, PROFILE_TIMED);
}

// The profile that has the latencies and the other metrics, if any has.
static inline const struct profile *profile_of_metrics(const struct profile *profile)
{
    return profile_timed(profile) ?: profile;
}

// The values of a metric in one of the profile's rows.
static inline const struct distribution *
profile_metric(const struct profile *profile, const struct tally *tally, enum metric metric)
{
    return &tally_joined(tally, profile_of_metrics(profile)->traits.kind)->metrics[metric];
}

// Runs the statement after it for the profile itself, and for each that is joined to it.
#define FOR_EACH_JOINED(each, first)                                                               \
    for (const struct profile *(each) = (first); (each); (each) = profile_next_joined(first, each))

static inline const struct profile *profile_next_joined(const struct profile *profile,
                                                        const struct profile *last)
{
    const struct profile *next = NULL;
    for (unsigned i = last->traits.kind; !next && i < G_N_ELEMENTS(profile->joined); i++)
        next = profile->joined[i];
    return next;
}

// These three number the profile's own cells first, and then those of the joined profiles.
uint32_t profile_cell_count(const struct profile *profile);
uint32_t profile_cell_index(const struct profile *profile, const struct cell *cell);

static inline const struct cell *profile_cell_at(const struct profile *profile, uint32_t index)
{
    const struct profile *each = profile;
    for (; index >= cells_count(each->cells); each = profile_next_joined(profile, each))
        index -= cells_count(each->cells);
    return cells_at(each->cells, index);
}

// The table that holds a cell of the profile, or of one that is joined to it.
static inline const struct cells *profile_cells_of(const struct profile *profile,
                                                   const struct cell *cell)
{
    return profile_joined(profile, cell->kind)->cells;
}

static inline uint32_t profile_callchain(const struct profile *profile, const struct cell *cell)
{
    return cell_callchain(profile_cells_of(profile, cell), cell);
}

// The first of its events, which stands for all of them.
static inline const struct event *profile_event(const struct profile *profile)
{
    return profile->events->pdata[0];
}

// All samples of its events, whatever became of them.
static inline uint64_t profile_samples_read(const struct profile *profile)
{
    uint64_t samples = 0;
    for (unsigned outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        samples += profile->outcomes[outcome];
    return samples;
}

// How many of the recording's sample records are timed loads, whatever became of them.
uint64_t profile_loads_read(const struct profile *profile);

static inline bool profile_has_bursts(const struct profile *profile)
{
    return profile_of_metrics(profile)->traits.can_have & HAS_BURST;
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
static inline double sums_share_with_cpu_time(const struct sums *sums, const struct sums *total,
                                              const struct traits *traits)
{
    if (!(traits->can_have & HAS_CPU_TIME) || !total->cpu_time)
        return sums_share(sums, total);
    return ((double)sums->cost + (double)sums->cpu_time) /
           ((double)total->cost + (double)total->cpu_time);
}
