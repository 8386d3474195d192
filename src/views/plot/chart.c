#include "views/plot/chart.h"

#include "views/caveats.h"

static void series_clear(void *pointer)
{
    struct plot_series *series = pointer;
    tally_clear(&series->total);
    for (unsigned level = 0; level < LEVEL_COUNT; level++)
        tally_clear(&series->levels[level]);
}

GArray *series_array_create(void)
{
    GArray *array = g_array_new(false, true, sizeof(struct plot_series));
    g_array_set_clear_func(array, series_clear);
    return array;
}

void series_add(GArray *array, const char *label, const struct view_input *runs, size_t count)
{
    struct plot_series series = {label, runs, count};
    for (const struct view_input *run = runs; run < runs + count; run++) {
        tally_merge(&series.total, &run->profile->total);
        for (unsigned level = 0; level < LEVEL_COUNT; level++)
            tally_merge(&series.levels[level], &run->profile->levels[level]);
    }
    g_array_append_val(array, series);
}

bool series_is_weighted(const struct plot_series *series)
{
    for (size_t run = 0; run < series->count; run++) {
        const struct profile *profile = series->runs[run].profile;
        if (caveats_periods_differ(profile) ||
            profile->least_weight > series->runs[0].profile->greatest_weight ||
            profile->greatest_weight < series->runs[0].profile->least_weight)
            return true;
    }
    return false;
}

const struct profile *series_profile(const struct plot_series *series, size_t count)
{
    const struct profile *best = series->runs[0].profile;
    for (const struct plot_series *each = series; each < series + count; each++) {
        for (size_t run = 0; run < each->count; run++) {
            const struct profile *other = each->runs[run].profile;
            if ((profile_timed(other) && !profile_timed(best)) ||
                (profile_has_bursts(other) && !profile_has_bursts(best)))
                best = other;
        }
    }
    return best;
}

static void chart_destroy(void *pointer)
{
    struct chart *chart = pointer;
    g_free(chart->name);
    g_array_unref(chart->table);
    g_ptr_array_unref(chart->labels);
    g_ptr_array_unref(chart->notes);
    g_free(chart);
}

GPtrArray *chart_array_create(void)
{
    return g_ptr_array_new_with_free_func(chart_destroy);
}

struct chart *chart_add(GPtrArray *charts, enum chart_kind kind, char *name,
                        const struct plot_series *series, size_t series_count)
{
    struct chart *chart = g_new(struct chart, 1);
    *chart = (struct chart){
        .kind = kind,
        .series = series,
        .series_count = series_count,
        .columns = series_count + 1,
        .table = g_array_new(false, true, sizeof(double)),
        .labels = g_ptr_array_new_with_free_func(g_free),
        .notes = g_ptr_array_new_with_free_func(g_free),
    };
    chart->name = name;
    g_ptr_array_add(charts, chart);
    return chart;
}

double *chart_add_row(struct chart *chart, double first)
{
    g_array_set_size(chart->table, chart->table->len + (guint)chart->columns);
    double *row = chart_row(chart, chart_rows(chart) - 1);
    row[0] = first;
    return row;
}
