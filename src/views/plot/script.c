#include "views/plot/script.h"

#include "base/text.h"
#include "render/embed.h"
#include "render/gnuplot.h"
#include "views/plot/wording.h"

#include <math.h>

EMBED(common_script, "plots/common.gp");
EMBED(bins_script, "plots/bins.gp");
EMBED(bars_script, "plots/bars.gp");
EMBED(histogram_script, "plots/histogram.gp");
EMBED(cumulative_script, "plots/cumulative.gp");
EMBED(levels_script, "plots/levels.gp");
EMBED(heat_script, "plots/heat.gp");
EMBED(sites_script, "plots/sites.gp");
EMBED(diff_script, "plots/diff.gp");

// In points.
enum {
    NARROW = 300, // A figure up to this width gets the smaller font.
    EDGE = 4,
    SWATCH = 16, // With the gap after it.
    LEGEND_GAP = 8,
};

#define TITLE_SCALE 1.15
#define CAPTION_SCALE 0.85

// Text is broken into lines here, since gnuplot cannot. The script then places the lines.
struct page {
    GString *script;
    double font, room; // The size of text, and the width that it may take.
};

static void set_wrapped(const struct page *page, const char *name, const char *text, double ems)
{
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    gnuplot_wrap(lines, text ?: "", ems);
    gnuplot_set_texts(page->script, name, lines);
}

static GArray *numbers_create(void)
{
    return g_array_new(false, false, sizeof(double));
}

static void numbers_add(GArray *numbers, double number)
{
    g_array_append_val(numbers, number);
}

static void set_numbers(const struct page *page, const char *name, const GArray *numbers)
{
    gnuplot_set_numbers(page->script, name, (const void *)numbers->data, numbers->len);
}

// Short entries share a line, unless `stacked`. A long one takes several. All start at `indent`.
static void set_legend(const struct page *page, const GPtrArray *entries, bool stacked,
                       double indent)
{
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) owners = numbers_create(), lefts = numbers_create(), lines = numbers_create();
    double left = 0;
    unsigned line = 0;
    for (guint i = 0; i < entries->len; i++) {
        const guint first = texts->len;
        gnuplot_wrap(texts, entries->pdata[i], (page->room - indent - SWATCH) / page->font);
        for (guint k = first; k < texts->len; k++) {
            const double width = SWATCH + gnuplot_text_width(texts->pdata[k]) * page->font;
            if (!line || stacked || texts->len > first + 1 || left + width > page->room) {
                line++;
                left = indent;
            }
            numbers_add(owners, i + 1);
            numbers_add(lefts, round(left));
            numbers_add(lines, line);
            left += texts->len > first + 1 ? page->room : width + LEGEND_GAP;
        }
    }
    gnuplot_set_texts(page->script, "legend", texts);
    set_numbers(page, "legend_entry", owners);
    set_numbers(page, "legend_left", lefts);
    set_numbers(page, "legend_line", lines);
}

static void set_row_names(const struct page *page, const struct chart *chart)
{
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) ends = numbers_create();
    for (guint row = 0; row < chart->labels->len; row++) {
        const double note = gnuplot_text_width(chart->notes->pdata[row]);
        gnuplot_wrap(texts, chart->labels->pdata[row], page->room / page->font - note - 2);
        numbers_add(ends, texts->len);
    }
    gnuplot_set_texts(page->script, "names", texts);
    set_numbers(page, "last_name", ends);
    gnuplot_set_texts(page->script, "notes", chart->notes);
}

// A sentence that fits on a line is not broken, so that a count stays beside its name.
static void set_caption(const struct page *page, const GPtrArray *sentences)
{
    const double ems = page->room / (page->font * CAPTION_SCALE);
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < sentences->len; i++) {
        const guint first = lines->len;
        gnuplot_wrap(lines, sentences->pdata[i], ems);
        if (!first || lines->len != first + 1)
            continue;
        g_autofree char *joined =
            g_strjoin(" ", lines->pdata[first - 1], lines->pdata[first], NULL);
        if (gnuplot_text_width(joined) <= ems) {
            g_ptr_array_set_size(lines, (gint)first - 1);
            g_ptr_array_add(lines, g_steal_pointer(&joined));
        }
    }
    gnuplot_set_texts(page->script, "caption", lines);
}

static void add_comment(GString *data, const char *lead, const char *text)
{
    g_autofree char *line = text_printable(text, false);
    g_string_append_printf(data, "# %s%s\n", lead, line);
}

static void write_data(GString *data, const struct chart *chart, const GPtrArray *sentences)
{
    for (guint i = 0; i < sentences->len; i++)
        add_comment(data, "", sentences->pdata[i]);
    for (guint i = 0; i < chart->labels->len; i++) {
        g_autofree char *lead = chart_has_bars(chart) ? g_strdup_printf("Row %u: ", i + 1)
                                                      : g_strdup_printf("Column %u: ", i + 2);
        add_comment(data, lead, chart->labels->pdata[i]);
    }
    g_string_append_printf(data, "# %s.gp describes the columns.\n", chart->name);
    for (guint i = 0; i < chart->table->len; i++)
        g_string_append_printf(data, "%.10g%c", g_array_index(chart->table, double, i),
                               (i + 1) % chart->columns ? '\t' : '\n');
}

static void set_variables(const struct page *page, const struct chart *chart,
                          const struct plot_style *style, double divisor)
{
    const struct {
        const char *name;
        double value;
    } variables[] = {
        {"page_width", style->width},
        {"page_height", style->height},
        {"font_size", page->font},
        {"title_scale", TITLE_SCALE},
        {"caption_scale", CAPTION_SCALE},
        {"edge", EDGE},
        {"swatch", SWATCH},
        {"series",
         (double)(chart->kind == CHART_LEVELS ? chart->labels->len : chart->series_count)},
        {"rows", (double)chart_rows(chart)},
        {"low", chart->low},
        {"high", chart->high},
        {"width", chart->width},
        {"divisor", divisor},
        {"normalised", chart->normalised},
        {"logarithmic", !style->linear},
        {"logarithmic_bins", chart->per_octave > 0},
    };
    gnuplot_set_text(page->script, "name", chart->name);
    gnuplot_set_text(page->script, "format", style->format);
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
        g_string_append_printf(page->script, "%s = %.12g\n", variables[i].name, variables[i].value);
}

void chart_write_script(GString *script, GString *data, const struct chart *chart,
                        const struct plot_style *style)
{
    static const struct {
        const char *shared, *own;
    } templates[] = {
        [CHART_HISTOGRAM] = {bins_script, histogram_script},
        [CHART_CUMULATIVE] = {"", cumulative_script},
        [CHART_LEVELS] = {bins_script, levels_script},
        [CHART_HEAT] = {"", heat_script},
        [CHART_SITES] = {bars_script, sites_script},
        [CHART_DIFF] = {bars_script, diff_script},
    };
    g_auto(wording_t) wording = wording_of(chart);
    g_autoptr(GPtrArray) sentences = g_ptr_array_new();
    g_ptr_array_extend(sentences, wording.alerts, NULL, NULL);
    g_ptr_array_extend(sentences, wording.caption, NULL, NULL);
    if (wording.data_unit)
        g_string_append_printf(data, "# Values are in %s.\n", wording.data_unit);
    write_data(data, chart, sentences);

    const struct page page = {script, style->width <= NARROW ? 7.5 : 9, style->width - 2 * EDGE};
    const double ems = page.room / page.font;
    // An overlay of more than two histograms cannot be read, so each gets a panel.
    const bool panels = chart->kind == CHART_HISTOGRAM && chart->series_count > 2;
    g_string_append_printf(script,
                           "# To make the figure again, run this in its folder: gnuplot %s.gp\n"
                           "# Lengths are in points. A text is an array of its lines.\n\n"
                           "panels = %zu\nhas_bars = %d\n",
                           chart->name, panels ? chart->series_count : 1, chart_has_bars(chart));
    set_variables(&page, chart, style, wording.divisor);
    set_wrapped(&page, "title", style->no_title ? NULL : style->title ?: wording.title,
                ems / TITLE_SCALE);
    set_wrapped(&page, "x_label", wording.x_label, ems - (chart_has_bars(chart) ? 0 : 5));
    set_wrapped(&page, "y_label", wording.y_label, 13);
    // Between panels, the legend keeps clear of the y label.
    set_legend(&page, wording.legend,
               chart->kind == CHART_HISTOGRAM || chart->kind == CHART_CUMULATIVE,
               panels ? 3 * page.font : 0);
    set_caption(&page, style->no_caption ? wording.alerts : sentences);
    if (chart_has_bars(chart))
        set_row_names(&page, chart);
    if (chart->kind == CHART_HEAT) {
        gnuplot_set_text(script, "count_label", wording.things);
        g_string_append_printf(script, "latency_low = %.12g\nlatency_high = %.12g\n",
                               chart->latency_low, chart->latency_high);
    }
    if (chart->kind == CHART_LEVELS)
        gnuplot_set_numbers(script, "shades", chart->shades, chart->labels->len);
    g_string_append_printf(script, "\n%s\n%s\n%s", common_script, templates[chart->kind].shared,
                           templates[chart->kind].own);
}
