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

static json_t *json_of_row(const struct timeline_row *row)
{
    g_autofree char *top = row->top_function ? key_describe_function(row->top_function) : NULL;
    json_t *fields = json_pack("{sf sf so}", "start", row->start, "end", row->end, "top_function",
                               text_to_json(top));
    for (size_t k = 0; k < TIMELINE_COLUMNS; k++)
        fields_set(fields, timeline_columns[k].name,
                   json_figure(row->figures[k], timeline_kind(&timeline_columns[k])));
    return fields;
}

static json_t *json_of_rows(const GArray *rows, const struct timeline *timeline)
{
    json_t *array = json_array();
    for (guint i = 0; i < rows->len; i++)
        json_array_append_new(array, json_of_row(&g_array_index(rows, struct timeline_row, i)));
    return json_pack("{sf so}", "interval", (double)timeline->length / 1e9, "rows", array);
}

static void write_csv(struct printout *output, const struct view_input *run, const GArray *rows)
{
    const struct profile *profile = run->profile;
    g_autoptr(table_t) table = table_create(output->text, &output->style);
    table_add_column(table, "start", "start", "%.12g");
    table_add_column(table, "end", "end", "%.12g");
    table_add_fields(table, "top_function");
    for (const struct timeline_column *each = timeline_columns;
         each < timeline_columns + TIMELINE_CPU_TIME; each++)
        table_add_column(table, each->name, each->name, csv_format(timeline_kind(each)));
    // The later columns follow `origin`, and only where the recording can have them.
    table_add_fields(table, "backend,origin");
    table_add_fields(table, profile->traits.can_have & HAS_CPU_TIME ? "cpu_time" : "");
    table_add_fields(table, csv_timing_names(profile));
    table_add_fields(table,
                     profile_has_bursts(profile) ? "miss_rate_low,miss_rate_high,bursts" : "");
    table_add_fields(table, csv_unit_names(&profile->traits));
    table_write_header(table);
    json_auto_t *shared = csv_shared_fields(run, 1, profile);
    for (guint i = 0; i < rows->len; i++)
        table_take_row(table, json_of_row(&g_array_index(rows, struct timeline_row, i)), shared);
}

void timeline_write(struct printout *output, const struct session *session, const GArray *rows,
                    const GPtrArray *warnings)
{
    const struct view_input input = view_input_of(session, NULL);
    const struct profile *profile = input.profile;
    if (output->format == FORMAT_JSON) {
        json_take_view(output->text, json_of_rows(rows, timeline_of(profile)), &input, warnings);
        return;
    }
    if (output->format == FORMAT_CSV) {
        write_csv(output, &input, rows);
        return;
    }
    struct document *document =
        summary_of_profile(output, "Timeline", &input, (struct column){0}, warnings);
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
        input.recording->counters->len
            ? "The columns from CPU on are of the whole machine, whatever the filters. They are "
              "read once a second, and spread evenly in between."
            : "There are no system counters, which only a single recording by memlens has.");
}
