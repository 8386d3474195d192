// Which samples a view is about. Values of one filter are alternatives, and all filters must hold.
#pragma once

#include "aggregate/cells.h"
#include "base/quantity.h"
#include "perfdata/recorder_usage.h"
#include "process/locator.h"
#include "symbolize/resolver.h"

// All zeros lets everything through.
struct filter {
    GArray *pids, *cpus; // Of struct range.
    GArray *times;       // Of struct range, in ns since the first sample.
    char **comms, **images, **functions, **regions, **types, **objects, **under;
    uint32_t ops, levels; // A bit for each value that is wanted.
    bool user, kernel;
    bool keeps_other_mode; // Those two hide cells, as a filter on names does, and drop no samples.
    bool omits_recorder;   // It drops the samples of memlens itself, unless it names processes.
    char *event;           // Part of an event's name.
};

void filter_clear(struct filter *filter);

// The PERF_SAMPLE_* fields that it tests.
uint64_t filter_fields(const struct filter *filter);

// Fails with the name of the first of those fields that is wanted and not present.
bool filter_require_fields(uint64_t present, uint64_t wanted, GError **error);

// Tests what needs no decoding. Moves the samples that pass to the front, and returns how many.
unsigned filter_samples(const struct filter *filter, struct locator *locator,
                        struct raw_sample *raws, unsigned count);

// What it leaves out as the recorder's own work. All zeros if nothing.
struct recorder_usage filter_omitted_recorder(const struct filter *filter,
                                              const struct recording *recording);

// Tests a name that `--by object` gives. It needs a decoded sample's address.
bool filter_matches_object(const struct filter *filter, const struct object *object);

// The rest of it is the filter on names: of images, functions, types, operations and levels.
static inline bool filter_tests_names(const struct filter *filter)
{
    return filter->functions || filter->images || filter->types || filter->ops || filter->levels ||
           (filter->keeps_other_mode && filter->user != filter->kernel);
}

// Whether it keeps only some of what a task does, beyond its user or kernel half.
static inline bool filter_picks_code(const struct filter *filter)
{
    return filter->functions || filter->images || filter->types || filter->objects || filter->under;
}

// The bias of an event's miss rates, among the samples that pass the filter.
struct rate_bias filter_rate_bias(const struct filter *filter, const struct traits *traits);

// Tests cells against the filter on names. It is for one thread.
struct name_filter;

// With `inlined`, the filter's functions also match where they are inlined. The filter and the
// resolver outlive it.
struct name_filter *name_filter_create(const struct filter *filter, struct resolver *resolver,
                                       bool inlined);
void name_filter_destroy(struct name_filter *names);
DEFINE_CLEANUP(name_filter)

// Reads the cell's site, precision, operation and level. Call name_filter_expect() for many cells
// first, so that their lines and types are found together.
bool name_filter_hides(struct name_filter *names, const struct cell *cell);
void name_filter_expect(struct name_filter *names, const struct cell *cell);

// The filter --under, for one thread. It remembers its answer for each site and each call chain.
struct under;

// The arguments outlive it.
struct under *under_create(const struct filter *filter, const struct catalog *catalog);
void under_destroy(struct under *under);

// Whether a function of the filter is at the cell's site or anywhere in the chain.
bool under_holds(struct under *under, const struct cell *cell, uint32_t chain);

// As the options that give it, such as "--kernel --function schedule --op load". NULL if it lets
// everything through. The names are the user's, and not escaped. The caller frees it.
char *filter_describe(const struct filter *filter);

// The start of its earliest span of time, or 0.
uint64_t filter_first_time(const struct filter *filter);

// Each adds the values in one argument of its option.
bool filter_add_ops(struct filter *filter, const char *text, GError **error);
bool filter_add_levels(struct filter *filter, const char *text, GError **error);
bool filter_add_time(struct filter *filter, const char *text, GError **error);
