#include "views/basis.h"
#include "views/calls/output.h"
#include "views/report/output.h"
#include "views/values.h"

#include <math.h>

static json_t *json_of_rows(const struct ranking *ranking)
{
    json_t *rows = json_array();
    for (guint i = 0; i < ranking->rows->len; i++) {
        const struct row *row = ranking->rows->pdata[i];
        json_t *object = json_object();
        g_autoptr(GArray) fields = fields_create();
        g_strfreev(ranking_describe(ranking, row, fields));
        json_with_fields(object, fields);
        json_array_append_new(rows, json_with_figures(object, ranking->profile, &row->tally));
    }
    return rows;
}

// These rows leave out the stores that hit, so they have no rates.
static json_t *json_of_store_misses(const struct report *report)
{
    json_t *rows = json_of_rows(report->store_misses);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_object_set_new(json_array_get(rows, i), "miss_rate", json_null());
        json_object_set_new(json_array_get(rows, i), "tlb_miss_rate", json_null());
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
    const struct recording *recording = report->session->recording;
    const struct traits *traits = &report->profile->traits;
    const uint64_t *outcomes = report->outcomes;
    json_t *left_out = json_pack(
        "{so so so so so}", "not_memory", json_count(outcomes[OUTCOME_NOT_MEMORY]), "prefetch",
        json_count(outcomes[OUTCOME_PREFETCH]), "invalid", json_count(outcomes[OUTCOME_INVALID]),
        "other_event", json_count(outcomes[OUTCOME_OTHER_EVENT]), "filtered",
        json_count(outcomes[OUTCOME_FILTERED]));
    const double seconds = (double)(recording->last_time - recording->first_time) / 1e9;
    json_t *object = json_object();
    json_object_set_new(object, "backend", json_string(report->session->backend->name));
    json_object_set_new(object, "synthetic", json_boolean(recording->synthetic));
    json_object_set_new(object, "samples",
                        json_count(recording->samples - profile_loads_read(report->profile)));
    json_object_set_new(object, "used", json_count(outcomes[OUTCOME_USED]));
    json_object_set_new(object, "left_out", left_out);
    json_object_set_new(object, "lost", json_count(recording->lost));
    json_object_set_new(object, "throttled", json_count(recording->throttles));
    json_object_set_new(object, "complete", json_boolean(recording->complete));
    json_object_set_new(object, "duration",
                        recording->last_time ? json_real(seconds) : json_null());
    json_object_set_new(object, "command", text_to_json(recording->command));
    json_object_set_new(object, "machine", json_of_machine(&recording->machine));
    json_object_set_new(object, "events", json_of_events(report->profile));
    json_object_set_new(object, "threshold",
                        traits->threshold ? json_count(traits->threshold) : json_null());
    json_object_set_new(object, "l3_miss_only", json_boolean(traits->l3_miss_only));
    json_object_set_new(object, "streaming_stores_only",
                        json_boolean(traits->streaming_stores_only));
    json_object_set_new(object, "cost_unit", json_string(traits_cost_unit(traits)));
    if (profile_timed(report->profile))
        json_object_set_new(object, "timed_loads", json_of_timed_loads(report->profile));
    return object;
}

static json_t *json_of_findings(const GArray *findings)
{
    json_t *array = json_array();
    for (guint i = 0; i < findings->len; i++) {
        const struct finding *each = &g_array_index(findings, struct finding, i);
        json_array_append_new(array,
                              json_pack("{ss so sf ss so ss}", "kind", each->kind, "title",
                                        text_to_json(each->title), "share", each->share, "share_of",
                                        each->share_of, "evidence", text_to_json(each->evidence),
                                        "advice", each->advice));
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

json_t *json_of_report(const struct report *report)
{
    const struct profile *profile = report->profile;
    json_t *notes = json_of_sentences(report->notes);
    json_t *warnings = json_of_sentences(report->warnings);
    json_array_extend(notes, warnings);
    json_t *averages = json_object();
    for (enum average average = AVERAGE_NONE + 1; average < AVERAGE_COUNT; average++)
        json_object_set_new(averages, average_names[average],
                            json_figure(report->averages[average], FIGURE_MEAN));
    return json_pack("{si so so so so sb so so so so so* so so so so so}", "schema", JSON_SCHEMA,
                     "recording", json_of_recording(report), "metrics",
                     json_of_metrics(&profile->total, profile, true), "total",
                     json_with_figures(json_object(), profile, &profile->total), "rows",
                     json_of_rows(report->rows), "more_rows", report->rows->cut, "levels",
                     json_of_levels(report), "store_misses", json_of_store_misses(report),
                     "whole_run_averages", averages, "findings", json_of_findings(report->findings),
                     "call_graph", report->calls ? calls_json(report->calls) : NULL, "notes", notes,
                     "warnings", warnings, "undecoded", json_of_rows(report->undecoded), "untyped",
                     json_of_untyped(report->untyped), "basis",
                     json_of_basis(&(struct diff_input){report->session, profile}, 1,
                                   report->rows->request.sort));
}
