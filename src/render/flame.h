// Draws a flame graph as SVG.
#pragma once

#include "memlens/cleanup.h"

#include <glib.h>
#include <stdbool.h>

struct flame_frame {
    const char *name, *image; // Borrowed.
    bool inlined;
    // The end of its tooltip. NULL if it has all of its caller's samples, and so the same figures.
    char *figures;
    unsigned level; // 0 for the root.
    double value;   // Sets its width.
    double heat;    // Sets its colour: the mean latency or NAN, or in a comparison after / before.
};

struct flame {
    char *metric;             // What the widths measure.
    const char *latency_unit; // NULL if no frame has a latency.
    bool compares, synthetic;
    bool timed_loads; // The recording has latencies, but not for call paths.
    GArray *frames;   // Depth first, from the root.
};

void flame_destroy(struct flame *flame);
DEFINE_CLEANUP(flame)

// Appends an svg element, with its own script. `caption` is plain text.
void flame_draw(GString *out, const struct flame *flame, const char *caption);
