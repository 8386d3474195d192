// The recordings that a figure draws as one: a single recording, or one side of --vs.
#pragma once

#include "views/input.h"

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
