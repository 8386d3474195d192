#include "views/basis.h"

#include "base/text.h"

static const char *unit_of(struct column column, const struct profile *profile)
{
    const struct measure *measure = column.measure;
    if (measure->of_metric && !g_str_equal(measure->name, "count"))
        return metric_names_for(column.metric, profile)->unit;
    if (column_equal(column, column_named("page_walk")))
        return "ns";
    if (measure->kind != FIGURE_COST)
        return NULL;
    return traits_cost_unit(&profile->traits);
}

static uint64_t count_measured(struct column column, const struct profile *profile)
{
    const struct tally *total = &column_profile(column, profile)->total;
    if (!column_possible(column, profile))
        return 0;
    if (column.measure->of_metric)
        return total->metrics[column.metric].count;
    switch (column.measure->needs) {
    case HAS_COST:
    case HAS_EXPOSED:
        return total->sums.costly;
    case HAS_CPU_TIME:
        return total->sums.samples - total->sums.costly;
    case HAS_L1_MISS:
        return total->counts[COUNT_L1_KNOWN];
    case HAS_TLB_MISS:
        return total->counts[COUNT_TLB_KNOWN];
    default:
        return total->sums.samples;
    }
}

char *basis_releases(const struct view_input *runs, size_t count)
{
    g_autoptr(GPtrArray) releases = g_ptr_array_new_with_free_func(g_free);
    for (size_t run = 0; run < count; run++) {
        const GArray *inputs = runs[run].files;
        for (guint i = 0; i < inputs->len; i++) {
            const char *release =
                g_array_index(inputs, struct session_input, i).recording->machine.release;
            if (release)
                sentences_add(releases, "%s", release);
        }
    }
    g_ptr_array_add(releases, NULL);
    return releases->len > 1 ? g_strjoinv(" and ", (char **)releases->pdata) : NULL;
}

struct basis basis_of(const struct view_input *runs, size_t count, struct column metric)
{
    if (!metric.measure || column_equal(metric, column_named("share")))
        metric = column_named(runs->profile->total.sums.cost ? "cost" : "samples");
    struct basis basis = {
        .filters = filter_describe(runs->filter),
        .metric = column_name(metric),
        .releases = basis_releases(runs, count),
        .unit = unit_of(metric, runs->profile),
        .of_timed_loads = column_is_of_timed_loads(metric, runs->profile),
        .clock = runs->profile->traits.clock,
    };
    for (const struct view_input *run = runs; run < runs + count; run++) {
        basis.used += run->profile->outcomes[OUTCOME_USED];
        basis.measured += count_measured(metric, run->profile);
        basis.clock = clock_rate_pool(basis.clock, run->profile->traits.clock);
    }
    return basis;
}

void basis_clear(struct basis *basis)
{
    g_free(basis->filters);
    g_free(basis->metric);
    g_free(basis->releases);
}

// Says once what holds for both sides.
static GString *describe_sides(const char *before, const char *after)
{
    GString *text = g_string_new(before);
    if (after && g_strcmp0(before, after) != 0)
        g_string_printf(text, "before: %s; after: %s", before ?: "none", after);
    return text;
}

static GString *describe_filters(const struct basis *basis, const struct basis *after)
{
    return describe_sides(basis->filters ?: "none", after ? after->filters ?: "none" : NULL);
}

static GString *describe_metric(const struct basis *basis, const struct basis *after)
{
    GString *text = g_string_new(basis->metric);
    if (basis->unit)
        g_string_append_printf(text, " in %s", basis->unit);
    g_autofree char *count = style_count(basis->measured);
    g_string_append_printf(text, ", from %s %s%s", count,
                           basis->of_timed_loads ? "timed load" : "sample",
                           basis->measured == 1 ? "" : "s");
    if (after) {
        g_autofree char *later = style_count(after->measured);
        g_string_append_printf(text, " before and %s after", later);
    }
    return text;
}

static GString *describe_clock(const struct basis *basis, const struct basis *after)
{
    g_autofree char *first = clock_rate_describe(basis->clock),
                    *second = after ? clock_rate_describe(after->clock) : NULL;
    return describe_sides(first, second);
}

void basis_add_facts(struct document *document, const struct basis *basis,
                     const struct basis *after)
{
    (basis->filters ? document_add_fact : document_add_routine_fact)(
        document, "Filters", describe_filters(basis, after));
    document_add_routine_fact(document, "Metric", describe_metric(basis, after));
    GString *clock = describe_clock(basis, after);
    document_add_fact(document, "Clock",
                      g_string_append(clock, clock->len ? "; latencies are in ns" : ""));
}

char *basis_caption(const struct basis *basis, const struct basis *after)
{
    GString *text = describe_metric(basis, after);
    g_autoptr(GString) filters = describe_filters(basis, after);
    g_autoptr(GString) clock = describe_clock(basis, after);
    if (clock->len)
        g_string_append_printf(text, "; clock %s", clock->str);
    g_string_append_printf(text, "; Linux %s", basis->releases ?: "release unknown");
    if (after && g_strcmp0(basis->releases, after->releases) != 0)
        g_string_append_printf(text, " to %s", after->releases ?: "release unknown");
    g_string_append_printf(text, "; filters %s", filters->str);
    return g_string_free(text, false);
}

json_t *json_of_basis(const struct view_input *runs, size_t count, struct column metric)
{
    g_auto(basis_t) basis = basis_of(runs, count, metric);
    const struct clock_rate clock = basis.clock;
    return json_pack(
        "{so ss ss? so so so so}", "filters", text_to_json(basis.filters), "metric", basis.metric,
        "unit", basis.unit, "release", text_to_json(basis.releases), "used", json_count(basis.used),
        "measured", json_count(basis.measured), "clock",
        clock.lowest > 0 ? json_pack("{sf sf ss}", "lowest_ghz", clock.lowest, "highest_ghz",
                                     clock.highest, "source", clock_rate_source(clock))
                         : json_null());
}
