#include "views/timeline/rows.h"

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

const struct timeline_column timeline_columns[] = {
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

enum figure_kind timeline_kind(const struct timeline_column *column)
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

GArray *timeline_rows_create(const struct session *session, const struct profile *profile)
{
    const struct view_input input = view_input_of(session, profile);
    const struct timeline *timeline = timeline_of(profile);
    g_autofree const struct function **top =
        timeline_top_functions(timeline, input.catalog->resolver);
    GArray *rows = g_array_new(false, false, sizeof(struct timeline_row));
    for (guint i = 0; i < timeline->intervals->len; i++) {
        const double start = (double)filter_first_time(input.filter) + (double)timeline->length * i;
        struct timeline_row row = {start / 1e9, (start + (double)timeline->length) / 1e9, top[i]};
        add_figures(&row, input.recording, profile, i);
        g_array_append_val(rows, row);
    }
    return rows;
}
