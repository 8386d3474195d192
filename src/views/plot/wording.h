// What a figure says: its title, the labels of its axes, its legend and its caption.
#pragma once

#include "views/plot/chart.h"

struct wording {
    char *title, *x_label, *y_label;
    const char *things;    // What is counted: "Samples" or "Timed loads".
    double divisor;        // From the values of CHART_DIFF to the unit that x_label names.
    const char *data_unit; // That of those values, or NULL.
    GPtrArray *legend;     // A text for each series or level. Empty if there is nothing to tell.
    GPtrArray *caption;    // Of sentences.
    GPtrArray *alerts;     // Sentences that are shown even without the caption.
};

struct wording wording_of(const struct chart *chart);
void wording_clear(struct wording *wording);
typedef struct wording wording_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(wording_t, wording_clear)
