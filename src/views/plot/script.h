// Writes a chart as data and as a gnuplot script, which ends with its template from plots/.
#pragma once

#include "views/plot/chart.h"

struct plot_style {
    const char *format;   // "svg", "png" or "pdf".
    const char *title;    // NULL for the figure's own.
    double width, height; // In points. With a height of 0, it follows from the width and the text.
    bool linear, no_title, no_caption;
};

void chart_write_script(GString *script, GString *data, const struct chart *chart,
                        const struct plot_style *style);
