// The numbers behind one figure of `memlens plot`.
#pragma once

#include "views/diff/comparison.h"

// The recordings that a figure draws as one: a single recording, or one side of --vs.
struct plot_series {
    const char *label;
    const struct view_input *runs;
    size_t count;
    struct tally total, levels[LEVEL_COUNT]; // Of all its runs together.
};

// An empty array of struct plot_series, which clears them.
GArray *series_array_create(void);

// Appends one. The label and the runs must outlive the array.
void series_add(GArray *array, const char *label, const struct view_input *runs, size_t count);

// Whether its samples stand for different numbers of operations.
bool series_is_weighted(const struct plot_series *series);

// The profile of a run that has every metric that the others have. Only some may have timed loads.
const struct profile *series_profile(const struct plot_series *series, size_t count);

// The scripts in plots/ describe each kind's columns.
enum chart_kind {
    CHART_HISTOGRAM,
    CHART_CUMULATIVE,
    CHART_LEVELS,
    CHART_HEAT,
    CHART_SITES,
    CHART_DIFF,
};

struct chart {
    enum chart_kind kind;
    char *name; // For its files.
    enum metric metric;
    const struct plot_series *series; // Those that it shows.
    size_t series_count;
    const struct comparison *comparison; // For CHART_DIFF.

    size_t columns;
    GArray *table; // Of double, row by row.
    double low, high;
    double width;        // Of a bin, or of an interval of CHART_HEAT.
    unsigned per_octave; // The bins in each doubling of a logarithmic axis, or 0 on a linear one.
    bool normalised;     // Values are percentages, and not counts.
    double latency_low, latency_high; // The ends of the y axis of CHART_HEAT, or 0 to fit the data.
    uint64_t outside;                 // Values that the axis leaves out.

    GPtrArray *labels; // Of the rows of CHART_SITES and CHART_DIFF, or of the levels.
    GPtrArray *notes;  // What stands at the end of each such row.
    // Each level's place among those of all series, from 0 to 1, so that figures agree in colour.
    double shades[LEVEL_COUNT];
};

// An empty array of struct chart, which frees them.
GPtrArray *chart_array_create(void);

// Appends one with no rows. It takes `name`.
struct chart *chart_add(GPtrArray *charts, enum chart_kind kind, char *name,
                        const struct plot_series *series, size_t series_count);

static inline bool chart_has_bars(const struct chart *chart)
{
    return chart->kind == CHART_SITES || chart->kind == CHART_DIFF;
}

static inline size_t chart_rows(const struct chart *chart)
{
    return chart->table->len / chart->columns;
}

// Appends a row that starts with `first`, and returns it. It moves when the next is added.
double *chart_add_row(struct chart *chart, double first);

static inline double *chart_row(const struct chart *chart, size_t row)
{
    return &g_array_index(chart->table, double, row * chart->columns);
}
