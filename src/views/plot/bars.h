// The figures that have a row of bars for each site. `series` is of struct plot_series.
#pragma once

#include "views/plot/chart.h"

// Each site's share in each series, for the `top` largest. Adds nothing if there is no site.
void bars_add_sites(GPtrArray *charts, const GArray *series, const struct view_input *runs,
                    size_t count, unsigned top);

// The rows of a comparison of two series, with their intervals. Adds nothing if it has no row.
void bars_add_diff(GPtrArray *charts, const GArray *series, const struct comparison *comparison);
