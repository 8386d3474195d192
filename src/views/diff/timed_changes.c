#include "views/diff/timed_changes.h"

#include <math.h>

#define Z_95 1.96
// The standard deviation of a burst's mean latency, relative to the mean, is taken to be this.
#define LATENCY_SPREAD 0.5
#define LOADS_MIN 20 // For a mean latency. With fewer, one slow load decides it.

// A mean of timed loads, and what it rests on.
struct mean {
    double value, count;
};

static struct mean miss_rate_in(const struct tally *row)
{
    const struct tally *timed = tally_joined(row, PROFILE_TIMED);
    return (struct mean){tally_miss_rate(timed, CACHE_L1, false), timed->sums.samples};
}

static struct mean mean_of(const struct tally *row, enum profile_kind kind, enum metric metric)
{
    const struct distribution *values = &tally_joined(row, kind)->metrics[metric];
    return (struct mean){distribution_mean(values), values->count};
}

static struct mean miss_latency_in(const struct tally *row)
{
    return mean_of(row, PROFILE_TIMED, METRIC_DC_MISS);
}

static struct mean latency_in(const struct tally *row)
{
    return mean_of(row, PROFILE_TIMED, METRIC_LOAD_LATENCY);
}

static struct mean latency_with_walk_in(const struct tally *row)
{
    return mean_of(row, PROFILE_TIMED_WITH_WALK, METRIC_LOAD_LATENCY);
}

// The loads of one burst tend to be alike, so it is bursts that count. NAN if there are too few.
static double variance_of_mean(struct mean mean, const struct tally *row, enum profile_kind kind)
{
    const struct bursts *bursts = tally_bursts(tally_joined(row, kind));
    const double count = bursts ? fmin(bursts_count(bursts), mean.count) : 0;
    return count >= BURSTS_MIN && mean.count >= LOADS_MIN
               ? pow(LATENCY_SPREAD * mean.value, 2) / count
               : NAN;
}

static double miss_rate_variance(const struct tally *row)
{
    const struct bursts *bursts = tally_bursts(tally_joined(row, PROFILE_TIMED));
    const struct rate_interval interval =
        bursts ? bursts_interval(bursts) : (struct rate_interval){NAN, NAN};
    return pow((interval.high - interval.low) / (2 * Z_95), 2);
}

static double miss_latency_variance(const struct tally *row)
{
    return variance_of_mean(miss_latency_in(row), row, PROFILE_TIMED);
}

static double page_walk_variance(const struct tally *row)
{
    return variance_of_mean(latency_in(row), row, PROFILE_TIMED) +
           variance_of_mean(latency_with_walk_in(row), row, PROFILE_TIMED_WITH_WALK);
}

static const struct figure_source {
    struct mean (*mean)(const struct tally *row);
    struct mean (*less)(const struct tally *row); // What is taken off that, or NULL.
    double (*variance)(const struct tally *row);  // Of the figure, or NAN where it is absent.
    double least_difference;                      // A smaller one is of no matter at any ratio.
} sources[TIMED_FIGURES] = {
    [TIMED_MISS_RATE] = {miss_rate_in, NULL, miss_rate_variance, 0.02},
    [TIMED_MISS_LATENCY] = {miss_latency_in, NULL, miss_latency_variance, 2},
    [TIMED_PAGE_WALK] = {latency_with_walk_in, latency_in, page_walk_variance, 2},
};

// A short run may have too few loads for a mean of its own. So it gets the mean of its side, moved
// by as much as its loads pull at that. The values of a side's runs still average to its mean.
static double value_in_run(struct mean (*mean_in)(const struct tally *), const struct tally *run,
                           const struct tally *side, double runs)
{
    const struct mean own = mean_in(run), all = mean_in(side);
    return all.value + (own.count > 0 ? (own.value - all.value) * own.count * runs / all.count : 0);
}

static bool is_known(const struct figure_source *source, const struct difference *row)
{
    return !isnan(source->variance(&row->sides[BEFORE].tally) +
                  source->variance(&row->sides[AFTER].tally));
}

static void add_estimates(GArray *estimates, const struct comparison *comparison,
                          const struct figure_source *source, const struct difference *row)
{
    for (size_t run = 0; run < comparison_run_count(comparison); run++) {
        const struct view_input *input = &comparison->runs[run];
        const struct tally *own =
                               row->match ? &row->match->parts[run].tally : &input->profile->total,
                           *side = &row->sides[input->build].tally;
        const double runs = (double)comparison->request.design.runs[input->build];
        double value = value_in_run(source->mean, own, side, runs);
        // A difference of two means may come out below 0.
        if (source->less)
            value = source->mean(side).value > source->less(side).value
                        ? value - value_in_run(source->less, own, side, runs)
                        : 0;
        const struct estimate estimate = {value, source->variance(side) * runs};
        g_array_append_val(estimates, estimate);
    }
}

static struct cross_check check_of(const struct comparison *comparison,
                                   const struct figure_source *source, struct judgement judgement)
{
    const double difference = fabs(judgement_difference(&judgement));
    if (difference + hypot(judgement.margins[BEFORE], judgement.margins[AFTER]) <
        source->least_difference) {
        judgement.verdict = CHANGE_UNCHANGED;
        judgement.reason = REASON_NONE;
    } else if (judgement_direction(&judgement) && difference < source->least_difference) {
        judgement.verdict = CHANGE_INCONCLUSIVE;
        judgement.reason = REASON_NEAR_MIN_EFFECT;
    } else if (judgement_direction(&judgement)) { // A rate that was 0 is no new row.
        judgement.verdict =
            judgement_direction(&judgement) > 0 ? CHANGE_REGRESSED : CHANGE_IMPROVED;
    }
    if (!comparison->reliable)
        judgement_withdraw(&judgement);
    return (struct cross_check){.known = true, .judgement = judgement};
}

static void judge_figure(struct comparison *comparison, enum timed_figure figure)
{
    const struct figure_source *source = &sources[figure];
    if (!is_known(source, &comparison->total))
        return;
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    for (guint i = 0; i < comparison->rows->len; i++) {
        if (is_known(source, comparison->rows->pdata[i]))
            g_ptr_array_add(rows, comparison->rows->pdata[i]);
    }
    g_ptr_array_add(rows, &comparison->total);
    g_autoptr(GArray) estimates = g_array_new(false, false, sizeof(struct estimate));
    for (guint i = 0; i < rows->len; i++)
        add_estimates(estimates, comparison, source, rows->pdata[i]);
    g_autofree struct judgement *judgements = g_new(struct judgement, rows->len);
    statistics_judge(&(struct experiment){comparison->request.design, rows->len - 1,
                                          (const void *)estimates->data,
                                          comparison->request.least_effect},
                     judgements);
    for (guint i = 0; i < rows->len; i++)
        ((struct difference *)rows->pdata[i])->timed[figure] =
            check_of(comparison, source, judgements[i]);
}

void timed_changes_judge(struct comparison *comparison)
{
    for (enum timed_figure figure = 0;
         profile_has_bursts(comparison->model) && figure < TIMED_FIGURES; figure++)
        judge_figure(comparison, figure);
}
