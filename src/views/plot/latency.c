#include "views/plot/latency.h"

#include "aggregate/bins.h"
#include "aggregate/timeline.h"
#include "memlens/error.h"

#include <math.h>

enum {
    BINS_MIN = 8,
    PER_OCTAVE_MAX = 8,
};

struct builder {
    const struct plot_series *series;
    size_t count;
    const struct latency_request *request;
    GPtrArray *charts;
};

static const struct distribution *values_of(const struct plot_series *series, enum metric metric)
{
    return profile_metric(series_profile(series, 1), &series->total, metric);
}

// Twice Rice's rule, for the series with the fewest values. Widths are then rounded up to a power
// of two, which leaves between half and all of these bins.
static double most_bins(const struct builder *builder, enum metric metric)
{
    double most = BINS_MAX;
    for (size_t i = 0; i < builder->count; i++) {
        const uint32_t count = values_of(&builder->series[i], metric)->count;
        most = count ? fmin(most, 4 * cbrt(count)) : most;
    }
    return builder->request->bins ?: fmax(most, BINS_MIN);
}

// Without --bins their width is a power of two, which keeps counts exact.
static void add_linear_bins(const struct builder *builder, struct chart *chart)
{
    const struct latency_request *request = builder->request;
    uint64_t reach = request->high;
    for (size_t i = 0; !request->high && i < builder->count; i++)
        reach = MAX(reach, bins_reach(values_of(&builder->series[i], chart->metric)));
    const double span = fmax((double)reach - (double)request->low, 1);
    const double width = fmax(span / most_bins(builder, chart->metric), 1);
    chart->width = request->bins ? ceil(width) : exp2(ceil(log2(width)));
    const size_t bins = (size_t)ceil(span / chart->width);
    chart->low = (double)request->low;
    chart->high = chart->low + (double)bins * chart->width;
    for (size_t bin = 0; bin < bins; bin++)
        chart_add_row(chart, chart->low + (double)bin * chart->width);
}

// The least value above 0, and the greatest, in any series.
static void find_extremes(const struct builder *builder, enum metric metric, double *least,
                          double *greatest)
{
    *least = INFINITY;
    *greatest = 1;
    for (size_t i = 0; i < builder->count; i++) {
        const struct distribution *values = values_of(&builder->series[i], metric);
        double counts[BUCKET_COUNT];
        const unsigned used = distribution_buckets(values, values, counts);
        for (unsigned bucket = 1; bucket < used; bucket++)
            *least = counts[bucket] > 0 ? fmin(*least, bucket_low(bucket)) : *least;
        *greatest = fmax(*greatest, values->max);
    }
    *least = fmin(*least, *greatest);
}

// An edge of a logarithmic bin. It is moved to the nearest edge of a bucket, to keep counts exact.
static double octave_edge(int step, unsigned per_octave)
{
    const double exact = exp2((double)step / per_octave);
    if (exact > UINT32_MAX)
        return exact;
    const unsigned bucket = bucket_of((uint32_t)exact);
    const double below = bucket_low(bucket), above = bucket_high(bucket) + 1.0;
    return exact - below <= above - exact ? below : above;
}

static void add_logarithmic_bins(const struct builder *builder, struct chart *chart)
{
    const struct latency_request *request = builder->request;
    double least, greatest;
    find_extremes(builder, chart->metric, &least, &greatest);
    least = request->low ? (double)request->low : least;
    greatest = fmax(request->high ? (double)request->high - 1 : greatest, least);
    const double fitting = most_bins(builder, chart->metric) / log2((greatest + 1) / least);
    chart->per_octave = (unsigned)CLAMP(fitting, 1, PER_OCTAVE_MAX);
    int step = (int)floor(log2(least) * chart->per_octave);
    step -= octave_edge(step, chart->per_octave) > least;
    chart->low = chart->high = octave_edge(step, chart->per_octave);
    while (chart->high <= greatest) {
        const double end = octave_edge(++step, chart->per_octave);
        if (end > chart->high)
            chart_add_row(chart, chart->high);
        chart->high = end;
    }
}

static void add_bins(const struct builder *builder, struct chart *chart)
{
    if (builder->request->logarithmic && metric_is_latency(chart->metric))
        add_logarithmic_bins(builder, chart);
    else
        add_linear_bins(builder, chart);
}

// A bucket that spans bins is spread evenly over them.
static void fill_column(struct chart *chart, size_t column, const struct distribution *values,
                        const struct distribution *whole)
{
    double counts[BUCKET_COUNT];
    const unsigned used = distribution_buckets(values, whole, counts);
    const double scale = chart->normalised ? 100.0 / MAX(values->count, 1) : 1;
    const size_t bins = chart_rows(chart);
    double outside = 0;
    size_t first = 0;
    for (unsigned bucket = 0; bucket < used; bucket++) {
        const double low = bucket_low(bucket), high = MIN(bucket_high(bucket), values->max) + 1.0;
        while (first + 1 < bins && *chart_row(chart, first + 1) <= low)
            first++;
        for (size_t bin = first; counts[bucket] > 0 && bin < bins; bin++) {
            const double start = *chart_row(chart, bin),
                         end = bin + 1 < bins ? *chart_row(chart, bin + 1) : chart->high;
            const double part = (fmin(high, end) - fmax(low, start)) / (high - low);
            if (part <= 0)
                break;
            chart_row(chart, bin)[column] += scale * part * counts[bucket];
            outside -= part * counts[bucket];
        }
        outside += counts[bucket];
    }
    chart->outside += (uint64_t)llround(outside);
}

static void add_histogram(const struct builder *builder, enum metric metric)
{
    struct chart *chart =
        chart_add(builder->charts, CHART_HISTOGRAM, g_strdup(metric_names[metric].key),
                  builder->series, builder->count);
    chart->metric = metric;
    chart->normalised = builder->count > 1;
    add_bins(builder, chart);
    for (size_t i = 0; i < builder->count; i++) {
        const struct distribution *values = values_of(&builder->series[i], metric);
        fill_column(chart, i + 1, values, values);
    }
}

static void add_cumulative(const struct builder *builder, enum metric metric)
{
    struct chart *chart = chart_add(builder->charts, CHART_CUMULATIVE, g_strdup("cumulative"),
                                    builder->series, builder->count);
    double least, greatest;
    find_extremes(builder, metric, &least, &greatest);
    chart->metric = metric;
    chart->normalised = true;
    chart->low = (double)builder->request->low;
    chart->high = builder->request->high ? (double)builder->request->high : greatest;
    const unsigned rows = bucket_of((uint32_t)greatest) + 1;
    for (unsigned bucket = 0; bucket < rows; bucket++)
        chart_add_row(chart, fmin(bucket_high(bucket), greatest));
    for (size_t i = 0; i < builder->count; i++) {
        const struct distribution *values = values_of(&builder->series[i], metric);
        double counts[BUCKET_COUNT], seen = 0;
        const unsigned used = distribution_buckets(values, values, counts);
        for (unsigned bucket = 0; bucket < rows; bucket++) {
            seen += bucket < used ? counts[bucket] : 0;
            chart_row(chart, bucket)[i + 1] = 100.0 * seen / MAX(values->count, 1);
        }
    }
}

static char *numbered(const char *name, size_t index, size_t count)
{
    return count > 1 ? g_strdup_printf("%s-%zu", name, index + 1) : g_strdup(name);
}

static void add_levels(const struct builder *builder, enum metric metric, size_t index)
{
    const struct plot_series *series = &builder->series[index];
    if (!values_of(series, metric)->count || profile_timed(series_profile(series, 1)))
        return;
    struct chart *chart = chart_add(builder->charts, CHART_LEVELS,
                                    numbered("levels", index, builder->count), series, 1);
    chart->metric = metric;
    unsigned in_any = 0;
    for (unsigned level = 0; level < LEVEL_COUNT; level++) {
        if (series->levels[level].metrics[metric].count) {
            chart->shades[chart->labels->len] = in_any;
            g_ptr_array_add(chart->labels, g_strdup(level_names[level]));
        }
        bool present = false;
        for (size_t i = 0; i < builder->count; i++)
            present |= builder->series[i].levels[level].metrics[metric].count > 0;
        in_any += present;
    }
    chart->columns = chart->labels->len + 1;
    add_bins(builder, chart);
    for (unsigned level = 0, column = 0; level < LEVEL_COUNT; level++) {
        const struct distribution *values = &series->levels[level].metrics[metric];
        if (!values->count)
            continue;
        chart->shades[column] = in_any > 1 ? chart->shades[column] / (in_any - 1) : 0.5;
        fill_column(chart, ++column, values, values_of(series, metric));
    }
}

// The cells of one interval of a heat map.
static void add_heat_column(struct chart *chart, double time, const struct distribution *values)
{
    double counts[BUCKET_COUNT];
    const unsigned used =
        distribution_buckets(values, values_of(chart->series, chart->metric), counts);
    const double top = chart->latency_high > 0 ? chart->latency_high : INFINITY;
    unsigned bucket = 0;
    double low = 0.5; // Where a value of 0 is drawn.
    for (int step = 0; bucket < used; step++) {
        const double high = octave_edge(step, chart->per_octave);
        double count = 0;
        for (; bucket < used && bucket_low(bucket) < high; bucket++) {
            if (bucket_low(bucket) >= chart->latency_low && bucket_low(bucket) < top)
                count += counts[bucket];
            else
                chart->outside += (uint64_t)llround(counts[bucket]);
        }
        if (count > 0)
            memcpy(chart_add_row(chart, time) + 1,
                   (double[]){fmax(low, chart->latency_low), fmin(high, top), count},
                   3 * sizeof(double));
        low = high;
    }
}

// Few samples get large cells, so that a cell's colour is more than chance.
static void add_heat(const struct builder *builder, const GArray *recordings, enum metric metric,
                     size_t index)
{
    static const guint groups[] = {1, 2, 5, 10, 20};
    const struct plot_series *series = &g_array_index(recordings, struct plot_series, index);
    const struct profile *profile = series->runs->profile;
    const struct timeline *timeline = timeline_of(profile);
    const guint count = values_of(series, metric)->count, intervals = timeline->intervals->len;
    if (!count || intervals < 2)
        return;
    guint group = 1;
    for (size_t i = 1; i < G_N_ELEMENTS(groups) && intervals > group * fmax(sqrt(count), 16); i++)
        group = groups[i];
    struct chart *chart =
        chart_add(builder->charts, CHART_HEAT, numbered("heat", index, recordings->len), series, 1);
    chart->metric = metric;
    chart->columns = 4;
    chart->latency_low = (double)builder->request->low;
    chart->latency_high = (double)builder->request->high;
    chart->per_octave = count < 1000 ? 2 : count < 20000 ? 4 : PER_OCTAVE_MAX;
    const double length = (double)timeline->length / 1e9;
    chart->width = length * group;
    chart->low = (double)filter_first_time(series->runs->filter) / 1e9;
    chart->high = chart->low + length * intervals;
    for (guint first = 0; first < intervals; first += group) {
        struct tally tally = {0};
        for (guint i = first; i < MIN(first + group, intervals); i++)
            timeline_add_interval(&tally, profile, i);
        add_heat_column(chart, chart->low + length * first,
                        profile_metric(profile, &tally, metric));
        tally_clear(&tally);
    }
    if (!chart_rows(chart)) // All values lie beyond --range.
        g_ptr_array_remove(builder->charts, chart);
}

bool latency_charts_add(GPtrArray *charts, const GArray *series, const GArray *recordings,
                        const struct latency_request *request, GError **error)
{
    const struct builder builder = {(const void *)series->data, series->len, request, charts};
    uint32_t present = 0;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        for (size_t i = 0; i < builder.count; i++)
            present |= values_of(&builder.series[i], metric)->count ? HAS_METRIC(metric) : 0;
        if (request->metrics & ~present & HAS_METRIC(metric))
            return FAIL(error, ERROR_FORMAT, "there is nothing to plot: no sample has a %s",
                        metric_names[metric].key);
        if (present & HAS_METRIC(metric) &&
            (!request->metrics || request->metrics & HAS_METRIC(metric)))
            add_histogram(&builder, metric);
    }
    const enum metric chosen = request->metrics ? (enum metric)__builtin_ctz(request->metrics)
                                                : builder.series->runs->profile->traits.latency;
    if (present & HAS_METRIC(chosen))
        add_cumulative(&builder, chosen);
    for (size_t i = 0; i < builder.count; i++)
        add_levels(&builder, chosen, i);
    for (size_t i = 0; i < recordings->len; i++)
        add_heat(&builder, recordings, chosen, i);
    return true;
}
