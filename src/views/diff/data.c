// Writes comparisons as JSON or CSV.
#include "views/basis.h"
#include "views/diff/output.h"
#include "views/input.h"
#include "views/values.h"

#include <math.h>

#define CSV_DIGITS "%.10g"

static json_t *json_of_sides(const double values[SIDES])
{
    return json_pack("{so so}", "before", json_finite(values[BEFORE]), "after",
                     json_finite(values[AFTER]));
}

static json_t *json_of_judgement(const struct judgement *judgement, bool trips)
{
    json_t *object = json_of_sides(judgement->values);
    json_object_update_new(
        object, json_pack("{so so ss ss? sb}", "change", json_finite(judgement->change), "interval",
                          isnan(judgement->low) ? json_null()
                                                : json_pack("[oo]", json_finite(judgement->low),
                                                            json_finite(judgement->high)),
                          "verdict", change_verdict_names[judgement->verdict], "reason",
                          inconclusive_reasons[judgement->reason].key, "trips_gate", trips));
    return object;
}

static json_t *json_of_cross_check(const struct cross_check *check)
{
    return check->known ? json_of_judgement(&check->judgement, check->trips) : json_null();
}

static const char *const timed_figure_names[TIMED_FIGURES] = {"miss_rate", "miss_latency",
                                                              "page_walk"};

// The columns that tell how certain each side's miss rate is.
static const char *const interval_columns[] = {"miss_rate_low", "miss_rate_high", "bursts"};

static json_t *json_of_difference(const struct comparison *comparison,
                                  const struct difference *difference)
{
    const double samples[SIDES] = {difference->sides[BEFORE].tally.sums.samples,
                                   difference->sides[AFTER].tally.sums.samples};
    json_t *levels = json_object(), *level = json_null();
    if (difference->level != LEVEL_UNKNOWN) {
        level = json_of_sides(difference->levels[difference->level].shares);
        fields_set(level, "level", json_string(level_names[difference->level]));
    }
    for (unsigned i = 0; i < LEVEL_UNKNOWN; i++) {
        const struct level_change *change = &difference->levels[i];
        if (change->shares[BEFORE] > 0 || change->shares[AFTER] > 0)
            fields_set(levels, level_names[i],
                       json_pack("{so so}", "share", json_of_sides(change->shares), "cost",
                                 json_of_sides(change->costs)));
    }
    json_t *object = difference->match ? json_copy(difference->match->fields) : json_object();
    json_object_update_new(object, json_of_judgement(&difference->judgement, difference->trips));
    json_object_update_new(
        object, json_pack("{ss? so so so so so so so}", "cause", difference->cause, "count_change",
                          json_finite(difference->count_change), "latency_change",
                          json_finite(difference->latency_change), "samples",
                          json_of_sides(samples), "p50", json_of_sides(difference->p50), "p99",
                          json_of_sides(difference->p99), "level_shift", level, "levels", levels));
    if (comparison->of_all_time) {
        fields_set(object, "access_change", json_finite(difference->access_change));
        fields_set(object, "other_work_change", json_finite(difference->other_work_change));
    }
    if (!profile_timed(comparison->model))
        return object;
    json_t *timed = json_object();
    for (enum timed_figure figure = 0; figure < TIMED_FIGURES; figure++)
        fields_set(timed, timed_figure_names[figure],
                   json_of_cross_check(&difference->timed[figure]));
    fields_set(object, "timed", timed);
    fields_set(object, "miss_rate", json_of_sides(difference->miss_rates));
    for (size_t i = 0; i < G_N_ELEMENTS(interval_columns); i++) {
        const struct column column = column_named(interval_columns[i]);
        json_t *sides[SIDES];
        for (enum side side = BEFORE; side < SIDES; side++)
            sides[side] =
                json_figure(column_value(column, comparison->model, &difference->sides[side].tally),
                            column.measure->kind);
        fields_set(object, interval_columns[i],
                   json_pack("{so so}", "before", sides[BEFORE], "after", sides[AFTER]));
    }
    return object;
}

static json_t *json_of_runs(const struct comparison_request *request)
{
    const struct design *design = &request->design;
    return json_pack("{so so sb sb s{so so}}", "before", json_count(design->runs[BEFORE]), "after",
                     json_count(design->runs[AFTER]), "paired", design->paired, "sequential",
                     design->sequential, "names", "before", text_to_json(request->names[BEFORE]),
                     "after", text_to_json(request->names[AFTER]));
}

static json_t *json_of_comparison(const void *result)
{
    const struct comparison *comparison = result;
    static const char *const gates[] = {NULL, "passed", "undecided", "tripped"};
    const struct comparison_request *request = &comparison->request;
    const size_t count = comparison_run_count(comparison);
    json_t *rows = json_array(), *files[SIDES] = {json_array(), json_array()};
    for (guint i = 0; i < comparison->rows->len; i++)
        json_array_append_new(rows, json_of_difference(comparison, comparison->rows->pdata[i]));
    for (size_t run = 0; run < count && !request->has_temporary_files; run++)
        json_array_append_new(files[comparison->runs[run].build],
                              text_to_json(comparison->runs[run].recording->path));
    json_t *timed = profile_timed(comparison->model) ? json_array() : NULL;
    for (size_t run = 0; timed && run < count; run++)
        json_array_append_new(timed, json_of_timed_loads(comparison->runs[run].profile));
    json_t *notes = json_of_sentences(comparison->notes),
           *warnings = json_of_sentences(comparison->warnings);
    json_array_extend(notes, warnings);
    g_autofree char *quantity = request->quantity.measure ? column_name(request->quantity) : NULL;
    return json_pack(
        "{si ss so sb s{so so} ss so so ss? so so sb so so so* so so sb so s{so so} so so s{so "
        "so}}",
        "schema", JSON_SCHEMA, "backend", comparison->runs[0].backend->name, "pmu",
        text_to_json(profile_event(comparison->runs[0].profile)->pmu), "synthetic",
        view_inputs_are_synthetic(comparison->runs, count), "files", "before", files[BEFORE],
        "after", files[AFTER], "compares",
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
        json_of_basis(comparison->runs, request->design.runs[BEFORE],
                      comparison_column(comparison)),
        "after",
        json_of_basis(comparison->runs + request->design.runs[BEFORE], request->design.runs[AFTER],
                      comparison_column(comparison)),
        "elapsed", json_of_cross_check(&comparison->elapsed), "runs", json_of_runs(request),
        "recorder_samples", "before", json_count(comparison->recorder_samples[BEFORE]), "after",
        json_count(comparison->recorder_samples[AFTER]));
}

static void add_side_columns(struct table *table, const char *name, const char *format)
{
    for (const char *const *side = (const char *[]){"before", "after", NULL}; *side; side++) {
        g_autofree char *heading = g_strjoin("_", name, *side, NULL),
                        *path = g_strjoin(".", name, *side, NULL);
        table_add_column(table, heading, path, format);
    }
}

static void add_columns(struct table *table, const struct comparison *comparison)
{
    static const char *const figures[][2] = {{"before"},
                                             {"after"},
                                             {"change"},
                                             {"low", "interval.0"},
                                             {"high", "interval.1"},
                                             {"count_change"},
                                             {"latency_change"}};
    const struct keys *keys = comparison->runs->keys;
    const struct profile *model = comparison->model;
    for (unsigned i = 0; i < keys->count; i++) {
        g_autofree char *path = g_strdup_printf("labels.%u", i);
        table_add_column(table, keys->list[i]->name, path, NULL);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
        table_add_column(table, figures[i][0], figures[i][1] ?: figures[i][0], CSV_DIGITS);
    add_side_columns(table, "p50", CSV_DIGITS);
    add_side_columns(table, "p99", CSV_DIGITS);
    table_add_fields(table, "pmu,verdict,origin");
    table_add_fields(table, model->traits.infers_access ? "attribution" : "");
    if (profile_timed(model))
        add_side_columns(table, "miss_rate", csv_format(FIGURE_FRACTION));
    table_add_fields(table, csv_timing_names(model));
    for (size_t i = 0; profile_has_bursts(model) && i < G_N_ELEMENTS(interval_columns); i++)
        add_side_columns(table, interval_columns[i], csv_format(FIGURE_FRACTION));
    table_add_fields(table, csv_unit_names(&model->traits));
}

static void write_csv(GString *out, const struct style *style, const GPtrArray *comparisons)
{
    g_autoptr(table_t) table = table_create(out, style);
    add_columns(table, comparisons->pdata[0]);
    table_write_header(table);
    for (guint i = 0; i < comparisons->len; i++) {
        const struct comparison *comparison = comparisons->pdata[i];
        json_auto_t *shared = csv_shared_fields(comparison->runs, comparison_run_count(comparison),
                                                comparison->model);
        for (guint k = 0; k < comparison->rows->len; k++) {
            const struct difference *row = comparison->rows->pdata[k];
            // CSV names a row by its labels, where JSON has the fields of its keys.
            json_t *fields = json_of_difference(comparison, row), *labels = json_array();
            for (char **label = row->match->labels; *label; label++)
                json_array_append_new(labels, text_to_json(*label));
            fields_set(fields, "labels", labels);
            table_take_row(table, fields, shared);
        }
    }
}

void comparisons_write_data(struct printout *output, const GPtrArray *comparisons)
{
    if (output->format == FORMAT_CSV)
        write_csv(output->text, &output->style, comparisons);
    else
        json_take_pmus(output->text, comparisons, json_of_comparison);
}
