#include "views/plot/chart.h"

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
