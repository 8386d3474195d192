// A boxed histogram in braille dots, with a logarithmic frequency axis.
#pragma once

#include "analyze/bins.h"
#include "render/style.h"

// The most bins that fit this style.
unsigned histogram_room(const struct style *style);

// `peak` is the count at the top of the box. It is at least that of the highest bin.
void histogram_draw(GString *out, const struct style *style, const struct bins *bins, uint32_t peak,
                    const char *title, const char *axis);

uint32_t histogram_peak(const struct bins *bins);
