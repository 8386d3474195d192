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

static json_t *json_of_inlined(const struct location *location)
{
    json_t *array = json_array();
    for (uint32_t i = 1; location && i < location->depth; i++) {
        const struct frame *frame = &location->frames[i], *caller = frame - 1;
        json_array_append_new(
            array,
            json_pack("{so so sI so sI}", "function", text_to_json(frame->function), "file",
                      text_to_json(frame->file), "line", (json_int_t)frame->line, "call_file",
                      text_to_json(caller->file), "call_line", (json_int_t)caller->line));
    }
    return array;
}

json_t *json_with_fields(json_t *object, const GArray *fields)
{
    for (guint i = 0; fields && i < fields->len; i++) {
        const struct field *field = &g_array_index(fields, struct field, i);
        json_object_set_new(object, field->name,
                            field->type == FIELD_TEXT      ? json_string_nocheck(field->text)
                            : field->type == FIELD_INTEGER ? json_integer(field->integer)
                            : field->type == FIELD_REAL    ? json_real(field->real)
                            : field->type == FIELD_BOOLEAN ? json_boolean(field->boolean)
                            : field->type == FIELD_INLINED ? json_of_inlined(field->inlined)
                                                           : json_null());
    }
    return object;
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

json_t *json_of_metrics(const struct tally *tally, const struct profile *profile, bool buckets)
{
    json_t *metrics = json_object();
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        const struct distribution *values = profile_metric(profile, tally, metric);
        const struct metric_names *names = metric_names_for(metric, profile);
        json_t *object = json_null();
        if (values->count)
            object = json_pack(
                "{ss so so sf so so so so so* so*}", "unit", names->unit, "count",
                json_count(values->count), "sum", json_count(values->sum), "mean",
                distribution_mean(values), "p50", json_count(distribution_percentile(values, 50)),
                "p90", json_count(distribution_percentile(values, 90)), "p99",
                json_count(distribution_percentile(values, 99)), "max", json_count(values->max),
                "buckets", buckets ? json_of_buckets(values) : NULL, "estimate",
                names->estimate ? json_true() : NULL);
        json_object_set_new(metrics, metric_names[metric].key, object);
    }
    return metrics;
}

json_t *json_with_figures(json_t *object, const struct profile *profile, const struct tally *tally)
{
    g_autoptr(GArray) columns = columns_all();
    for (guint i = 0; i < columns->len; i++) {
        const struct column column = g_array_index(columns, struct column, i);
        if (!column.measure->of_metric)
            json_object_set_new(
                object, column.measure->name,
                json_figure(column_value(column, profile, tally), column.measure->kind));
    }
    json_object_set_new(object, "metrics", json_of_metrics(tally, profile, false));
    return object;
}

void json_take_view(GString *out, json_t *document, const struct session *session,
                    const GPtrArray *warnings)
{
    json_t *whole = json_pack("{si ss sb so so*}", "schema", JSON_SCHEMA, "backend",
                              session->backend->name, "synthetic", session->recording->synthetic,
                              "warnings", json_of_sentences(warnings), "timed_loads",
                              json_of_timed_loads(session->profiles->pdata[0]));
    json_object_update_new(whole, document);
    json_object_set_new(whole, "basis",
                        json_of_basis(&(struct diff_input){session, session->profiles->pdata[0]}, 1,
                                      (struct column){0}));
    json_take_document(out, whole);
}

void json_take_pmus(GString *out, json_t *documents)
{
    json_t *first = json_incref(json_array_get(documents, 0));
    json_array_remove(documents, 0);
    json_object_set_new(first, "other_pmus", documents);
    json_take_document(out, first);
}

void csv_add_field(GString *out, const struct style *style, const struct field *field)
{
    g_autoptr(GString) text = g_string_new(field->type == FIELD_TEXT ? field->text : NULL);
    const struct location *inlined = field->type == FIELD_INLINED ? field->inlined : NULL;
    for (uint32_t i = 1; inlined && i < inlined->depth; i++)
        g_string_append_printf(text, "%s%s", i > 1 ? " > " : "",
                               inlined->frames[i].function ?: "?");
    if (field->type == FIELD_REAL)
        g_string_append_printf(out, "%.6f,", field->real);
    else if (field->type == FIELD_INTEGER)
        g_string_append_printf(out, "%" G_GINT64_FORMAT ",", field->integer);
    else if (field->type == FIELD_BOOLEAN)
        g_string_append(out, field->boolean ? "true," : "false,");
    else
        csv_add_text(out, style, text->str);
}

void csv_add_figure(GString *out, double value, enum figure_kind kind)
{
    const int decimals = kind == FIGURE_FRACTION ? 6 : kind == FIGURE_MEAN ? 2 : 0;
    if (isfinite(value))
        g_string_append_printf(out, "%.*f", decimals, value);
    g_string_append_c(out, ',');
}

void csv_add_timing_names(GString *out, const struct profile *profile)
{
    if (profile_timed(profile))
        g_string_append(out, "load_timing,miss_threshold_ns,");
}

void csv_add_timing(GString *out, const struct traits *traits)
{
    if (traits->kind == PROFILE_TIMED)
        g_string_append_printf(out, "alone,%u,", traits->miss_threshold);
}

void csv_add_unit_names(GString *out, const struct traits *traits)
{
    if (traits_are_converted(traits))
        g_string_append(out, "unit,clock_ghz,clock_source,");
}

void csv_add_unit(GString *out, struct clock_rate rate)
{
    if (!(rate.lowest > 0))
        return;
    g_string_append_printf(out, "ns,%.4g", rate.lowest);
    if (rate.highest > rate.lowest)
        g_string_append_printf(out, " to %.4g", rate.highest);
    g_string_append_printf(out, ",%s,", clock_rate_source(rate));
}
