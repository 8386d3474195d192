#include "views/timeline/timeline.h"

#include "aggregate/timeline.h"
#include "query/code_keys.h"
#include "views/summary.h"
#include "views/values.h"

#include <math.h>

// An interval, and the part of it that the readings of the system's counters cover.
struct timeline_span {
    const struct interval *interval;
    const GArray *readings;
    double start, end; // In ns. It is empty if no reading covers it.
};

// Interpolates between the two readings around `time`.
static double counter_at(const struct timeline_span *span, enum counter counter, double time)
{
    if (span->end <= span->start)
        return NAN;
    const GArray *readings = span->readings;
    const struct counters *all = (const void *)readings->data;
    guint low = 0, high = readings->len - 1;
    while (high - low > 1) {
        const guint middle = (low + high) / 2;
        *((double)all[middle].time <= time ? &low : &high) = middle;
    }
    const uint64_t before = all[low].values[counter], after = all[high].values[counter];
    if (before == NOT_COUNTED || after == NOT_COUNTED)
        return NAN;
    return (double)before + ((double)after - (double)before) * (time - (double)all[low].time) /
                                (double)(all[high].time - all[low].time);
}

static double at_end(const struct timeline_span *span, enum counter counter)
{
    return counter_at(span, counter, span->end);
}

static double growth(const struct timeline_span *span, enum counter counter)
{
    return at_end(span, counter) - counter_at(span, counter, span->start);
}

static double cpu_share(const struct timeline_span *span, enum counter counter)
{
    return growth(span, counter) / growth(span, COUNTER_ALL_CPU);
}

static double per_second(const struct timeline_span *span, enum counter counter)
{
    return growth(span, counter) / (span->end - span->start) * 1e9;
}

static double mode_share(const struct timeline_span *span, enum counter mode)
{
    const double kernel = interval_kernel_share(span->interval);
    return mode == COUNTER_SYSTEM_CPU ? kernel : 1 - kernel;
}

// One without `value` is the column of that name in query/column.c, which has its kind and its
// usual heading. One without a brief heading is only in JSON and CSV.
struct timeline_column {
    const char *name, *heading, *brief;
    double (*value)(const struct timeline_span *span, enum counter counter);
    enum counter counter;
    enum figure_kind kind; // Read it with timeline_kind().
};

static const struct timeline_column timeline_columns[] = {
    {"samples"},
    {"cost", NULL, "Cost"},
    {"miss_rate", NULL, "Miss\n%"},
    {"p50", "Latency\np50", "Lat.\np50"},
    {"p99", "Latency\np99", "Lat.\np99"},
    {"kernel_share", "Kernel", "Kern", mode_share, COUNTER_SYSTEM_CPU, FIGURE_FRACTION},
    {"user_share", "User", "User", mode_share, COUNTER_USER_CPU, FIGURE_FRACTION},
    {"user_cpu", "CPU\nUser", "CPU\nUser", cpu_share, COUNTER_USER_CPU, FIGURE_FRACTION},
    {"system_cpu", "CPU\nSystem", "CPU\nSys", cpu_share, COUNTER_SYSTEM_CPU, FIGURE_FRACTION},
    {"free_bytes", "Free", "Free", at_end, COUNTER_FREE, FIGURE_BYTES},
    {"cached_bytes", "Cached", "Cache", at_end, COUNTER_CACHED, FIGURE_BYTES},
    {"faults_per_second", "Faults\n/s", "Flt\n/s", per_second, COUNTER_FAULTS, FIGURE_MEAN},
    {"huge_faults_per_second", "Huge\nFaults/s", "Huge\n/s", per_second, COUNTER_HUGE_FAULTS,
     FIGURE_MEAN},
    {"compaction_stalls_per_second", "Compaction\nStalls/s", "Stall\n/s", per_second,
     COUNTER_COMPACTION_STALLS, FIGURE_MEAN},
    {"cpu_time", "Undecoded\nCPU Time", "Undec.\nTime"},
    {"miss_rate_low"},
    {"miss_rate_high"},
    {"bursts"},
};

#define TIMELINE_COLUMNS G_N_ELEMENTS(timeline_columns)

struct timeline_row {
    double start, end;                   // In seconds since the first sample.
    const struct function *top_function; // Or NULL.
    bool has_latencies;
    double figures[TIMELINE_COLUMNS]; // NAN for what is absent.
};

static enum figure_kind timeline_kind(const struct timeline_column *column)
{
    return column->value ? column->kind : column_named(column->name).measure->kind;
}

static void add_figures(struct timeline_row *row, const struct recording *recording,
                        const struct profile *profile, guint index)
{
    const GArray *readings = recording->counters;
    struct timeline_span span = {
        &g_array_index(timeline_of(profile)->intervals, struct interval, index), readings};
    if (readings->len >= 2) {
        const struct counters *all = (const void *)readings->data;
        span.start = fmax((double)recording->first_time + row->start * 1e9, (double)all->time);
        span.end = fmin((double)recording->first_time + row->end * 1e9,
                        (double)all[readings->len - 1].time);
    }
    const struct traits *traits = &profile->traits;
    struct tally tally = {0};
    timeline_add_interval(&tally, profile, index);
    row->has_latencies = profile_metric(profile, &tally, traits->latency)->count;
    for (size_t k = 0; k < TIMELINE_COLUMNS; k++) {
        const struct timeline_column *column = &timeline_columns[k];
        row->figures[k] =
            column->value ? column->value(&span, column->counter)
                          : column_value(column_of(traits->latency, column->name), profile, &tally);
    }
    tally_clear(&tally);
}

// Of struct timeline_row.
static GArray *rows_create(const struct view_input *input)
{
    const struct profile *profile = input->profile;
    const struct timeline *timeline = timeline_of(profile);
    g_autofree const struct function **top =
        timeline_top_functions(timeline, input->catalog->resolver);
    GArray *rows = g_array_new(false, false, sizeof(struct timeline_row));
    for (guint i = 0; i < timeline->intervals->len; i++) {
        const double start =
            (double)filter_first_time(input->filter) + (double)timeline->length * i;
        struct timeline_row row = {start / 1e9, (start + (double)timeline->length) / 1e9, top[i]};
        add_figures(&row, input->recording, profile, i);
        g_array_append_val(rows, row);
    }
    return rows;
}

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
         !g_str_equal(each->name, "cpu_time"); each++)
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

void timeline_write(struct printout *output, const struct session *session,
                    const GPtrArray *warnings)
{
    const struct view_input input = view_input_of(session, NULL);
    const struct profile *profile = input.profile;
    g_autoptr(GArray) rows = rows_create(&input);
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
