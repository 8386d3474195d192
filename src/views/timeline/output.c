#include "views/timeline/output.h"

#include "query/code_keys.h"
#include "session/session.h"
#include "views/summary.h"
#include "views/timeline/rows.h"
#include "views/values.h"

#include <math.h>

// Shorter than summary_figure(), since the table has many columns.
static char *text_of(double value, enum figure_kind kind, const struct traits *traits)
{
    if (!isfinite(value))
        return g_strdup("-");
    if (kind == FIGURE_FRACTION)
        return g_strdup_printf("%.0f%%", 100 * value);
    if (kind == FIGURE_COUNT || (kind == FIGURE_COST && traits->cost_unit == COST_NANOSECONDS))
        return summary_figure(value, kind, traits);
    return style_amount(kind == FIGURE_MEAN ? round(value) : value);
}

static struct grid *grid_of_rows(const GArray *rows, const struct profile *profile,
                                 const struct style *style)
{
    const struct timeline_row *all = (const void *)rows->data;
    struct grid *grid = grid_create(style);
    bool shown[TIMELINE_COLUMNS] = {0};
    grid->clips = true;
    grid_add_labels(grid, "Time");
    grid_add_labels(grid, "Top\nFunction");
    for (size_t k = 0; k < TIMELINE_COLUMNS; k++) {
        for (guint i = 0; timeline_columns[k].brief && i < rows->len; i++)
            shown[k] |= isfinite(all[i].figures[k]);
        g_autofree char *heading =
            timeline_columns[k].heading
                ? g_strdup(timeline_columns[k].heading)
                : column_heading(column_named(timeline_columns[k].name), profile, false);
        if (shown[k])
            grid_add_figures(grid, heading, timeline_columns[k].brief, false);
    }
    int decimals = 0;
    for (uint64_t unit = NS_PER_SECOND;
         timeline_of(profile)->length % unit || (uint64_t)llround(all[0].start * 1e9) % unit;
         unit /= 10)
        decimals++;
    for (const struct timeline_row *row = all; row < all + rows->len; row++) {
        grid_take_cell(grid, g_strdup_printf("%.*f", decimals, row->start));
        grid_take_cell(grid, row->top_function ? key_describe_function(row->top_function)
                                               : g_strdup("-"));
        for (size_t k = 0; k < TIMELINE_COLUMNS; k++) {
            if (shown[k])
                grid_take_figure(
                    grid,
                    text_of(row->figures[k], timeline_kind(&timeline_columns[k]), &profile->traits),
                    row->figures[k]);
        }
    }
    grid_fold_names(grid);
    return grid;
}

static void write_json(GString *out, const struct session *session, const GArray *rows,
                       const GPtrArray *warnings)
{
    const struct profile *profile = session->profiles->pdata[0];
    json_t *array = json_array();
    for (guint i = 0; i < rows->len; i++) {
        const struct timeline_row *row = &g_array_index(rows, struct timeline_row, i);
        g_autofree char *top = row->top_function ? key_describe_function(row->top_function) : NULL;
        json_t *object = json_pack("{sf sf so}", "start", row->start, "end", row->end,
                                   "top_function", text_to_json(top));
        for (size_t k = 0; k < TIMELINE_COLUMNS; k++)
            json_object_set_new(object, timeline_columns[k].name,
                                json_figure(row->figures[k], timeline_kind(&timeline_columns[k])));
        json_array_append_new(array, object);
    }
    json_take_view(
        out,
        json_pack("{sf so}", "interval", (double)timeline_of(profile)->length / 1e9, "rows", array),
        session, warnings);
}

static void write_csv(GString *out, const struct style *style, const struct session *session,
                      const GArray *rows)
{
    g_string_append(out, "start,end,top_function,");
    // CPU time and the later columns follow `origin`, and only where the recording can have them.
    const struct profile *profile = session->profiles->pdata[0];
    const size_t end = profile_has_bursts(profile) ? TIMELINE_COLUMNS : 0;
    const bool has_cpu_time = profile->traits.can_have & HAS_CPU_TIME;
    for (size_t k = 0; k < TIMELINE_CPU_TIME; k++)
        csv_add_text(out, style, timeline_columns[k].name);
    g_string_append(out, has_cpu_time ? "backend,origin,cpu_time," : "backend,origin,");
    csv_add_timing_names(out, profile);
    for (size_t k = TIMELINE_CPU_TIME + 1; k < end; k++)
        csv_add_text(out, style, timeline_columns[k].name);
    csv_add_unit_names(out, &profile->traits);
    csv_end_row(out);
    for (guint i = 0; i < rows->len; i++) {
        const struct timeline_row *row = &g_array_index(rows, struct timeline_row, i);
        g_autofree char *top = row->top_function ? key_describe_function(row->top_function) : NULL;
        g_string_append_printf(out, "%.12g,%.12g,", row->start, row->end);
        csv_add_text(out, style, top ?: "");
        for (size_t k = 0; k < TIMELINE_CPU_TIME; k++)
            csv_add_figure(out, row->figures[k], timeline_kind(&timeline_columns[k]));
        g_string_append_printf(out, "%s,%s,", session->backend->name,
                               session->recording->synthetic ? "synthetic" : "recorded");
        if (has_cpu_time)
            csv_add_figure(out, row->figures[TIMELINE_CPU_TIME], FIGURE_COST);
        csv_add_timing(out, &profile_of_metrics(profile)->traits);
        for (size_t k = TIMELINE_CPU_TIME + 1; k < end; k++)
            csv_add_figure(out, row->figures[k], timeline_kind(&timeline_columns[k]));
        csv_add_unit(out, profile->traits.clock);
        csv_end_row(out);
    }
}

void timeline_write(struct printout *output, const struct session *session, const GArray *rows,
                    const GPtrArray *warnings)
{
    if (output->format == FORMAT_JSON) {
        write_json(output->text, session, rows, warnings);
        return;
    }
    if (output->format == FORMAT_CSV) {
        write_csv(output->text, &output->style, session, rows);
        return;
    }
    const struct profile *profile = session->profiles->pdata[0];
    struct document *document =
        summary_of_profile(output, "Timeline", session, profile, (struct column){0}, warnings);
    if (!rows->len) {
        document->under_table = g_strdup("There are no samples to show.");
        return;
    }
    g_autofree char *length = style_duration((double)timeline_of(profile)->length);
    g_autofree char *heading =
        g_strdup_printf("Intervals of %s, by their start in seconds", length);
    document_add_section(document, heading, grid_of_rows(rows, profile, &output->style));
    GPtrArray *notes = document_add_section(document, "Notes", NULL);
    sentences_add(notes, "Kernel and User are shares of the cost. The last interval may be short.");
    if (profile_cpu_time(profile, &profile->total.sums))
        sentences_add(notes, "Undecoded CPU time is no part of the cost, nor of those shares.");
    bool has_latencies = false;
    for (guint i = 0; i < rows->len; i++)
        has_latencies |= g_array_index(rows, struct timeline_row, i).has_latencies;
    const struct metric_names *names = metric_names_for(profile->traits.latency, profile);
    if (has_latencies)
        sentences_add(notes, "The percentiles are of %s, in %s.", names->title, names->unit);
    sentences_add(
        notes, "%s",
        session->recording->counters->len
            ? "The columns from CPU on are of the whole machine, whatever the filters. They are "
              "read once a second, and spread evenly in between."
            : "There are no system counters, which only a single recording by memlens has.");
}
