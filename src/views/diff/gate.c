#include "views/diff/gate.h"

#include "base/names.h"
#include "query/code_keys.h"

#include <math.h>
#include <string.h>

#define GATED_SHARE 0.01
#define NAMELESS_SHARE_MAX 0.1

static bool is_large(const struct comparison *comparison, const struct difference *row)
{
    for (enum side side = BEFORE; side < SIDES; side++) {
        const double share =
            comparison->request.quantity.measure
                ? row->judgement.values[side] / comparison->total.judgement.values[side]
                : sums_share_with_cpu_time(&row->sides[side].tally.sums,
                                           &comparison->total.sides[side].tally.sums,
                                           &comparison->model->traits);
        if (share >= GATED_SHARE)
            return true;
    }
    return false;
}

static bool is_over(const struct comparison *comparison, const struct judgement *judgement)
{
    return judgement->low > comparison->request.limit || judgement->verdict == CHANGE_ADDED;
}

// The greatest share of a run's cost that is in code with no names. A regression can hide there.
static double nameless_share(const struct comparison *comparison)
{
    double most = 0;
    for (size_t run = 0; run < comparison_run_count(comparison); run++) {
        const struct view_input *input = &comparison->runs[run];
        struct sums nameless = {0};
        FOR_EACH_CELL (cell, input->profile->cells) {
            if (!cell->hidden && !resolver_function(input->catalog->resolver, cell->site)->name)
                sums_merge(&nameless, &cell->tally.sums);
        }
        most = fmax(most, sums_share_with_cpu_time(&nameless, &input->profile->total.sums,
                                                   &input->profile->traits));
    }
    return most;
}

// Of the rows that trip, the one that gained most. NULL if none does.
static const struct difference *mark_rows(const struct comparison *comparison)
{
    const struct difference *worst = NULL;
    for (guint i = 0; i < comparison->rows->len; i++) {
        struct difference *row = comparison->rows->pdata[i];
        row->trips = is_large(comparison, row) && is_over(comparison, &row->judgement);
        if (row->trips && (!worst || judgement_difference(&row->judgement) >
                                         judgement_difference(&worst->judgement)))
            worst = row;
    }
    return worst;
}

// Code with no names is called after its image, as in "xfs+0x1c0" or "xfs (no names)".
static bool is_named_after(const char *label, const char *image)
{
    const char *rest = label && g_str_has_prefix(label, image) ? label + strlen(image) : "";
    return g_str_has_prefix(rest, "+0x") || g_str_has_prefix(rest, NO_NAMES);
}

// NULL if it has not.
static char *why_tripped(struct comparison *comparison)
{
    const struct comparison_request *request = &comparison->request;
    const double limit = 100 * request->limit;
    const struct filter *filter = comparison->runs[0].filter;
    struct cross_check *cpu_time = &comparison->cpu_time;
    cpu_time->trips =
        cpu_time->known && !filter_picks_code(filter) && is_over(comparison, &cpu_time->judgement);
    comparison->total.trips = is_over(comparison, &comparison->total.judgement);
    const struct difference *row = request->gates_total_only ? NULL : mark_rows(comparison);
    if (cpu_time->trips || comparison->total.trips)
        return g_strdup_printf("the gate tripped: %s up by more than %g%%",
                               !cpu_time->trips          ? "the total is"
                               : comparison->total.trips ? "CPU time and the total are"
                                                         : "CPU time is",
                               limit);
    if (!row)
        return NULL;
    char **labels = row->match->labels;
    g_autofree char *whole = g_strjoinv(" ", labels + is_named_after(labels[1], labels[0])),
                    *name = name_fold(whole);
    g_autofree char *what = row->judgement.verdict == CHANGE_ADDED
                                ? g_strdup("new")
                                : g_strdup_printf("up by more than %g%%", limit);
    const enum change_verdict total = comparison->total.judgement.verdict;
    return g_strdup_printf(
        "the gate tripped: %s is %s%s", name, what,
        total == CHANGE_IMPROVED ? ", although the total improved. To judge only the total, pass "
                                   "--gate total"
        : comparison->moved ? ", although the total did not rise. To judge only the total, pass "
                              "--gate total"
                            : "");
}

// NULL if it can decide.
static char *why_undecided(const struct comparison *comparison, bool reliable)
{
    const struct comparison_request *request = &comparison->request;
    if (!reliable)
        return g_strdup("the gate cannot decide, since the recordings cannot be compared: see the "
                        "warnings");
    const double nameless = request->gates_total_only ? 0 : nameless_share(comparison);
    if (nameless > NAMELESS_SHARE_MAX)
        return g_strdup_printf("the gate cannot decide: %.0f%% of the cost has no names, so a "
                               "function that got worse would not show. Supply the symbols, or "
                               "pass --gate total",
                               100 * nameless);
    const struct judgement *total = &comparison->total.judgement;
    return total->low > 0 || total->high < request->limit
               ? NULL
               : g_strdup_printf("the gate cannot decide between no change and %g%%: record for "
                                 "longer, or more runs",
                                 100 * request->limit);
}

void gate_decide(struct comparison *comparison, bool reliable)
{
    const struct comparison_request *request = &comparison->request;
    if (isnan(request->limit))
        return;
    if (reliable && (comparison->gate_reason = why_tripped(comparison))) {
        comparison->gate = GATE_TRIPPED;
    } else if ((comparison->gate_reason = why_undecided(comparison, reliable))) {
        comparison->gate = GATE_UNDECIDED;
    } else {
        comparison->gate = GATE_PASSED;
        comparison->gate_reason = g_strdup_printf(
            request->gates_total_only
                ? "the gate passed: the total is not known to be up by more than %g%%. Single rows "
                  "are exempt"
                : "the gate passed: neither the total nor a row is known to be up by more than "
                  "%g%%. Rows with under 1%% of the total are exempt",
            100 * request->limit);
    }
}
