#include "views/values.h"

#include "views/basis.h"

#include <math.h>

json_t *json_figure(double value, enum figure_kind kind)
{
    if (!isfinite(value))
        return json_null();
    return kind == FIGURE_FRACTION || kind == FIGURE_MEAN
               ? json_real(value)
               : json_count((uint64_t)CLAMP(round(value), 0, 0x1p63));
}

static json_t *json_of_buckets(const struct distribution *values)
{
    json_t *buckets = json_array();
    double counts[BUCKET_COUNT], seen = 0;
    const unsigned used = distribution_buckets(values, values, counts);
    for (unsigned i = 0; i < used; i++) {
        // Rounding the running sum keeps the counts whole, and their sum right.
        const json_int_t count = llround(seen + counts[i]) - llround(seen);
        seen += counts[i];
        if (counts[i] > 0)
            json_array_append_new(buckets,
                                  json_pack("{sI sI sI}", "low", (json_int_t)bucket_low(i), "high",
                                            (json_int_t)bucket_high(i), "count", count));
    }
    return buckets;
}

json_t *json_of_timed_loads(const struct profile *profile)
{
    const struct profile *timed = profile_timed(profile);
    if (!timed)
        return NULL;
    return json_pack("{so ss so}", "count", json_count(timed->total.sums.samples), "load_timing",
                     "alone", "miss_threshold_ns", json_count(timed->traits.miss_threshold));
}

static json_t *json_with_measures(json_t *object, const struct profile *profile,
                                  const struct tally *tally, bool of_metric, enum metric metric)
{
    for (const struct measure *measure = measures; measure->name; measure++) {
        if (measure->of_metric == of_metric)
            fields_set(object, measure->name,
                       json_figure(column_value((struct column){measure, metric}, profile, tally),
                                   measure->kind));
    }
    return object;
}

json_t *json_of_metrics(const struct tally *tally, const struct profile *profile, bool buckets)
{
    json_t *metrics = json_object();
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        const struct distribution *values = profile_metric(profile, tally, metric);
        const struct metric_names *names = metric_names_for(metric, profile);
        json_t *object = values->count ? json_pack("{ss}", "unit", names->unit) : NULL;
        if (object)
            json_with_measures(object, profile, tally, true, metric);
        if (object && buckets)
            fields_set(object, "buckets", json_of_buckets(values));
        if (names->estimate)
            fields_set(object, "estimate", json_true());
        fields_set(metrics, metric_names[metric].key, object ?: json_null());
    }
    return metrics;
}

json_t *json_with_figures(json_t *object, const struct profile *profile, const struct tally *tally)
{
    json_with_measures(object, profile, tally, false, 0);
    fields_set(object, "metrics", json_of_metrics(tally, profile, false));
    return object;
}

void json_take_view(GString *out, json_t *document, const struct view_input *input,
                    const GPtrArray *warnings)
{
    json_t *whole =
        json_pack("{si ss sb so so*}", "schema", JSON_SCHEMA, "backend", input->backend->name,
                  "synthetic", input->recording->synthetic, "warnings", json_of_sentences(warnings),
                  "timed_loads", json_of_timed_loads(input->profile));
    json_object_update_new(whole, document);
    fields_set(whole, "basis", json_of_basis(input, 1, (struct column){0}));
    json_take_document(out, whole);
}

void json_take_pmus(GString *out, const GPtrArray *results, json_t *(*json_of)(const void *result))
{
    json_t *document = json_of(results->pdata[0]), *others = json_array();
    for (guint i = 1; i < results->len; i++)
        json_array_append_new(others, json_of(results->pdata[i]));
    fields_set(document, "other_pmus", others);
    json_take_document(out, document);
}

const char *csv_format(enum figure_kind kind)
{
    return kind == FIGURE_FRACTION ? "%.6f" : "%.2f";
}

char *csv_clock(struct clock_rate rate)
{
    return rate.highest > rate.lowest ? g_strdup_printf("%.4g to %.4g", rate.lowest, rate.highest)
                                      : g_strdup_printf("%.4g", rate.lowest);
}

json_t *csv_shared_fields(const struct view_input *runs, size_t count, const struct profile *model)
{
    json_t *fields = json_of_timed_loads(model) ?: json_object();
    fields_set_text(fields, "pmu", profile_event(runs->profile)->pmu);
    fields_set_text(fields, "backend", runs->backend->name);
    fields_set_text(fields, "origin",
                    view_inputs_are_synthetic(runs, count) ? "synthetic" : "recorded");
    g_auto(basis_t) basis = basis_of(runs, count, (struct column){0});
    g_autofree char *ghz = csv_clock(basis.clock);
    json_object_update_new(fields, json_pack("{ss ss ss}", "unit", "ns", "clock_ghz", ghz,
                                             "clock_source", clock_rate_source(basis.clock)));
    return fields;
}

const char *csv_timing_names(const struct profile *profile)
{
    return profile_timed(profile) ? "load_timing,miss_threshold_ns" : "";
}

const char *csv_unit_names(const struct traits *traits)
{
    return traits_are_converted(traits) ? "unit,clock_ghz,clock_source" : "";
}
