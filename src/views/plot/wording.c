#include "views/plot/wording.h"

#include "base/text.h"
#include "views/basis.h"
#include "views/diff/explanation.h"
#include "views/summary.h"

#include <math.h>

static bool is_of_timed_loads(const struct chart *chart)
{
    return !chart_has_bars(chart) &&
           profile_timed(series_profile(chart->series, chart->series_count));
}

// Without any cost, shares are of the samples.
static bool has_cost(const struct chart *chart)
{
    bool found = false;
    for (size_t i = 0; i < chart->series_count; i++)
        found |= chart->series[i].total.sums.cost > 0;
    return found;
}

static struct basis basis_in(const struct chart *chart, const struct plot_series *series)
{
    return basis_of(series->runs, series->count,
                    !chart_has_bars(chart) ? column_of(chart->metric, "mean")
                    : chart->comparison && chart->comparison->of_cpu_time ? column_named("cpu_time")
                    : has_cost(chart)                                     ? column_named("cost")
                                      : column_named("samples"));
}

static char *latency_axis(const struct chart *chart, const char *axis)
{
    // Values are whole numbers, so the lowest octaves hold fewer bins.
    if (chart->per_octave)
        return g_strdup_printf(
            "%s, %s%u bin%s per octave", axis,
            chart->per_octave > 1 && chart->low < 2 * chart->per_octave ? "up to " : "",
            chart->per_octave, chart->per_octave > 1 ? "s" : "");
    return chart->width > 1 ? g_strdup_printf("%s, in bins of %.0f", axis, chart->width)
                            : g_strdup(axis);
}

static char *diff_axis(const struct chart *chart, double *divisor)
{
    static const char *const times[] = {"ns", "µs", "ms", "s"};
    static const char *const amounts[] = {"", "thousands of ", "millions of ", "billions of "};
    const struct comparison *comparison = chart->comparison;
    const struct comparison_request *request = &comparison->request;
    const struct traits *traits = &comparison->model->traits;
    const char *unit = traits_cost_unit(traits);
    if (comparison->of_means)
        return g_strdup_printf("Mean cost of a sample (%s)", unit);
    const unsigned power = (unsigned)CLAMP(log10(fmax(chart->high, 1) / 2) / 3, 0, 3);
    const bool time = g_str_equal(unit, "ns");
    *divisor = pow(1000, power);
    return g_strdup_printf("%s per %s (%s%s)", comparison->of_cpu_time ? "CPU time" : "Cost",
                           request->per_second ? "second"
                           : request->work[BEFORE] == 1 && request->work[AFTER] == 1
                               ? "run"
                               : "unit of work",
                           time ? "" : amounts[power], time ? times[power] : unit);
}

static void set_labels(struct wording *wording, const struct chart *chart)
{
    const struct metric_names *names =
        metric_names_for(chart->metric, series_profile(chart->series, chart->series_count));
    g_autofree char *filters = filter_describe(chart->series->runs->filter);
    const char *selected = filters ? "selected " : "";
    wording->things = is_of_timed_loads(chart) ? "Timed loads" : "Samples";
    g_autofree char *things = g_ascii_strdown(wording->things, -1);
    switch (chart->kind) {
    case CHART_HISTOGRAM:
    case CHART_LEVELS:
        wording->title =
            g_strconcat(names->title, chart->kind == CHART_LEVELS ? " by Memory Level" : "", NULL);
        wording->x_label = latency_axis(chart, names->axis);
        wording->y_label = chart->normalised ? g_strconcat("% of ", selected, things, NULL)
                                             : g_strdup(wording->things);
        break;
    case CHART_CUMULATIVE:
        wording->title = g_strconcat(names->title, ", Cumulative", NULL);
        wording->x_label = g_strdup(names->axis);
        wording->y_label = g_strconcat("% of ", selected, things, " at or below", NULL);
        break;
    case CHART_HEAT:
        wording->title = g_strconcat(names->title, " over Time", NULL);
        wording->x_label = g_strdup("Time in the recording (s)");
        wording->y_label = g_strdup(names->axis);
        break;
    case CHART_SITES:
        wording->title = g_strdup(has_cost(chart) ? "Costliest Sites" : "Most Sampled Sites");
        wording->x_label = g_strdup_printf("Share of the %s%s (%%)", selected,
                                           has_cost(chart) ? "cost" : "samples");
        break;
    case CHART_DIFF:
        wording->title = g_strdup("Cost Before and After");
        wording->x_label = diff_axis(chart, &wording->divisor);
        break;
    }
}

// NULL if the metric is no latency.
static const char *latency_unit(const struct chart *chart)
{
    const struct profile *profile = series_profile(chart->series, chart->series_count);
    return metric_is_latency(chart->metric) ? metric_names_for(chart->metric, profile)->unit : NULL;
}

// Such as "old: p50 80 ns, p90 120 ns, p99 260 ns". A percentile of too few values is left out.
static char *describe_percentiles(const struct chart *chart, const struct plot_series *series)
{
    static const char *const names[] = {"p50", "p90", "p99"};
    const char *unit = latency_unit(chart);
    GString *text = g_string_new(NULL);
    if (chart->series_count > 1)
        g_string_printf(text, "%s: ", series->label);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const double value = column_value(column_of(chart->metric, names[i]),
                                          series_profile(series, 1), &series->total);
        if (!isnan(value))
            g_string_append_printf(text, "%s%s %.0f%s%s", i ? ", " : "", names[i], value,
                                   unit ? " " : "", unit ?: "");
        else if (i == 0)
            g_string_append(text, "not measured");
    }
    return g_string_free(text, false);
}

static void add_legend(GPtrArray *legend, const struct chart *chart)
{
    for (guint i = 0; chart->kind == CHART_LEVELS && i < chart->labels->len; i++)
        g_ptr_array_add(legend, g_strdup(chart->labels->pdata[i]));
    for (size_t i = 0; i < chart->series_count; i++) {
        if (chart->kind == CHART_HISTOGRAM || chart->kind == CHART_CUMULATIVE)
            g_ptr_array_add(legend, describe_percentiles(chart, &chart->series[i]));
        else if (chart->series_count > 1)
            g_ptr_array_add(legend, g_strdup(chart->series[i].label));
    }
}

static bool filters_differ(const struct chart *chart)
{
    g_autofree char *first = filter_describe(chart->series->runs->filter),
                    *last = filter_describe(chart->series[chart->series_count - 1].runs->filter);
    return g_strcmp0(first, last) != 0;
}

// Such as "old: 777 samples in 3 runs, Linux 6.1.176."
static void add_series(GPtrArray *caption, const struct chart *chart,
                       const struct plot_series *series)
{
    g_auto(basis_t) basis = basis_in(chart, series);
    // Rows of code that could not be decoded compare CPU time, so samples with no cost count too.
    const bool cpu_time =
        chart->comparison && profile_cpu_time(series->runs->profile, &series->total.sums);
    const uint64_t measured = cpu_time ? series->total.sums.samples : basis.measured;
    g_autofree char *count = style_count(measured), *clock = clock_rate_describe(basis.clock);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s: %s %s%s", series->label, count,
                    is_of_timed_loads(chart) ? "timed load" : "sample", measured == 1 ? "" : "s");
    if (series->count > 1)
        g_string_append_printf(text, " in %zu runs", series->count);
    if (!is_of_timed_loads(chart) && series_is_weighted(series))
        g_string_append(text, " (weighted by their periods)");
    g_string_append_printf(text, ", Linux %s", basis.releases ?: "release unknown");
    if (clock)
        g_string_append_printf(text, ", clock %s", clock);
    if (filters_differ(chart))
        g_string_append_printf(text, ", filters: %s", basis.filters ?: "none");
    g_ptr_array_add(caption, g_string_free(g_string_append_c(text, '.'), false));
}

static void add_machine(struct wording *wording, const struct chart *chart,
                        const struct view_input *run)
{
    const struct recording *recording = run->recording;
    const struct traits *traits = &run->profile->traits;
    g_autoptr(GString) threshold = summary_threshold(run->profile);
    if (recording->synthetic)
        sentences_add(wording->alerts, "SYNTHETIC DATA.");
    if (!recording->complete)
        sentences_add(wording->alerts, "INCOMPLETE RECORDING.");
    sentences_add(wording->caption, "%s; %s.", recording->machine.cpu_name ?: "Unknown CPU",
                  profile_event(run->profile)->name);
    if (profile_timed(run->profile) ? is_of_timed_loads(chart) : traits_filter_samples(traits))
        sentences_add(wording->caption, "Threshold: %s.", threshold->str);
}

static void add_comparison(GPtrArray *caption, const struct comparison *comparison)
{
    const struct judgement *total = &comparison->total.judgement;
    g_autofree char *change = change_describe(total->change);
    sentences_add(caption, "Total: %s, %s.", change, change_verdict_names[total->verdict]);
    sentences_add(caption, "Whiskers are 95%% intervals, of sampling noise and %s.",
                  design_hides_drift(&comparison->request.design)
                      ? "the drift that a machine may have"
                      : "variation between runs");
    for (guint i = 0; i < comparison->rows->len; i++) {
        const double *margins =
            ((const struct difference *)comparison->rows->pdata[i])->judgement.margins;
        if (!isfinite(margins[BEFORE] + margins[AFTER]))
            sentences_add(caption, "A dashed line means too few runs or samples for an interval.");
    }
    const struct cross_check *control = &comparison->control;
    if (control->known && control->judgement.verdict < CHANGE_INCONCLUSIVE) {
        g_autofree char *moved = change_describe(control->judgement.change);
        sentences_add(caption, "Code that is the same on both sides changed by %s.", moved);
    }
    if (comparison->recorder_samples[BEFORE] || comparison->recorder_samples[AFTER])
        sentences_add(caption, "The samples of memlens itself are left out.");
    if (comparison->cut)
        sentences_add(caption, "Only %u rows are shown.", comparison->rows->len);
    if (comparison->notes->len > 2)
        sentences_add(caption, "%s", (const char *)comparison->notes->pdata[2]);
}

static void add_caption(struct wording *wording, const struct chart *chart)
{
    g_auto(basis_t) basis = basis_in(chart, chart->series);
    const char *unit = chart_has_bars(chart) ? basis.unit : latency_unit(chart);
    if (chart->comparison) {
        add_comparison(wording->caption, chart->comparison);
        wording->data_unit = g_steal_pointer(&unit); // The axis may have a larger one.
    }
    sentences_add(wording->caption, "Metric: %s%s%s.",
                  chart_has_bars(chart) ? basis.metric : metric_names[chart->metric].key,
                  unit ? " in " : "", unit ?: "");
    if (!filters_differ(chart))
        sentences_add(wording->caption, "Filters: %s.", basis.filters ?: "none");
    for (size_t i = 0; i < chart->series_count; i++)
        add_series(wording->caption, chart, &chart->series[i]);
    g_autofree char *outside = style_count(chart->outside);
    if (chart->outside)
        sentences_add(wording->caption, "%s beyond the axis.", outside);
    for (size_t i = 0; i < chart->series_count; i++) {
        for (size_t run = 0; run < chart->series[i].count; run++)
            add_machine(wording, chart, &chart->series[i].runs[run]);
    }
}

struct wording wording_of(const struct chart *chart)
{
    struct wording wording = {
        .divisor = 1,
        .legend = g_ptr_array_new_with_free_func(g_free),
        .caption = g_ptr_array_new_with_free_func(g_free),
        .alerts = g_ptr_array_new_with_free_func(g_free),
    };
    set_labels(&wording, chart);
    add_legend(wording.legend, chart);
    add_caption(&wording, chart);
    return wording;
}

void wording_clear(struct wording *wording)
{
    g_free(wording->title);
    g_free(wording->x_label);
    g_free(wording->y_label);
    g_ptr_array_unref(wording->legend);
    g_ptr_array_unref(wording->caption);
    g_ptr_array_unref(wording->alerts);
}
