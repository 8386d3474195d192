#include "views/diff/explanation.h"

#include <math.h>

// A level is mentioned if its share moved by this much, or it has twice this share and its cost
// moved.
#define NOTABLE_CHANGE 0.05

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

// Names the count of misses, their latency or both: each that explains over a third of the change.
static const char *cause_of(const struct difference *difference)
{
    const enum change_verdict verdict = difference->judgement.verdict;
    const double count = log1p(difference->count_change),
                 latency = log1p(difference->latency_change);
    const double by_count = count / (count + latency);
    if ((verdict != CHANGE_REGRESSED && verdict != CHANGE_IMPROVED) || isnan(by_count))
        return NULL;
    static const char *const causes[2][3] = {
        {"slower misses", "more and slower misses", "more misses"},
        {"faster misses", "fewer and faster misses", "fewer misses"}};
    return causes[verdict == CHANGE_IMPROVED][(by_count > 1.0 / 3) + (by_count > 2.0 / 3)];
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
                           ? (double)tally->sums.costly_weight / comparison->request.work[side] /
                                 (double)comparison->request.runs[side]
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
    difference->cause = cause_of(difference);
}

char *change_describe(double change)
{
    if (isnan(change))
        return g_strdup("-");
    if (change >= 99)
        return g_strdup_printf("%.0f times", change + 1);
    return g_strdup_printf("%+.*f%%", fabs(change) < 0.0995 ? 1 : 0, 100 * change);
}

static void add_pair(GString *text, const char *name, const double values[SIDES], const char *unit,
                     double scale)
{
    if (!isnan(values[BEFORE] + values[AFTER]))
        g_string_append_printf(text, "%s%s %.0f%s to %.0f%s", text->len ? "; " : "", name,
                               scale * values[BEFORE], unit, scale * values[AFTER], unit);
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
    if (profile_timed(comparison->model)) {
        add_pair(text, "miss rate", difference->miss_rates, "%", 100);
        add_pair(text, "miss p50", difference->p50, " ns", 1);
        add_pair(text, "p99", difference->p99, " ns", 1);
    }
    return g_string_free(text, !text->len);
}
