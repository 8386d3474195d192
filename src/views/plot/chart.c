#include "views/plot/chart.h"

#include "aggregate/bins.h"
#include "aggregate/timeline.h"
#include "base/names.h"
#include "base/order.h"
#include "memlens/error.h"
#include "query/column.h"
#include "views/diff/match.h"

#include <math.h>

struct chart_builder {
    const struct diff_input *runs;
    size_t count;
    const struct chart_request *request;
    GPtrArray *charts;
};

static void chart_destroy(void *pointer)
{
    struct chart *chart = pointer;
    g_free(chart->name);
    g_array_unref(chart->table);
    g_ptr_array_unref(chart->labels);
    g_free(chart);
}

static struct chart *add_chart(const struct chart_builder *builder, enum chart_kind kind,
                               enum metric metric, char *name)
{
    struct chart *chart = g_new(struct chart, 1);
    *chart = (struct chart){kind,
                            NULL,
                            metric,
                            .series = builder->count,
                            .table = g_array_new(false, true, sizeof(double)),
                            .labels = g_ptr_array_new_with_free_func(g_free)};
    chart->name = name;
    g_ptr_array_add(builder->charts, chart);
    return chart;
}

static double *value_at(const struct chart *chart, size_t row, size_t column)
{
    return &g_array_index(chart->table, double, row *(chart->series + 1) + column);
}

static const struct distribution *values_of(const struct chart_builder *builder, size_t run,
                                            enum metric metric)
{
    return &builder->runs[run].profile->total.metrics[metric];
}

// Returns the number of bins. Without --bins their width is a power of two, which keeps counts
// exact.
static size_t set_axis(const struct chart_builder *builder, struct chart *chart)
{
    const struct chart_request *request = builder->request;
    uint64_t reach = request->high;
    for (size_t run = 0; !request->high && run < builder->count; run++)
        reach = MAX(reach, bins_reach(values_of(builder, run, chart->metric)));
    const double span = fmax((double)reach - (double)request->low, 1);
    chart->width =
        request->bins ? ceil(span / request->bins) : exp2(ceil(log2(fmax(span / BINS_MAX, 1))));
    const size_t bins = (size_t)ceil(span / chart->width);
    chart->low = (double)request->low;
    chart->high = chart->low + (double)bins * chart->width;
    g_array_set_size(chart->table, (guint)(bins * (chart->series + 1)));
    for (size_t bin = 0; bin < bins; bin++)
        *value_at(chart, bin, 0) = chart->low + (double)bin * chart->width;
    return bins;
}

// A bucket that spans bins is spread evenly over them.
static void fill_series(struct chart *chart, size_t bins, size_t series,
                        const struct distribution *values, const struct distribution *whole)
{
    double counts[BUCKET_COUNT];
    const unsigned used = distribution_buckets(values, whole, counts);
    const double scale = chart->normalised ? 100.0 / MAX(values->count, 1) : 1;
    double outside = 0;
    for (unsigned bucket = 0; bucket < used; bucket++) {
        const double low = bucket_low(bucket), high = MIN(bucket_high(bucket), values->max) + 1.0;
        for (size_t bin = (size_t)(fmax(low - chart->low, 0) / chart->width);
             counts[bucket] > 0 && bin < bins; bin++) {
            const double start = *value_at(chart, bin, 0);
            const double part =
                (fmin(high, start + chart->width) - fmax(low, start)) / (high - low);
            if (part <= 0)
                break;
            *value_at(chart, bin, series + 1) += scale * part * counts[bucket];
            outside -= part * counts[bucket];
        }
        outside += counts[bucket];
    }
    chart->outside += (uint64_t)llround(outside);
}

static void add_histogram(const struct chart_builder *builder, enum metric metric)
{
    struct chart *chart =
        add_chart(builder, CHART_HISTOGRAM, metric, g_strdup(metric_names[metric].key));
    chart->normalised = builder->count > 1;
    const size_t bins = set_axis(builder, chart);
    for (size_t run = 0; run < builder->count; run++)
        fill_series(chart, bins, run, values_of(builder, run, metric),
                    values_of(builder, run, metric));
}

static void add_cumulative(const struct chart_builder *builder, enum metric metric)
{
    struct chart *chart = add_chart(builder, CHART_CUMULATIVE, metric, g_strdup("cumulative"));
    uint32_t most = 1;
    for (size_t run = 0; run < builder->count; run++)
        most = MAX(most, values_of(builder, run, metric)->max);
    const unsigned rows = bucket_of(most) + 1;
    chart->low = (double)builder->request->low;
    chart->high = builder->request->high ? (double)builder->request->high : most;
    g_array_set_size(chart->table, (guint)(rows * (chart->series + 1)));
    for (size_t run = 0; run < builder->count; run++) {
        const struct distribution *values = values_of(builder, run, metric);
        double counts[BUCKET_COUNT], seen = 0;
        const unsigned used = distribution_buckets(values, values, counts);
        for (unsigned bucket = 0; bucket < rows; bucket++) {
            seen += bucket < used ? counts[bucket] : 0;
            *value_at(chart, bucket, 0) = MIN(bucket_high(bucket), most);
            *value_at(chart, bucket, run + 1) = 100.0 * seen / MAX(values->count, 1);
        }
    }
}

static void add_levels(const struct chart_builder *builder, enum metric metric, size_t run)
{
    const struct profile *profile = builder->runs[run].profile;
    if (!profile->total.metrics[metric].count || profile->traits.miss_threshold)
        return;
    struct chart *chart =
        add_chart(builder, CHART_LEVELS, metric,
                  builder->count > 1 ? g_strdup_printf("levels-%zu", run + 1) : g_strdup("levels"));
    chart->run = run;
    chart->series = 0;
    for (unsigned level = 0; level < LEVEL_COUNT; level++)
        chart->series += profile->levels[level].metrics[metric].count > 0;
    const size_t bins = set_axis(builder, chart);
    for (unsigned level = 0; level < LEVEL_COUNT; level++) {
        if (!profile->levels[level].metrics[metric].count)
            continue;
        fill_series(chart, bins, chart->labels->len, &profile->levels[level].metrics[metric],
                    &profile->total.metrics[metric]);
        chart->levels[chart->labels->len] = (enum level)level;
        g_ptr_array_add(chart->labels, g_strdup(level_names[level]));
    }
}

// A heat map of latency over time. A bin is an eighth of an octave high, and at least 1.
static void add_heat(const struct chart_builder *builder, enum metric metric, size_t run)
{
    const struct timeline *timeline = timeline_of(builder->runs[run].profile);
    if (!values_of(builder, run, metric)->count || timeline->intervals->len < 2)
        return;
    struct chart *chart =
        add_chart(builder, CHART_HEAT, metric,
                  builder->count > 1 ? g_strdup_printf("heat-%zu", run + 1) : g_strdup("heat"));
    chart->run = run;
    chart->series = 3;
    chart->width = (double)timeline->length / 1e9;
    chart->low = (double)filter_first_time(&builder->runs[run].session->request->filter) / 1e9;
    chart->high = chart->low + chart->width * timeline->intervals->len;
    for (guint i = 0; i < timeline->intervals->len; i++) {
        double counts[BUCKET_COUNT];
        struct tally tally = {0};
        tally_add_packed(&tally, &g_array_index(timeline->intervals, struct interval, i).tally);
        const unsigned used =
            distribution_buckets(&tally.metrics[metric], values_of(builder, run, metric), counts);
        tally_clear(&tally);
        for (unsigned first = 0, end; first < used; first = end) {
            end = first + (first >= BUCKETS_PER_OCTAVE ? BUCKETS_PER_OCTAVE / 8
                           : first >= 16               ? 1U << (g_bit_storage(first) - 4)
                                                       : 1);
            double row[] = {chart->low + chart->width * i, fmax(bucket_low(first), 0.5),
                            bucket_high(end - 1) + 1.0, 0};
            for (unsigned bucket = first; bucket < MIN(end, used); bucket++)
                row[3] += counts[bucket];
            if (row[3] > 0)
                g_array_append_vals(chart->table, row, G_N_ELEMENTS(row));
        }
    }
}

static double largest_share(const struct match *match, const struct chart_builder *builder)
{
    double share = 0;
    for (size_t run = 0; run < builder->count; run++)
        share = fmax(share, sums_share(&match->parts[run].tally.sums,
                                       &builder->runs[run].profile->total.sums));
    return share;
}

static int larger_first(const void *left, const void *right, void *builder)
{
    const double a = largest_share(*(struct match *const *)left, builder),
                 b = largest_share(*(struct match *const *)right, builder);
    return ORDER(b, a);
}

static void add_sites(const struct chart_builder *builder)
{
    g_autoptr(GPtrArray) matches = matches_create(builder->runs, builder->count);
    if (!matches->len)
        return;
    g_ptr_array_sort_with_data(matches, larger_first, UNCONST(builder));
    struct chart *chart = add_chart(builder, CHART_SITES, 0, g_strdup("sites"));
    const guint rows = MIN(matches->len, builder->request->top);
    const struct keys *keys = &builder->runs[0].session->request->keys;
    g_array_set_size(chart->table, (guint)(rows * (chart->series + 1)));
    for (guint row = 0; row < rows; row++) {
        const struct match *match = matches->pdata[row];
        const bool image_first = keys->count > 1 && keys->list[1]->in_function &&
                                 g_str_equal(keys->list[0]->name, "image");
        g_ptr_array_add(chart->labels, g_strjoinv(", ", match->labels + image_first));
        *value_at(chart, row, 0) = row + 1;
        for (size_t run = 0; run < builder->count; run++)
            *value_at(chart, row, run + 1) =
                100 *
                sums_share(&match->parts[run].tally.sums, &builder->runs[run].profile->total.sums);
    }
    names_fold((char **)chart->labels->pdata, chart->labels->len, 1);
}

GPtrArray *charts_create(const struct diff_input *runs, size_t count,
                         const struct chart_request *request, GError **error)
{
    g_autoptr(GPtrArray) charts = g_ptr_array_new_with_free_func(chart_destroy);
    const struct chart_builder builder = {runs, count, request, charts};
    uint32_t present = 0;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        for (size_t run = 0; run < count; run++)
            present |= values_of(&builder, run, metric)->count ? HAS_METRIC(metric) : 0;
        if (request->metrics & ~present & HAS_METRIC(metric)) {
            g_set_error(error, MEMLENS_ERROR, ERROR_FORMAT,
                        "there is nothing to plot: no sample has a %s", metric_names[metric].key);
            return NULL;
        }
        if (present & HAS_METRIC(metric) &&
            (!request->metrics || request->metrics & HAS_METRIC(metric)))
            add_histogram(&builder, metric);
    }
    const enum metric chosen = request->metrics ? (enum metric)__builtin_ctz(request->metrics)
                                                : runs[0].profile->traits.latency;
    if (present & HAS_METRIC(chosen))
        add_cumulative(&builder, chosen);
    for (size_t run = 0; run < count; run++) {
        add_levels(&builder, chosen, run);
        add_heat(&builder, chosen, run);
    }
    add_sites(&builder);
    if (charts->len)
        return g_steal_pointer(&charts);
    g_set_error(error, MEMLENS_ERROR, ERROR_FORMAT, "there is nothing to plot: no sample is left");
    return NULL;
}
