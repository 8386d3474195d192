// The figures that a row can show and be sorted by. To add one, add an entry to `measures` in
// column.c. To add a metric, add a line to enum metric and an entry to `metric_names`.
#pragma once

#include "aggregate/profile.h"

struct metric_names {
    const char *key, *unit;
    const char *heading, *brief; // The second is for narrow terminals.
    const char *title, *axis;    // Of its histogram.
    // CSV has its columns only for a recording that can have it, and after `origin`, so that no
    // other column moves.
    bool optional;
    bool estimate; // It is inferred, and not measured.
};

extern const struct metric_names metric_names[METRIC_COUNT];

// Timed loads and --unit ns have their own unit and titles. Only `key` and `optional` hold for
// every recording.
const struct metric_names *metric_names_for(enum metric metric, const struct profile *profile);

enum figure_kind {
    FIGURE_COUNT,    // A whole number.
    FIGURE_COST,     // In the back end's unit of cost.
    FIGURE_FRACTION, // From 0 to 1.
    FIGURE_MEAN,
    FIGURE_BYTES,
};

// A measure of the whole tally, such as "cost", or a statistic of a metric, such as "dc_miss_p99".
struct column {
    const struct measure *measure;
    enum metric metric;
};

struct measure {
    const char *name;
    const char *heading; // A newline marks where it may break.
    enum figure_kind kind;
    uint32_t needs; // The HAS_* bits without which it is absent.
    bool of_metric;
    bool additive; // A row's value is the sum of its cells' values.
    unsigned argument;
    // `profile` is the one that measures it. `row` has the row's tallies in all profiles, and
    // `tally` is the one in `profile`.
    double (*value)(struct column column, const struct profile *profile, const struct tally *row,
                    const struct tally *tally);
    // The profile that it reads, where the recording has that one. Otherwise it reads the samples.
    enum profile_kind reads;
    bool of_sums;  // value() reads only the tally's sums, so cells need not be unpacked for it.
    bool optional; // As for a metric.
};

extern const struct measure measures[]; // The last has no name.

// Every column, those of the whole tally first. The caller frees the array.
GArray *columns_all(void);

// Whether counts and means do not give it, as with a percentile. `column` may have no measure.
bool column_needs_all_values(struct column column);

// Takes names as column_name() gives them, a metric's key for its mean, and a bare statistic for
// that of dc_miss.
bool column_parse(const char *name, struct column *column, GError **error);

// For names in the source, which must exist. column_named() gives the mean of a metric.
struct column column_named(const char *name);

struct column column_of(enum metric metric, const char *statistic);

bool column_equal(struct column a, struct column b);

// The profile that measures it: `profile` itself, or one of timed loads that is joined to it.
const struct profile *column_profile(struct column column, const struct profile *profile);

// Whether it is a miss rate that a threshold or a filter has made meaningless.
bool column_is_biased(struct column column, const struct profile *profile);

// Whether the profile measures it, without such a bias.
bool column_possible(struct column column, const struct profile *profile);

static inline bool column_is_of_timed_loads(struct column column, const struct profile *profile)
{
    return column_profile(column, profile) != profile;
}

// The caller frees these two.
char *column_name(struct column column);
char *column_heading(struct column column, const struct profile *profile, bool brief);

// Its figure in a row of the profile. NAN where it is absent, as a percentile of too few values is.
double column_value(struct column column, const struct profile *profile, const struct tally *row);

// The same for one cell of the profile, or of one that is joined to it.
double column_of_cell(struct column column, const struct profile *profile, const struct cell *cell);
