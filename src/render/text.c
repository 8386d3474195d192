#include "render/formats.h"

#include "render/grid.h"
#include "render/histogram.h"
#include "render/summary.h"

#include <inttypes.h>

#define PLOT_INDENT "       "

static void draw_header(GString *out, const struct style *style, const struct report *report)
{
    g_autofree char *title = summary_title(report);
    style_title(out, style, title);
    g_autoptr(GArray) facts = summary_facts(report);
    for (guint i = 0; i < facts->len; i++) {
        const struct fact *fact = &g_array_index(facts, struct fact, i);
        g_autofree char *lead = g_strdup_printf("%-11s", fact->name);
        style_paragraph(out, style, INK_PLAIN, lead, fact->text);
    }
    g_string_append_c(out, '\n');
}

static void draw_ranking(GString *out, const struct style *style, const struct ranking *ranking,
                         const struct column *columns, unsigned count)
{
    const struct traits *traits = &ranking->profile->traits;
    const struct keys *keys = &ranking->request.keys;
    g_autoptr(grid_t) grid = grid_create(style);
    for (unsigned i = 0; i < keys->count; i++)
        grid_add_labels(grid, keys->list[i]->heading);
    for (unsigned i = 0; i < count; i++) {
        g_autofree char *heading = column_heading(columns[i], traits, false);
        g_autofree char *brief = column_heading(columns[i], traits, true);
        grid_add_figures(grid, heading, brief, column_equal(columns[i], ranking->request.sort));
    }
    for (guint i = 0; i < ranking->rows->len; i++) {
        const struct row *row = ranking->rows->pdata[i];
        json_auto_t *members = json_object();
        g_autofree char **labels = ranking_describe(ranking, row, members);
        for (char **label = labels; *label; label++)
            grid_take_cell(grid, *label);
        for (unsigned k = 0; k < count; k++)
            grid_take_cell(grid, summary_figure(ranking_value(ranking, row, columns[k]),
                                                columns[k].measure->kind, traits));
    }
    grid_draw(grid, out);
}

static char *figure_of(const struct report *report, const struct tally *tally, struct column column)
{
    const struct profile *profile = report->profile;
    return summary_figure(column_value(column, &profile->traits, tally, &profile->total),
                          column.measure->kind, &profile->traits);
}

static struct column statistic_of(enum metric metric, const char *statistic)
{
    return (struct column){column_named(statistic).measure, metric};
}

static void draw_histogram(GString *out, const struct style *style, const struct report *report,
                           enum metric metric)
{
    const struct tally *total = &report->profile->total;
    const struct distribution *values = &total->metrics[metric];
    g_autofree char *title =
        g_strconcat(metric_names[metric].title,
                    report->study->recording->synthetic ? " (synthetic)" : "", NULL);
    g_string_append_c(out, '\n');
    if (!values->count) {
        g_autofree char *text = g_strconcat(title, ": no sample has one.", NULL);
        style_paragraph(out, style, INK_PLAIN, "", text);
        return;
    }
    const struct bins bins = bins_cut(values, bins_reach(values), histogram_room(style));
    histogram_draw(out, style, &bins, histogram_peak(&bins), title, metric_names[metric].axis);

    static const char *const statistics[] = {"p50", "p90", "p99", "max"};
    g_autoptr(GString) figures = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(statistics); i++) {
        g_autofree char *figure = figure_of(report, total, statistic_of(metric, statistics[i]));
        g_string_append_printf(figures, "%s%s %s", i ? "   " : "", statistics[i], figure);
    }
    style_paragraph(out, style, INK_BOLD, PLOT_INDENT, figures->str);
    g_autofree char *part = style_count(values->count);
    g_autofree char *whole = style_count(total->counts[COUNT_SAMPLES]);
    g_autofree char *share = style_percent((double)values->count / total->counts[COUNT_SAMPLES]);
    g_string_printf(figures, "%s of %s memory operations (%s)", part, whole, share);
    if (bins.beyond)
        g_string_append_printf(figures, "; %u at %" PRIu64 " or more", bins.beyond,
                               bins.count * bins.width);
    style_paragraph(out, style, INK_PLAIN, PLOT_INDENT, figures->str);
}

static void draw_histograms(GString *out, const struct style *style, const struct report *report)
{
    const struct traits *traits = &report->profile->traits;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (traits->can_have & HAS_METRIC(metric) &&
            (metric != METRIC_LOAD_LATENCY || metric == traits->latency))
            draw_histogram(out, style, report, metric);
    }
}

static void draw_heading(GString *out, const struct style *style, const char *heading)
{
    g_string_append_c(out, '\n');
    style_paragraph(out, style, INK_BOLD, "", heading);
}

static void draw_levels(GString *out, const struct style *style, const struct report *report)
{
    const struct traits *traits = &report->profile->traits;
    const struct column columns[] = {
        column_named("loads"),
        column_named("stores"),
        column_named("share"),
        statistic_of(traits->latency, "p50"),
        statistic_of(traits->latency, "p99"),
    };
    const char *const headings[] = {
        "Loads",        "Stores",       report->profile->total.cost ? "Share\nof Cost" : "Share",
        "Latency\np50", "Latency\np99",
    };
    draw_heading(out, style, "Memory Levels");
    g_autoptr(grid_t) grid = grid_create(style);
    grid_add_labels(grid, "Level");
    for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
        grid_add_figures(grid, headings[i], headings[i], false);
    for (enum level level = 0; level < LEVEL_COUNT; level++) {
        if (!report->profile->levels[level].counts[COUNT_SAMPLES])
            continue;
        grid_take_cell(grid, g_strdup(level_names[level]));
        for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
            grid_take_cell(grid, figure_of(report, &report->profile->levels[level], columns[i]));
    }
    grid_draw(grid, out);

    const struct tally *total = &report->profile->total;
    g_autofree char *rate = figure_of(report, total, column_named("tlb_miss_rate"));
    g_autofree char *misses = style_count(total->counts[COUNT_TLB_MISSES]);
    g_autofree char *known = style_count(total->counts[COUNT_TLB_KNOWN]);
    g_autofree char *text = g_strdup_printf("TLB miss rate: %s (%s of %s)", rate, misses, known);
    g_string_append_c(out, '\n');
    style_paragraph(out, style, INK_PLAIN, "", text);
}

static void draw_figures(GString *out, const struct style *style, const struct report *report)
{
    draw_ranking(out, style, report->rows, (const struct column *)(void *)report->columns->data,
                 report->columns->len);
    if (report->rows->cut)
        style_paragraph(out, style, INK_DIM, "", "(more rows: --top 0 shows them all)");
    draw_histograms(out, style, report);
    if (report->profile->traits.can_have & HAS_L1_MISS)
        draw_levels(out, style, report);
    if (report->store_misses->rows->len) {
        draw_heading(out, style, "Lines with the Most Store Misses");
        draw_ranking(out, style, report->store_misses, &report->store_misses->request.sort, 1);
    }
}

void render_text(GString *out, const struct style *style, const GPtrArray *reports)
{
    for (guint i = 0; i < reports->len; i++) {
        const struct report *report = reports->pdata[i];
        g_string_append(out, i ? "\n\n" : "");
        draw_header(out, style, report);
        if (report->rows->rows->len)
            draw_figures(out, style, report);
        else
            style_paragraph(out, style, INK_ALERT, "",
                            report->outcomes[OUTCOME_FILTERED] ? "No sample passes the filters."
                                                               : "There are no samples to show.");
        draw_heading(out, style, "Notes");
        for (guint k = 0; k < report->notes->len; k++)
            style_paragraph(out, style, INK_DIM, "- ", report->notes->pdata[k]);
    }
}
