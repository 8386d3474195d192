// The figures of a metric's distribution: histograms, the cumulative curve, levels and the heat
// map.
#pragma once

#include "views/plot/chart.h"

#define HEAT_INTERVALS 250

struct latency_request {
    uint32_t metrics;   // A bit for each that is wanted, or 0 for all.
    uint64_t low, high; // The ends of the axis. Both 0 to fit the data.
    unsigned bins;      // 0 to choose by the number of samples.
    bool logarithmic;
};

// `series` is of struct plot_series, and `recordings` has one for each recording, for the heat
// maps. Fails if no sample has a metric that was asked for.
bool latency_charts_add(GPtrArray *charts, const GArray *series, const GArray *recordings,
                        const struct latency_request *request, GError **error);
