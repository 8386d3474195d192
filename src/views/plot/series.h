// The recordings that a figure draws as one: a single recording, or one side of --vs.
#pragma once

#include "session/diff_input.h"

struct plot_series {
    const char *label;
    const struct diff_input *runs;
    size_t count;
    struct tally total, levels[LEVEL_COUNT]; // Of all its runs together.
};

// An empty array of struct plot_series, which clears them.
GArray *series_array_create(void);

// Appends one. The label and the runs must outlive the array.
void series_add(GArray *array, const char *label, const struct diff_input *runs, size_t count);

// Whether its samples stand for different numbers of operations.
bool series_is_weighted(const struct plot_series *series);

// Those of a run with timed loads, if there is one, since only such runs have latencies then.
const struct traits *series_traits(const struct plot_series *series, size_t count);
