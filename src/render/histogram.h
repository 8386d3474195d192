// A boxed histogram in braille dots, with a logarithmic frequency axis.
#pragma once

#include "base/bins.h"
#include "render/style.h"

// The most bins that fit this style.
unsigned histogram_room(const struct style *style);

// The labels and scale of a histogram. Give two the same `peak` to compare them.
struct histogram_axes {
    const char *title, *axis;
    double peak;   // The count at the top of the box.
    bool outliers; // Leave room for the bar of outliers.
    unsigned rows; // Of characters, inside the box.
};

void histogram_draw(GString *out, const struct style *style, const struct bins *bins,
                    const struct histogram_axes *axes);

double histogram_peak(const struct bins *bins);
