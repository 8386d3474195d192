// Writes comparisons as JSON or CSV.
#include "session/diff_input.h"
#include "views/basis.h"
#include "views/diff/output.h"
#include "views/values.h"

#include <math.h>

static json_t *json_of_sides(const double values[SIDES])
{
    return json_pack("{so so}", "before", json_finite(values[BEFORE]), "after",
                     json_finite(values[AFTER]));
}

static json_t *json_of_judgement(const struct judgement *judgement, bool trips)
{
    json_t *object = json_of_sides(judgement->values);
    json_object_update_new(
        object,
        json_pack("{so so ss sb}", "change", json_finite(judgement->change), "interval",
                  isnan(judgement->low) ? json_null()
                                        : json_pack("[oo]", json_finite(judgement->low),
                                                    json_finite(judgement->high)),
                  "verdict", change_verdict_names[judgement->verdict], "trips_gate", trips));
    return object;
}

static json_t *json_of_cross_check(const struct cross_check *check)
{
    return check->known ? json_of_judgement(&check->judgement, check->trips) : json_null();
}

// The columns that tell how certain each side's miss rate is.
static const char *const interval_columns[] = {"miss_rate_low", "miss_rate_high", "bursts"};

static double side_value(const struct comparison *comparison, const struct difference *difference,
                         enum side side, struct column column)
{
    return column_value(column, comparison->model, &difference->sides[side].tally);
}

static json_t *json_of_difference(const struct comparison *comparison,
                                  const struct difference *difference)
{
    const double samples[SIDES] = {difference->sides[BEFORE].tally.sums.samples,
                                   difference->sides[AFTER].tally.sums.samples};
    json_t *levels = json_object(), *level = json_null();
    if (difference->level != LEVEL_UNKNOWN) {
        level = json_of_sides(difference->levels[difference->level].shares);
        json_object_set_new(level, "level", json_string(level_names[difference->level]));
    }
    for (unsigned i = 0; i < LEVEL_UNKNOWN; i++) {
        const struct level_change *change = &difference->levels[i];
        if (change->shares[BEFORE] > 0 || change->shares[AFTER] > 0)
            json_object_set_new(levels, level_names[i],
                                json_pack("{so so}", "share", json_of_sides(change->shares), "cost",
                                          json_of_sides(change->costs)));
    }
    json_t *object =
        json_with_fields(json_object(), difference->match ? difference->match->fields : NULL);
    json_object_update_new(object, json_of_judgement(&difference->judgement, difference->trips));
    json_object_update_new(
        object, json_pack("{ss? so so so so so so so}", "cause", difference->cause, "count_change",
                          json_finite(difference->count_change), "latency_change",
                          json_finite(difference->latency_change), "samples",
                          json_of_sides(samples), "p50", json_of_sides(difference->p50), "p99",
                          json_of_sides(difference->p99), "level_shift", level, "levels", levels));
    if (!profile_timed(comparison->model))
        return object;
    json_object_set_new(object, "miss_rate", json_of_sides(difference->miss_rates));
    for (size_t i = 0; i < G_N_ELEMENTS(interval_columns); i++) {
        const struct column column = column_named(interval_columns[i]);
        const enum figure_kind kind = column.measure->kind;
        json_object_set_new(
            object, interval_columns[i],
            json_pack("{so so}", "before",
                      json_figure(side_value(comparison, difference, BEFORE, column), kind),
                      "after",
                      json_figure(side_value(comparison, difference, AFTER, column), kind)));
    }
    return object;
}

json_t *json_of_comparison(const struct comparison *comparison)
{
    static const char *const gates[] = {NULL, "passed", "undecided", "tripped"};
    const struct comparison_request *request = &comparison->request;
    const size_t count = comparison_run_count(comparison);
    json_t *rows = json_array(), *files[SIDES] = {json_array(), json_array()};
    for (guint i = 0; i < comparison->rows->len; i++)
        json_array_append_new(rows, json_of_difference(comparison, comparison->rows->pdata[i]));
    for (size_t run = 0; run < count; run++)
        json_array_append_new(files[comparison->runs[run].build],
                              text_to_json(comparison->runs[run].session->path));
    json_t *timed = profile_timed(comparison->model) ? json_array() : NULL;
    for (size_t run = 0; timed && run < count; run++)
        json_array_append_new(timed, json_of_timed_loads(comparison->runs[run].profile));
    json_t *notes = json_of_sentences(comparison->notes),
           *warnings = json_of_sentences(comparison->warnings);
    json_array_extend(notes, warnings);
    const struct event *event = comparison->runs[0].profile->events->pdata[0];
    g_autofree char *quantity = request->quantity.measure ? column_name(request->quantity) : NULL;
    return json_pack(
        "{si ss so sb s{so so} ss so so ss? so so sb so so so* so so sb so s{so so}}", "schema",
        JSON_SCHEMA, "backend", comparison->runs[0].session->backend->name, "pmu",
        text_to_json(event->pmu), "synthetic", diff_inputs_are_synthetic(comparison->runs, count),
        "files", "before", files[BEFORE], "after", files[AFTER], "compares",
        quantity                  ? quantity
        : comparison->of_means    ? "mean"
        : comparison->of_cpu_time ? "cpu_time"
                                  : "cost",
        "run_deviation", json_finite(comparison->deviation), "smallest_visible_change",
        json_finite(comparison->total.judgement.visible), "gate", gates[comparison->gate], "total",
        json_of_difference(comparison, &comparison->total), "rows", rows, "more_rows",
        comparison->cut, "notes", notes, "warnings", warnings, "timed_loads", timed, "cpu_time",
        json_of_cross_check(&comparison->cpu_time), "control",
        json_of_cross_check(&comparison->control), "moved", comparison->moved != NULL,
        "gate_reason", text_to_json(comparison->gate_reason), "basis", "before",
        json_of_basis(comparison->runs, request->runs[BEFORE], comparison_column(comparison)),
        "after",
        json_of_basis(comparison->runs + request->runs[BEFORE], request->runs[AFTER],
                      comparison_column(comparison)));
}

static void add_csv_row(GString *out, const struct style *style,
                        const struct comparison *comparison, const struct difference *row)
{
    const struct judgement *judgement = &row->judgement;
    const struct event *event = comparison->runs[0].profile->events->pdata[0];
    for (char **label = row->match->labels; *label; label++)
        csv_add_text(out, style, *label);
    const double figures[] = {
        judgement->values[BEFORE], judgement->values[AFTER], judgement->change,   judgement->low,
        judgement->high,           row->count_change,        row->latency_change, row->p50[BEFORE],
        row->p50[AFTER],           row->p99[BEFORE],         row->p99[AFTER]};
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
        g_string_append_printf(out, isfinite(figures[i]) ? "%.10g," : ",", figures[i]);
    csv_add_text(out, style, event->pmu ?: "");
    g_string_append_printf(
        out, "%s,%s,", change_verdict_names[judgement->verdict],
        diff_inputs_are_synthetic(comparison->runs, comparison_run_count(comparison)) ? "synthetic"
                                                                                      : "recorded");
    if (comparison->runs[0].profile->traits.infers_access)
        csv_add_text(out, style, precision_mark(row->match->precision) ?: "");
    for (enum side side = BEFORE; profile_timed(comparison->model) && side < SIDES; side++)
        csv_add_figure(out, row->miss_rates[side], FIGURE_FRACTION);
    csv_add_timing(out, &profile_of_metrics(comparison->model)->traits);
    for (size_t i = 0; profile_has_bursts(comparison->model) && i < G_N_ELEMENTS(interval_columns);
         i++) {
        const struct column column = column_named(interval_columns[i]);
        for (enum side side = BEFORE; side < SIDES; side++)
            csv_add_figure(out, side_value(comparison, row, side, column), column.measure->kind);
    }
    struct clock_rate rate = comparison->model->traits.clock;
    for (size_t run = 0; run < comparison_run_count(comparison); run++)
        rate = clock_rate_pool(rate, comparison->runs[run].profile->traits.clock);
    csv_add_unit(out, rate);
    csv_end_row(out);
}

void comparisons_write_csv(GString *out, const struct style *style, const GPtrArray *comparisons)
{
    const struct diff_input *first = ((const struct comparison *)comparisons->pdata[0])->runs;
    const struct keys *keys = &first->session->request->keys;
    for (unsigned i = 0; i < keys->count; i++)
        csv_add_text(out, style, keys->list[i]->name);
    g_string_append(out, "before,after,change,low,high,count_change,latency_change,p50_before,p50_"
                         "after,p99_before,p99_after,pmu,verdict,origin");
    g_string_append(out, first->profile->traits.infers_access ? ",attribution," : ",");
    const struct profile *model = ((const struct comparison *)comparisons->pdata[0])->model;
    g_string_append(out, profile_timed(model) ? "miss_rate_before,miss_rate_after," : "");
    csv_add_timing_names(out, model);
    for (size_t i = 0; profile_has_bursts(model) && i < G_N_ELEMENTS(interval_columns); i++)
        g_string_append_printf(out, "%s_before,%s_after,", interval_columns[i],
                               interval_columns[i]);
    csv_add_unit_names(out, &model->traits);
    csv_end_row(out);
    for (guint i = 0; i < comparisons->len; i++) {
        const struct comparison *comparison = comparisons->pdata[i];
        for (guint k = 0; k < comparison->rows->len; k++)
            add_csv_row(out, style, comparison, comparison->rows->pdata[k]);
    }
}
