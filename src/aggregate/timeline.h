// Collects a profile's samples by interval of time. Cells would multiply by the intervals, so this
// keeps only a tally for each interval, and one sum for each site in it.
#pragma once

#include "aggregate/profile.h"

#define INTERVALS_MAX 100000

struct timeline_options {
    uint64_t length; // Of an interval, in ns. 0 for a round one that gives at most `most`.
    unsigned most;
    uint64_t start; // Of the first interval, in ns since the first sample.
};

struct interval {
    struct packed_tally tally;
    struct wide kernel_cost; // Weighted.
    uint32_t kernel_samples;
};

struct timeline {
    const struct timeline_options *options;
    uint64_t length;
    GArray *intervals;
    struct intern_table *sites; // By interval and site.
    bool overflowed;            // There would be more than INTERVALS_MAX, and it is of no use.
};

extern const struct collector timeline_collector;

static inline const struct timeline *timeline_of(const struct profile *profile)
{
    return collections_result(&profile->collections, &timeline_collector);
}

// Adds the samples and the timed loads of one interval to a row.
void timeline_add_interval(struct tally *tally, const struct profile *profile, guint index);

// The kernel's part of the cost, or of the samples where none has a cost. NAN with no samples.
double interval_kernel_share(const struct interval *interval);

// For each interval, its costliest function, or NULL. The caller frees the array.
const struct function **timeline_top_functions(const struct timeline *timeline,
                                               struct resolver *resolver);
