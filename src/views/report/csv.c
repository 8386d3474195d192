#include "views/report/output.h"
#include "views/values.h"

// The fields of all keys, each once.
static GPtrArray *field_names(const struct keys *keys)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    for (unsigned i = 0; i < keys->count; i++) {
        const struct key *key = keys->list[i];
        sentences_add(names, "%s", key->field_names[0] ?: key->name);
        for (size_t k = 1; k < KEY_FIELDS_MAX && key->field_names[k]; k++)
            sentences_add(names, "%s", key->field_names[k]);
    }
    return names;
}

// Where a column stands in a line. Each was added at the end, so that no other has ever moved.
enum column_place {
    BEFORE_ORIGIN, // These are there for every recording, and the others only if it can have them.
    AFTER_ORIGIN,
    AFTER_TIMING,
};

static enum column_place place_of(struct column column)
{
    const struct measure *measure = column.measure;
    if (measure->needs == HAS_BURST)
        return AFTER_TIMING;
    return (measure->of_metric ? metric_names[column.metric].optional : measure->optional)
               ? AFTER_ORIGIN
               : BEFORE_ORIGIN;
}

// Of struct column.
static GArray *csv_columns(const GPtrArray *reports, enum column_place place)
{
    GArray *columns = columns_all();
    for (guint i = columns->len; i-- > 0;) {
        const struct column column = g_array_index(columns, struct column, i);
        bool wanted = place == BEFORE_ORIGIN;
        for (guint k = 0; k < reports->len; k++)
            wanted |= column_possible(column, ((const struct report *)reports->pdata[k])->profile);
        if (!wanted || place_of(column) != place)
            g_array_remove_index(columns, i);
    }
    return columns;
}

static void add_figures(GString *out, const struct ranking *ranking, const struct row *row,
                        const GArray *columns)
{
    for (guint i = 0; i < columns->len; i++) {
        const struct column column = g_array_index(columns, struct column, i);
        csv_add_figure(out, ranking_value(ranking, row, column), column.measure->kind);
    }
}

static void add_names(GString *out, const GArray *columns)
{
    for (guint i = 0; i < columns->len; i++) {
        g_autofree char *name = column_name(g_array_index(columns, struct column, i));
        g_string_append_printf(out, "%s,", name);
    }
}

void reports_write_csv(GString *out, const struct style *style, const GPtrArray *reports)
{
    const struct report *first = reports->pdata[0];
    g_autoptr(GPtrArray) names = field_names(&first->rows->request.keys);
    g_autoptr(GArray) columns = csv_columns(reports, BEFORE_ORIGIN),
                      optional = csv_columns(reports, AFTER_ORIGIN),
                      of_bursts = csv_columns(reports, AFTER_TIMING);
    for (guint i = 0; i < names->len; i++)
        csv_add_text(out, style, names->pdata[i]);
    add_names(out, columns);
    add_names(g_string_append(out, "pmu,backend,origin,"), optional);
    const bool marks = first->profile->traits.infers_access;
    g_string_append(out, marks ? "attribution," : "");
    csv_add_timing_names(out, first->profile);
    add_names(out, of_bursts);
    csv_add_unit_names(out, &first->profile->traits);
    csv_end_row(out);
    for (guint i = 0; i < reports->len; i++) {
        const struct report *report = reports->pdata[i];
        const struct event *event = report->profile->events->pdata[0];
        for (guint r = 0; r < report->rows->rows->len; r++) {
            const struct row *row = report->rows->rows->pdata[r];
            g_autoptr(GArray) fields = fields_create();
            g_strfreev(ranking_describe(report->rows, row, fields));
            for (guint k = 0; k < names->len; k++)
                csv_add_field(out, style, fields_find(fields, names->pdata[k]));
            add_figures(out, report->rows, row, columns);
            csv_add_text(out, style, event->pmu ?: "");
            g_string_append_printf(out, "%s,%s,", report->session->backend->name,
                                   report->session->recording->synthetic ? "synthetic"
                                                                         : "recorded");
            add_figures(out, report->rows, row, optional);
            if (marks)
                csv_add_field(out, style, fields_find(fields, "attribution") ?: &(struct field){0});
            csv_add_timing(out, &profile_of_metrics(first->profile)->traits);
            add_figures(out, report->rows, row, of_bursts);
            csv_add_unit(out, report->profile->traits.clock);
            csv_end_row(out);
        }
    }
}
