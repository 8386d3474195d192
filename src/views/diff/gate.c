#include "views/diff/gate.h"

#include "base/names.h"

#include <math.h>

#define GATED_SHARE 0.01
#define SMALL_SHARE 0.1 // A smaller row trips the gate only if the total or a time is up too.
#define NAMELESS_SHARE_MAX 0.1
#define EXPLAINED_SHARE 0.5 // Of a change, for rows to account for it.

// The figures of the whole run that can trip the gate, in the order in which they are shown.
struct gated_figures {
    unsigned count;
    unsigned deciding; // So many of the first must be under the limit for the gate to pass.
    struct gated_figure {
        const char *name;
        const struct judgement *judgement;
        bool *trips;
    } list[3];
};

static struct gated_figures gated_figures_of(struct comparison *comparison)
{
    struct gated_figures figures = {0};
    const bool of_all_code = !filter_picks_code(comparison->runs[0].filter);
    struct cross_check *elapsed = &comparison->elapsed, *cpu_time = &comparison->cpu_time;
    if (of_all_code && elapsed->known)
        figures.list[figures.count++] =
            (struct gated_figure){"elapsed time", &elapsed->judgement, &elapsed->trips};
    if (of_all_code && cpu_time->known)
        figures.list[figures.count++] =
            (struct gated_figure){"CPU time", &cpu_time->judgement, &cpu_time->trips};
    // Measured times are far less noisy than the samples of short runs.
    if (elapsed->known && !comparison->request.quantity.measure)
        figures.deciding = figures.count;
    if (!figures.deciding || !comparison->total_repeats_cpu_time)
        figures.list[figures.count++] = (struct gated_figure){
            "the total", &comparison->total.judgement, &comparison->total.trips};
    return figures;
}

// The figures that answer the user's question: the measured times, or else the total.
static struct gated_figures deciding_figures(struct comparison *comparison)
{
    struct gated_figures figures = gated_figures_of(comparison);
    if (!figures.deciding)
        figures.list[0] = figures.list[figures.count - 1];
    figures.count = MAX(figures.deciding, 1);
    return figures;
}

// Its share of the total, on the side where that is greater.
static double share_of(const struct comparison *comparison, const struct difference *row)
{
    double most = 0;
    for (enum side side = BEFORE; side < SIDES; side++)
        most =
            fmax(most, comparison->request.quantity.measure
                           ? row->judgement.values[side] / comparison->total.judgement.values[side]
                           : sums_share_with_cpu_time(&row->sides[side].tally.sums,
                                                      &comparison->total.sides[side].tally.sums,
                                                      &comparison->model->traits));
    return most;
}

static bool is_over(const struct comparison *comparison, const struct judgement *judgement)
{
    return judgement->found &&
           (judgement->low > comparison->request.limit || judgement->verdict == CHANGE_ADDED);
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
//
// Lines of an edited function are matched by a guess. So a line trips only if its function, whose
// sum no guess can change, has gained at least half as much.
static const struct difference *mark_rows(const struct comparison *comparison, bool shows_harm)
{
    g_autofree double *gains = g_new0(double, comparison->matches->len + 1);
    for (guint i = 0; i < comparison->rows->len; i++) {
        const struct difference *row = comparison->rows->pdata[i];
        gains[row->match->function] += judgement_difference(&row->judgement);
    }
    const struct difference *worst = NULL;
    for (guint i = 0; i < comparison->rows->len; i++) {
        struct difference *row = comparison->rows->pdata[i];
        const double gain = judgement_difference(&row->judgement);
        row->trips = is_over(comparison, &row->judgement) &&
                     share_of(comparison, row) >= (shows_harm ? GATED_SHARE : SMALL_SHARE) &&
                     gains[row->match->function] >= gain / 2;
        if (row->trips && (!worst || gain > judgement_difference(&worst->judgement)))
            worst = row;
    }
    return worst;
}

// NULL if it has not.
static char *why_tripped(struct comparison *comparison)
{
    const struct comparison_request *request = &comparison->request;
    const double limit = 100 * request->limit;
    const struct gated_figures figures = gated_figures_of(comparison);
    g_autoptr(GString) names = g_string_new(NULL);
    unsigned tripped = 0;
    bool shows_harm = false;
    for (const struct gated_figure *each = figures.list + figures.count; each-- > figures.list;) {
        shows_harm |= each->judgement->found && judgement_difference(each->judgement) > 0;
        if (!(*each->trips = is_over(comparison, each->judgement)))
            continue;
        g_string_prepend(names, tripped == 0 ? "" : tripped == 1 ? " and " : ", ");
        g_string_prepend(names, each->name);
        tripped++;
    }
    // Where the times were measured and are no worse, a row that grew has only taken over work.
    const bool rows_count = !request->gates_total_only && (shows_harm || !figures.deciding);
    const struct difference *row = rows_count ? mark_rows(comparison, shows_harm) : NULL;
    if (tripped)
        return g_strdup_printf("the gate tripped: %s %s up by more than %g%%", names->str,
                               tripped > 1 ? "are" : "is", limit);
    if (!row)
        return NULL;
    char **labels = row->match->labels;
    g_autofree char *whole = g_strjoinv(" ", labels + match_repeats_image(row->match)),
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

// A change that is certain, and most likely within the limit, passes too.
static bool passes(const struct comparison *comparison, const struct judgement *judgement)
{
    const double limit = comparison->request.limit;
    if (comparison->request.can_add_runs)
        return judgement->high < limit;
    const bool is_measured =
        !comparison_has_own_runs(comparison) || !design_hides_drift(&comparison->request.design);
    return (is_measured ? judgement->measured_high : judgement->high) < limit ||
           (judgement->low > 0 && judgement->change <= limit);
}

static char *describe_undecided(const struct comparison *comparison, const char *name,
                                const struct judgement *judgement)
{
    return g_strdup_printf("the gate cannot decide whether %s is up by more than %g%%: %s", name,
                           100 * comparison->request.limit,
                           comparison_reason_text(comparison, judgement->largest_noise));
}

// NULL if it can decide.
static char *why_undecided(struct comparison *comparison)
{
    const struct comparison_request *request = &comparison->request;
    const struct gated_figures figures = deciding_figures(comparison);
    for (unsigned i = 0; i < figures.count; i++) {
        if (figures.list[i].judgement->reason == REASON_UNRELIABLE)
            return g_strdup("the gate cannot decide, since the recordings cannot be compared: see "
                            "the warnings");
    }
    const double nameless =
        request->gates_total_only || figures.deciding ? 0 : nameless_share(comparison);
    if (nameless > NAMELESS_SHARE_MAX)
        return g_strdup_printf("the gate cannot decide: %.0f%% of the cost has no names, so a "
                               "function that got worse would not show. Supply the symbols, or "
                               "pass --gate total",
                               100 * nameless);
    for (unsigned i = 0; i < figures.count; i++) {
        if (!passes(comparison, figures.list[i].judgement))
            return describe_undecided(comparison, figures.list[i].name, figures.list[i].judgement);
    }
    // A lower cost is no pass while the program seems to have become slower.
    const struct cross_check *time = &comparison->cpu_time;
    return time->known && !filter_picks_code(comparison->runs[0].filter) &&
                   time->judgement.change > request->limit
               ? describe_undecided(comparison, "CPU time", &time->judgement)
               : NULL;
}

static char *describe_pass(struct comparison *comparison)
{
    const struct comparison_request *request = &comparison->request;
    if (gated_figures_of(comparison).deciding)
        return g_strdup_printf("the gate passed: the time is not known to be up by more than %g%%",
                               100 * request->limit);
    return g_strdup_printf(
        request->gates_total_only ? "the gate passed: the total is not known to be up by more than "
                                    "%g%%. Single rows are exempt%s"
                                  : "the gate passed: neither the total nor a large row is known "
                                    "to be up by more than %g%%%s",
        100 * request->limit,
        design_hides_drift(&request->design)
            ? ". With one run of a side, drift may hide a change: memlens compare rules that out"
            : "");
}

void gate_decide(struct comparison *comparison)
{
    if (isnan(comparison->request.limit))
        return;
    if ((comparison->gate_reason = why_tripped(comparison))) {
        comparison->gate = GATE_TRIPPED;
    } else if ((comparison->gate_reason = why_undecided(comparison))) {
        comparison->gate = GATE_UNDECIDED;
    } else {
        comparison->gate = GATE_PASSED;
        comparison->gate_reason = describe_pass(comparison);
    }
}

// Whether the rows that are known to have changed make up much of the total's change. There is
// nothing for them to explain if the CPU time stayed, or if the total is known to have.
static bool rows_explain(const struct comparison *comparison)
{
    const struct judgement *total = &comparison->total.judgement,
                           *time =
                               comparison->cpu_time.known ? &comparison->cpu_time.judgement : total;
    const bool trips = comparison->cpu_time.trips || comparison->total.trips;
    const int direction = trips ? 1 : judgement_direction(time) ?: judgement_direction(total);
    if (!direction || !comparison->reliable || (total->verdict == CHANGE_UNCHANGED && !trips))
        return true;
    double explained = 0;
    for (guint i = 0; i < comparison->rows->len; i++) {
        const struct judgement *row = &((struct difference *)comparison->rows->pdata[i])->judgement;
        explained += judgement_direction(row) == direction ? fabs(judgement_difference(row)) : 0;
    }
    return explained > EXPLAINED_SHARE * fabs(judgement_difference(total));
}

enum progress_of_runs gate_progress(struct comparison *comparison)
{
    const struct gated_figures figures = deciding_figures(comparison);
    for (unsigned i = 0; i < figures.count && comparison->gate != GATE_TRIPPED; i++) {
        const struct judgement *judgement = figures.list[i].judgement;
        if (comparison->gate == GATE_NONE ? judgement->verdict == CHANGE_INCONCLUSIVE
                                          : !(judgement->high < comparison->request.limit))
            return RUNS_UNDECIDED;
    }
    return rows_explain(comparison) ? RUNS_DECIDED : RUNS_UNEXPLAINED;
}
