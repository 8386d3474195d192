#include "render/histogram.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    DOTS_DOWN = 4,
    MARGIN = 6,       // For the labels of the frequency axis.
    BEYOND_CELLS = 3, // A gap, and the bar of outliers.
    CELLS_MAX = 72,
    TICK_SPACING_MIN = 8,
};

struct plot {
    const struct style *style;
    const struct bins *bins;
    double peak;
    unsigned cells; // For the bins.
    unsigned width; // Inside the box.
    unsigned rows;
};

static unsigned cells_for(const struct style *style)
{
    return MIN(style_page_width(style) - MARGIN - 2 - BEYOND_CELLS, CELLS_MAX) / 8 * 8;
}

unsigned histogram_room(const struct style *style)
{
    return cells_for(style) * (style->ascii ? 1 : 2);
}

double histogram_peak(const struct bins *bins)
{
    double peak = bins->beyond;
    for (unsigned i = 0; i < bins->count; i++)
        peak = MAX(peak, bins->values[i]);
    return peak;
}

// A bar's height in dots. Any count above 0 gets at least two, so that it is visible.
static unsigned height_of(const struct plot *plot, double count)
{
    if (count <= 0)
        return 0;
    return 2 + (unsigned)lround((plot->rows * DOTS_DOWN - 2) * log(MAX(count, 1)) /
                                log(MAX(plot->peak, 10)));
}

// How many dots of a row are set in one column of dots.
static unsigned dots_at(const struct plot *plot, unsigned x, unsigned row)
{
    double count = x / 2 > plot->cells ? plot->bins->beyond : 0;
    if (x / 2 < plot->cells)
        count = plot->bins->values[x * plot->bins->count / (2 * plot->cells)];
    const unsigned height = height_of(plot, count), floor = row * DOTS_DOWN;
    return height > floor ? MIN(height - floor, DOTS_DOWN) : 0;
}

static void draw_cell(const struct plot *plot, unsigned cell, unsigned row, GString *out)
{
    static const uint8_t left[] = {0, 0x40, 0x44, 0x46, 0x47},
                         right[] = {0, 0x80, 0xa0, 0xb0, 0xb8};
    const unsigned a = dots_at(plot, 2 * cell, row), b = dots_at(plot, 2 * cell + 1, row);
    if (plot->style->ascii)
        g_string_append_c(out, " _.:#"[a]);
    else
        g_string_append_unichar(out, a || b ? 0x2800U + left[a] + right[b] : ' ');
}

static char *short_number(uint64_t number)
{
    static const char *const suffixes[] = {"", "k", "M", "G"};
    unsigned power = 0;
    for (; number >= 1000 && number % 1000 == 0 && power < 3; number /= 1000)
        power++;
    return g_strdup_printf("%" PRIu64 "%s", number, suffixes[power]);
}

// The power of ten whose bar ends in this row, or 0.
static uint64_t decade_in(const struct plot *plot, unsigned row)
{
    for (uint64_t count = 1; (double)count <= MAX(plot->peak, 10); count *= 10) {
        if ((height_of(plot, (double)count) - 1) / DOTS_DOWN == row)
            return count;
    }
    return 0;
}

static void draw_row(const struct plot *plot, unsigned row, GString *out)
{
    const bool ascii = plot->style->ascii;
    const uint64_t decade = decade_in(plot, row);
    g_autofree char *label = decade ? short_number(decade) : g_strdup("");
    g_string_append_printf(out, "%*s %s", MARGIN - 1, label,
                           decade  ? ascii ? "+" : "┤"
                           : ascii ? "|"
                                   : "│");
    g_autoptr(GString) bars = g_string_new(NULL);
    for (unsigned cell = 0; cell < plot->width; cell++)
        draw_cell(plot, cell, row, bars);
    style_put(out, plot->style, INK_PLOT, bars->str);
    g_string_append(out, ascii ? "|\n" : "│\n");
}

// A tick stands under the first dot of the bin that begins at its value.
static void draw_axis(const struct plot *plot, GString *out)
{
    const bool ascii = plot->style->ascii;
    const struct bins *bins = plot->bins;
    unsigned step = 1;
    while (step * plot->cells < TICK_SPACING_MIN * bins->count)
        step *= 2;
    g_autoptr(GString) labels = g_string_new(NULL);
    g_string_append_printf(out, "%*s%s", MARGIN, "", ascii ? "+" : "└");
    for (unsigned cell = 0, bin = 0; cell < plot->width; cell++) {
        const bool beyond = bins->beyond > 0 && cell == plot->cells + 1;
        const bool tick =
            bin < bins->count && cell == (bin * plot->cells + bins->count / 4) / bins->count;
        g_string_append(out, tick || beyond ? ascii ? "+" : "┬" : ascii ? "-" : "─");
        if (!tick && !beyond)
            continue;
        g_autofree char *label = beyond ? g_strdup("more") : short_number(bin * bins->width);
        const size_t start = MARGIN + 1 + cell - strlen(label) / 2;
        if (start > labels->len)
            g_string_append_printf(labels, "%*s%s", (int)(start - labels->len), "", label);
        bin += step;
    }
    g_string_append_printf(out, "%s\n%s\n", ascii ? "+" : "┘", labels->str);
}

void histogram_draw(GString *out, const struct style *style, const struct bins *bins,
                    const struct histogram_axes *axes)
{
    const char *axis = axes->axis;
    const unsigned cells = cells_for(style);
    const struct plot plot = {
        style, bins, axes->peak, cells, cells + (axes->outliers ? BEYOND_CELLS : 0), axes->rows};
    const char *line = style->ascii ? "-" : "─";
    static const char scale[] = " Frequency (log) ";
    g_autofree char *name = style_shorten(style, axes->title, plot.width - 3);
    const unsigned rest = plot.width - 3 - style_width(name);
    const bool names_scale = rest > sizeof scale;
    g_string_append_printf(out, "%*s%s%s ", MARGIN, "", style->ascii ? "+" : "┌", line);
    style_put(out, style, INK_BOLD, name);
    g_string_append_c(out, ' ');
    style_repeat(out, line, names_scale ? rest - (unsigned)sizeof scale : rest);
    if (names_scale)
        g_string_append_printf(out, "%s%s", scale, line);
    g_string_append(out, style->ascii ? "+\n" : "┐\n");
    for (unsigned row = plot.rows; row-- > 0;)
        draw_row(&plot, row, out);
    draw_axis(&plot, out);
    g_autofree char *caption = bins->width > 1
                                   ? g_strdup_printf("%s, in bins of %" PRIu64, axis, bins->width)
                                   : g_strdup(axis);
    const unsigned spare = plot.width - MIN(style_width(caption), plot.width);
    g_string_append_printf(out, "%*s%s\n", (int)(MARGIN + 1 + spare / 2), "", caption);
}
