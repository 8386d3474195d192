#include "views/diff/explanation.h"

#include "render/style.h"

#include <math.h>

// A level is mentioned if its share moved by this much, or it has twice this share and its cost
// moved.
#define NOTABLE_CHANGE 0.05
#define RARE_MISSES 0.005 // Below this miss rate, their latency is of no matter.
#define MOST (2.0 / 3)    // Of a change, for one cause to be named alone.

static void compare_levels(struct difference *difference)
{
    double most = -1;
    difference->level = LEVEL_UNKNOWN;
    for (unsigned level = 0; level < LEVEL_UNKNOWN; level++) {
        struct level_change *change = &difference->levels[level];
        for (enum side side = BEFORE; side < SIDES; side++) {
            const struct part *part = &difference->sides[side];
            const double weight = (double)part->levels[level];
            change->shares[side] = weight / (double)part->tally.sums.costly_weight;
            change->costs[side] = weight > 0 ? part->level_costs[level] / weight : NAN;
        }
        if (change->shares[AFTER] > 0 && change->shares[AFTER] - change->shares[BEFORE] > most) {
            most = change->shares[AFTER] - change->shares[BEFORE];
            difference->level = (enum level)level;
        }
    }
}

static const char *const walk_causes[] = {"more time in page walks", "less time in page walks"};

// Of a side's sum over its runs, for one run and one unit of work.
static double per_run(const struct comparison *comparison, enum side side, double sum)
{
    return sum / comparison->request.work[side] / (double)comparison->request.design.runs[side];
}

// Names page walks if they explain most of the change. Otherwise the count of misses, their latency
// or both: each that explains over a third of it.
static const char *sampled_cause(const struct comparison *comparison,
                                 const struct difference *difference)
{
    const enum change_verdict verdict = difference->judgement.verdict;
    double refills[SIDES];
    for (enum side side = BEFORE; side < SIDES; side++)
        refills[side] = per_run(
            comparison, side,
            wide_value(difference->sides[side].tally.metrics[METRIC_TLB_REFILL].weighted_sum));
    const double count = log1p(difference->count_change),
                 latency = log1p(difference->latency_change);
    const double by_count = count / (count + latency);
    if ((verdict != CHANGE_REGRESSED && verdict != CHANGE_IMPROVED) || isnan(by_count))
        return NULL;
    if ((refills[AFTER] - refills[BEFORE]) / judgement_difference(&difference->judgement) > MOST)
        return walk_causes[verdict == CHANGE_IMPROVED];
    static const char *const causes[2][3] = {
        {"slower misses", "more and slower misses", "more misses"},
        {"faster misses", "fewer and faster misses", "fewer misses"}};
    return causes[verdict == CHANGE_IMPROVED][(by_count > 1 - MOST) + (by_count > MOST)];
}

// Of the figures of timed loads that changed as the row did, the one that moved a load's mean
// latency most. NULL if none did. Page walks come and go with misses, so they must explain most.
static const char *timed_cause(const struct difference *difference, int direction)
{
    static const char *const misses[] = {"more misses", "fewer misses"}, *const latencies[] = {
                                                                             "slower misses",
                                                                             "faster misses"};
    const struct cross_check *timed = difference->timed;
    const double *rates = timed[TIMED_MISS_RATE].judgement.values;
    const struct {
        const char *const *causes;
        double ns; // By how much a load's latency moves with it.
    } effects[TIMED_FIGURES] = {
        [TIMED_MISS_RATE] = {misses, fmax(difference->p50[BEFORE], difference->p50[AFTER])},
        [TIMED_MISS_LATENCY] = {latencies, fmin(rates[BEFORE], rates[AFTER])},
        [TIMED_PAGE_WALK] = {walk_causes, (1 - MOST) / MOST},
    };
    const char *cause = NULL;
    double most = 0;
    for (enum timed_figure figure = 0; figure < TIMED_FIGURES; figure++) {
        const struct judgement *judgement = &timed[figure].judgement;
        const double effect = effects[figure].ns * fabs(judgement_difference(judgement));
        if (timed[figure].known && judgement_direction(judgement) == direction && effect > most) {
            most = effect;
            cause = effects[figure].causes[direction < 0];
        }
    }
    return cause;
}

static const char *cause_of(const struct comparison *comparison,
                            const struct difference *difference)
{
    const int direction = judgement_direction(&difference->judgement);
    if (!direction || comparison->model->traits.samples_operations)
        return sampled_cause(comparison, difference);
    // Each is NAN, and fails every test, unless the row is of all time.
    const double whole = judgement_difference(&difference->judgement),
                 access = difference->access_change / whole,
                 other = difference->other_work_change / whole;
    if (other > MOST)
        return "other work";
    return timed_cause(difference, direction)
               ?: access > MOST       ? "memory accesses"
              : access + other > MOST ? "memory accesses and other work"
                                      : NULL;
}

static void split_time(const struct comparison *comparison, struct difference *difference)
{
    double access[SIDES], other[SIDES];
    for (enum side side = BEFORE; side < SIDES; side++) {
        const struct part *part = &difference->sides[side];
        access[side] = per_run(comparison, side, (double)part->tally.sums.cost);
        other[side] = per_run(comparison, side, (double)part->other_work);
    }
    // Code that could not be decoded has neither.
    const bool known = comparison->of_all_time &&
                       access[BEFORE] + access[AFTER] + other[BEFORE] + other[AFTER] > 0;
    difference->access_change = known ? access[AFTER] - access[BEFORE] : NAN;
    difference->other_work_change = known ? other[AFTER] - other[BEFORE] : NAN;
}

void explanation_compute(const struct comparison *comparison, struct difference *difference)
{
    const struct profile *model = comparison->model;
    double counts[SIDES], means[SIDES];
    for (enum side side = BEFORE; side < SIDES; side++) {
        const struct tally *tally = &difference->sides[side].tally;
        const bool known = model->traits.samples_operations &&
                           !comparison->request.quantity.measure && tally->sums.costly_weight;
        counts[side] = known && !comparison->of_means
                           ? per_run(comparison, side, (double)tally->sums.costly_weight)
                           : NAN;
        means[side] =
            known ? wide_value(tally->sums.weighted_cost) / (double)tally->sums.costly_weight : NAN;
        difference->p50[side] = column_value(column_of(METRIC_DC_MISS, "p50"), model, tally);
        difference->p99[side] = column_value(column_of(METRIC_DC_MISS, "p99"), model, tally);
        difference->miss_rates[side] =
            profile_timed(model) ? column_value(column_named("miss_rate"), model, tally) : NAN;
    }
    difference->count_change = counts[AFTER] / counts[BEFORE] - 1;
    difference->latency_change = means[AFTER] / means[BEFORE] - 1;
    compare_levels(difference);
    split_time(comparison, difference);
    difference->cause = cause_of(comparison, difference);
}

char *change_describe(double change)
{
    if (isnan(change))
        return g_strdup("-");
    if (change >= 99)
        return g_strdup_printf("%.0f times", change + 1);
    return g_strdup_printf("%+.*f%%", fabs(change) < 0.0995 ? 1 : 0, 100 * change);
}

char *change_describe_interval(const struct judgement *judgement)
{
    if (isnan(judgement->low))
        return g_strdup("-");
    g_autofree char *low = change_describe(judgement->low);
    // An interval that holds zero and has no upper end tells nothing.
    if (isinf(judgement->high))
        return judgement->low <= 0
                   ? g_strdup(judgement->largest_noise == REASON_FEW_SAMPLES ? "too few samples"
                                                                             : "too few runs")
                   : g_strconcat(low, " or more", NULL);
    g_autofree char *high = change_describe(judgement->high);
    return g_strconcat(low, " to ", high, NULL);
}

char *change_describe_with_interval(const struct judgement *judgement)
{
    g_autofree char *change = change_describe(judgement->change),
                    *interval = change_describe_interval(judgement);
    return g_strdup_printf("%s (%s)", change, interval);
}

static char *change_describe_time(double ns)
{
    g_autofree char *size = style_duration(fabs(ns));
    return g_strconcat(size, ns < 0 ? " less" : " more", NULL);
}

// `check` may be NULL.
static void add_pair(GString *text, const char *name, const double values[SIDES], const char *unit,
                     double scale, const struct cross_check *check)
{
    if (isnan(values[BEFORE] + values[AFTER]))
        return;
    g_string_append_printf(text, "%s%s %.0f%s to %.0f%s", text->len ? "; " : "", name,
                           scale * values[BEFORE], unit, scale * values[AFTER], unit);
    if (check && check->known)
        g_string_append_printf(text, " (%s)", change_verdict_names[check->judgement.verdict]);
}

static void add_timed_loads(GString *text, const struct difference *difference)
{
    const struct cross_check *latency = &difference->timed[TIMED_MISS_LATENCY],
                             *walk = &difference->timed[TIMED_PAGE_WALK];
    add_pair(text, "miss rate", difference->miss_rates, "%", 100,
             &difference->timed[TIMED_MISS_RATE]);
    if (walk->known && judgement_direction(&walk->judgement))
        add_pair(text, "page walk", walk->judgement.values, " ns", 1, walk);
    if (fmin(difference->miss_rates[BEFORE], difference->miss_rates[AFTER]) < RARE_MISSES)
        return;
    if (latency->known && judgement_direction(&latency->judgement))
        add_pair(text, "mean miss", latency->judgement.values, " ns", 1, latency);
    add_pair(text, "miss p50", difference->p50, " ns", 1, NULL);
    add_pair(text, "p99", difference->p99, " ns", 1, NULL);
}

// A median would mislead here: it jumps from one level's latency to another's as their shares
// change.
static void add_level(GString *text, enum level level, const struct level_change *change,
                      const char *unit)
{
    const double *shares = change->shares, *costs = change->costs;
    const bool shifted = fabs(shares[AFTER] - shares[BEFORE]) >= NOTABLE_CHANGE,
               repriced = fmin(shares[BEFORE], shares[AFTER]) >= 2 * NOTABLE_CHANGE &&
                          fabs(costs[AFTER] / costs[BEFORE] - 1) >= NOTABLE_CHANGE;
    if (!shifted && !repriced)
        return;
    g_string_append_printf(text, "; %s", level_names[level]);
    if (shifted)
        g_string_append_printf(text, " went from %.0f%% to %.0f%% of them%s", 100 * shares[BEFORE],
                               100 * shares[AFTER], repriced ? ", and" : "");
    if (repriced)
        g_string_append_printf(text, "%s from %.0f to %.0f %s each", shifted ? "" : " went",
                               costs[BEFORE], costs[AFTER], unit);
}

char *explanation_describe(const struct comparison *comparison, const struct difference *difference)
{
    GString *text = g_string_new(difference->cause);
    g_autofree char *count = change_describe(difference->count_change),
                    *each = change_describe(difference->latency_change);
    if (!isnan(difference->count_change))
        g_string_append_printf(text, "%s%s in number, %s in cost each", text->len ? ": " : "",
                               count, each);
    else if (!isnan(difference->latency_change))
        g_string_append_printf(text, "%s in the cost of each miss", each);
    for (unsigned level = 0; text->len && level < LEVEL_UNKNOWN; level++)
        add_level(text, (enum level)level, &difference->levels[level],
                  traits_latency_unit(&comparison->model->traits));
    if (difference->cause && !isnan(difference->access_change)) {
        g_autofree char *access = change_describe_time(difference->access_change),
                        *other = change_describe_time(difference->other_work_change);
        g_string_append_printf(text, ": %s at memory accesses, %s at other instructions", access,
                               other);
    }
    if (profile_timed(comparison->model))
        add_timed_loads(text, difference);
    return g_string_free(text, !text->len);
}
