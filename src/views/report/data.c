// Writes reports as JSON or CSV.
#include "views/basis.h"
#include "views/calls/output.h"
#include "views/report/answer.h"
#include "views/report/output.h"
#include "views/values.h"

#include <math.h>

static json_t *json_of_row(const struct ranking *ranking, guint index)
{
    const struct row *row = ranking->rows->pdata[index];
    json_t *fields = json_object();
    g_strfreev(ranking_describe(ranking, row, fields));
    return json_with_figures(fields, ranking->profile, &row->tally);
}

static json_t *json_of_rows(const struct ranking *ranking)
{
    json_t *rows = json_array();
    for (guint i = 0; i < ranking->rows->len; i++)
        json_array_append_new(rows, json_of_row(ranking, i));
    return rows;
}

// These rows leave out the stores that hit, so they have no rates.
static json_t *json_of_store_misses(const struct report *report)
{
    json_t *rows = json_of_rows(report->store_misses);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        fields_set(json_array_get(rows, i), "miss_rate", json_null());
        fields_set(json_array_get(rows, i), "tlb_miss_rate", json_null());
    }
    return rows;
}

static json_t *json_of_levels(const struct report *report)
{
    json_t *levels = json_array();
    for (unsigned level = 0; level < LEVEL_COUNT; level++) {
        if (traits_know_levels(&report->profile->traits) &&
            report->profile->levels[level].sums.samples)
            json_array_append_new(
                levels, json_with_figures(json_pack("{ss}", "level", level_names[level]),
                                          report->profile, &report->profile->levels[level]));
    }
    return levels;
}

static json_t *json_of_events(const struct profile *profile)
{
    json_t *events = json_array();
    for (guint i = 0; i < profile->events->len; i++) {
        const struct event *event = profile->events->pdata[i];
        json_t *rate = json_count(event->attr.sample_period);
        json_array_append_new(events,
                              json_pack("{so so so so ss}", "name", text_to_json(event->name),
                                        "pmu", text_to_json(event->pmu), "period",
                                        event->attr.freq ? json_null() : rate, "frequency",
                                        event->attr.freq ? rate : json_null(), "period_unit",
                                        profile->units->pdata[i]));
    }
    return events;
}

static json_t *json_of_recording(const struct report *report)
{
    const struct recording *recording = report->input.recording;
    const struct traits *traits = &report->profile->traits;
    const uint64_t *outcomes = report->outcomes;
    json_t *left_out = json_pack(
        "{so so so so so}", "not_memory", json_count(outcomes[OUTCOME_NOT_MEMORY]), "prefetch",
        json_count(outcomes[OUTCOME_PREFETCH]), "invalid", json_count(outcomes[OUTCOME_INVALID]),
        "other_event", json_count(outcomes[OUTCOME_OTHER_EVENT]), "filtered",
        json_count(outcomes[OUTCOME_FILTERED]));
    const double seconds = (double)(recording->last_time - recording->first_time) / 1e9;
    json_t *object = json_object();
    fields_set(object, "backend", json_string(report->input.backend->name));
    fields_set(object, "synthetic", json_boolean(recording->synthetic));
    fields_set(object, "samples",
               json_count(recording->samples - profile_loads_read(report->profile)));
    fields_set(object, "used", json_count(outcomes[OUTCOME_USED]));
    fields_set(object, "left_out", left_out);
    fields_set(object, "lost", json_count(recording->lost));
    fields_set(object, "throttled", json_count(recording->throttles));
    fields_set(object, "complete", json_boolean(recording->complete));
    fields_set(object, "duration", recording->last_time ? json_real(seconds) : json_null());
    fields_set(object, "command", text_to_json(recording->command));
    fields_set(object, "machine", json_of_machine(&recording->machine));
    fields_set(object, "events", json_of_events(report->profile));
    fields_set(object, "threshold",
               traits->threshold ? json_count(traits->threshold) : json_null());
    fields_set(object, "l3_miss_only", json_boolean(traits->l3_miss_only));
    fields_set(object, "streaming_stores_only", json_boolean(traits->streaming_stores_only));
    fields_set(object, "cost_unit", json_string(traits_cost_unit(traits)));
    if (profile_timed(report->profile))
        fields_set(object, "timed_loads", json_of_timed_loads(report->profile));
    return object;
}

static json_t *json_of_findings(const GArray *findings)
{
    json_t *array = json_array();
    for (guint i = 0; i < findings->len; i++) {
        const struct finding *each = &g_array_index(findings, struct finding, i);
        json_array_append_new(array, json_pack("{ss so so sf ss so so so}", "kind", each->kind,
                                               "title", text_to_json(each->title), "gain",
                                               json_figure(each->gain, FIGURE_FRACTION), "share",
                                               each->share, "share_of", each->share_of, "evidence",
                                               text_to_json(each->evidence), "advice",
                                               text_to_json(each->advice), "command",
                                               text_to_json(each->command)));
    }
    return array;
}

static json_t *json_of_untyped(struct untyped_share untyped)
{
    if (isnan(untyped.share))
        return json_null();
    return json_pack("{sf ss ss? sf}", "share", untyped.share, "share_of",
                     untyped.of_rows ? "rows" : "cost", "reason",
                     untyped.reason ? untyped_names[untyped.reason].word : NULL, "reason_share",
                     untyped.reason_share);
}

static json_t *json_of_report(const void *result)
{
    const struct report *report = result;
    const struct profile *profile = report->profile;
    json_t *notes = json_of_sentences(report->notes);
    json_auto_t *explanations = json_of_sentences(report->explanations);
    json_t *warnings = json_of_sentences(report->warnings);
    json_array_extend(notes, explanations);
    json_array_extend(notes, warnings);
    json_t *averages = json_object();
    for (enum average average = AVERAGE_NONE + 1; average < AVERAGE_COUNT; average++)
        fields_set(averages, average_names[average],
                   json_figure(report->averages[average], FIGURE_MEAN));
    return json_pack(
        "{si so so so so sb so so so so so* so so so so so so}", "schema", JSON_SCHEMA, "recording",
        json_of_recording(report), "metrics", json_of_metrics(&profile->total, profile, true),
        "total", json_with_figures(json_object(), profile, &profile->total), "rows",
        json_of_rows(report->rows), "more_rows", report->rows->cut, "levels",
        json_of_levels(report), "store_misses", json_of_store_misses(report), "whole_run_averages",
        averages, "findings", json_of_findings(report->findings), "call_graph",
        report->calls ? calls_json(report->calls) : NULL, "notes", notes, "warnings", warnings,
        "undecoded", json_of_rows(report->undecoded), "untyped", json_of_untyped(report->untyped),
        "basis", json_of_basis(&report->input, 1, report->rows->request.sort), "time",
        json_of_answer(&report->split));
}

// Where a column stands in a line. Each was added at the end, so that no other has ever moved.
enum column_place {
    BEFORE_ORIGIN, // These are there for every recording, and the others only if it can have them.
    AFTER_ORIGIN,
    AFTER_TIMING,
    AFTER_UNIT,
};

static enum column_place place_of(struct column column)
{
    const struct measure *measure = column.measure;
    if (measure->needs == HAS_GAIN)
        return AFTER_UNIT;
    if (measure->needs == HAS_BURST)
        return AFTER_TIMING;
    return (measure->of_metric ? metric_names[column.metric].optional : measure->optional)
               ? AFTER_ORIGIN
               : BEFORE_ORIGIN;
}

static void add_figure_columns(struct table *table, const GPtrArray *reports,
                               enum column_place place)
{
    g_autoptr(GArray) columns = columns_all();
    for (guint i = 0; i < columns->len; i++) {
        const struct column column = g_array_index(columns, struct column, i);
        bool wanted = place == BEFORE_ORIGIN;
        for (guint k = 0; k < reports->len; k++)
            wanted |= column_possible(column, ((const struct report *)reports->pdata[k])->profile);
        g_autofree char *name = column_name(column),
                        *in_metrics = g_strjoin(".", "metrics", metric_names[column.metric].key,
                                                column.measure->name, NULL);
        if (wanted && place_of(column) == place)
            table_add_column(table, name, column.measure->of_metric ? in_metrics : name,
                             csv_format(column.measure->kind));
    }
}

// The fields of all keys, each once.
static void add_key_columns(struct table *table, const struct keys *keys)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (unsigned i = 0; i < keys->count; i++) {
        const struct key *key = keys->list[i];
        sentences_add(names, "%s", key->field_names[0] ?: key->name);
        for (size_t k = 1; k < KEY_FIELDS_MAX && key->field_names[k]; k++)
            sentences_add(names, "%s", key->field_names[k]);
    }
    for (guint i = 0; i < names->len; i++)
        table_add_fields(table, names->pdata[i]);
}

static void write_csv(GString *out, const struct style *style, const GPtrArray *reports)
{
    const struct report *first = reports->pdata[0];
    g_autoptr(table_t) table = table_create(out, style);
    add_key_columns(table, &first->rows->request.keys);
    add_figure_columns(table, reports, BEFORE_ORIGIN);
    table_add_fields(table, "pmu,backend,origin");
    add_figure_columns(table, reports, AFTER_ORIGIN);
    table_add_fields(table, first->profile->traits.infers_access ? "attribution" : "");
    table_add_fields(table, csv_timing_names(first->profile));
    add_figure_columns(table, reports, AFTER_TIMING);
    table_add_fields(table, csv_unit_names(&first->profile->traits));
    add_figure_columns(table, reports, AFTER_UNIT);
    table_write_header(table);
    for (guint i = 0; i < reports->len; i++) {
        const struct report *report = reports->pdata[i];
        json_auto_t *shared = csv_shared_fields(&report->input, 1, report->profile);
        for (guint k = 0; k < report->rows->rows->len; k++)
            table_take_row(table, json_of_row(report->rows, k), shared);
    }
}

void reports_write_data(struct printout *output, const GPtrArray *reports)
{
    if (output->format == FORMAT_CSV)
        write_csv(output->text, &output->style, reports);
    else
        json_take_pmus(output->text, reports, json_of_report);
}
