#include "views/diff/statistics.h"

#include "base/order.h"

#include <glib.h>
#include <math.h>

#define FALSE_DISCOVERY_RATE 0.05
#define Z_95 1.959964
#define Z_POWER 0.841621
// A row whose relative sampling variance is above this is left out of the noise between runs.
#define POOLED_NOISE_MAX 0.1
// Caps a row's weight in that estimate, so that the largest row does not decide it alone.
#define TYPICAL_NOISE (0.03 * 0.03)

const char *const change_verdict_names[] = {"regressed", "added",        "improved",
                                            "removed",   "inconclusive", "unchanged"};

// Relative variances between runs, inflated where there are few runs to estimate them from.
struct noise {
    double common; // Noise that moves all rows of a run together.
    double own;    // Noise of each row by itself.
};

struct summary {
    double mean, sampling; // The second is the mean of the runs' variances.
};

// The factor for a variance that has few degrees of freedom: (t / z) squared, both at 95%.
static double widening(double freedom)
{
    static const double first[] = {12.7062, 4.30265, 3.18245, 2.77645};
    const double t = freedom < 5
                         ? first[(size_t)MAX(freedom, 1) - 1]
                         : Z_95 + (2.37227 + (2.82250 + 2.55585 / freedom) / freedom) / freedom;
    return t * t / (Z_95 * Z_95);
}

static const struct estimate *runs_of(const struct experiment *experiment, size_t row,
                                      enum side side)
{
    return experiment->estimates + row * (experiment->runs[BEFORE] + experiment->runs[AFTER]) +
           (side == AFTER ? experiment->runs[BEFORE] : 0);
}

static struct summary summarize(const struct experiment *experiment, size_t row, enum side side)
{
    struct summary summary = {0};
    const double count = (double)experiment->runs[side];
    for (size_t run = 0; run < experiment->runs[side]; run++) {
        summary.mean += runs_of(experiment, row, side)[run].value / count;
        summary.sampling += runs_of(experiment, row, side)[run].variance / count;
    }
    return summary;
}

// The variance between the runs of one side, and the part of it that all rows have in common.
struct spread {
    double all, common;
    double rows; // The effective number of rows, given their weights.
};

static struct spread measure_spread(const struct experiment *experiment, size_t first, size_t end,
                                    enum side side)
{
    const size_t runs = experiment->runs[side];
    g_autofree double *shifts = g_new0(double, runs);
    double excess = 0, weights = 0, squares = 0, fourths = 0, sampling_in_shifts = 0;
    for (size_t row = first; row < end && runs > 1; row++) {
        const struct summary summary = summarize(experiment, row, side);
        const double sampling = summary.sampling / (summary.mean * summary.mean);
        if (!(sampling < POOLED_NOISE_MAX))
            continue;
        const double weight = 1 / (sampling + TYPICAL_NOISE);
        double variance = 0;
        for (size_t run = 0; run < runs; run++) {
            const double deviation = runs_of(experiment, row, side)[run].value / summary.mean - 1;
            variance += deviation * deviation / (double)(runs - 1);
            shifts[run] += weight * deviation;
        }
        excess += weight * weight * (variance - sampling);
        sampling_in_shifts += weight * weight * sampling;
        weights += weight;
        squares += weight * weight;
        fourths += pow(weight, 4);
    }
    if (weights == 0)
        return (struct spread){0};
    double shared = -sampling_in_shifts;
    for (size_t run = 0; run < runs; run++)
        shared += shifts[run] * shifts[run] / (double)(runs - 1);
    return (struct spread){excess / squares, shared / (weights * weights),
                           squares * squares / fourths};
}

static struct noise measure_noise(const struct experiment *experiment, size_t first, size_t end,
                                  double *deviation)
{
    double all = 0, common = 0, freedom = 0, row_freedom = 0;
    for (enum side side = BEFORE; side < SIDES; side++) {
        const struct spread spread = measure_spread(experiment, first, end, side);
        const double own = spread.rows > 0 ? (double)experiment->runs[side] - 1 : 0;
        all += own * spread.all;
        common += own * spread.common;
        freedom += own;
        row_freedom += own * spread.rows;
    }
    *deviation = experiment->runs[BEFORE] + experiment->runs[AFTER] > 2 ? 0 : NAN;
    if (freedom == 0)
        return (struct noise){0};
    common = MAX(common / freedom, 0);
    const double own = MAX(all / freedom - common, 0);
    *deviation = sqrt(common + own);
    return (struct noise){common * widening(freedom), own * widening(row_freedom)};
}

// Fieller's interval: the ratios r for which after - r * before may be 0.
static void set_interval(struct judgement *judgement, const double variances[SIDES])
{
    const double a = judgement->values[BEFORE], b = judgement->values[AFTER];
    const double square = a * a - Z_95 * Z_95 * variances[BEFORE];
    const double constant = b * b - Z_95 * Z_95 * variances[AFTER];
    const double root = sqrt(a * a * b * b - square * constant);
    judgement->change = a > 0 ? b / a - 1 : NAN;
    judgement->low = a == 0                           ? NAN
                     : constant > 0 && isfinite(root) ? constant / (a * b + root) - 1
                                                      : -1;
    judgement->high = a == 0                         ? NAN
                      : square > 0 && isfinite(root) ? (a * b + root) / square - 1
                                                     : INFINITY;
}

// Noise common to all rows needs no correction for multiple tests. It is subtracted from the
// difference as a margin, and the p-value is computed from what is left.
static struct judgement judge_row(const struct experiment *experiment, size_t row,
                                  struct noise noise)
{
    struct judgement judgement = {0};
    double variances[SIDES], own = 0, common = 0;
    for (enum side side = BEFORE; side < SIDES; side++) {
        const struct summary summary = summarize(experiment, row, side);
        const double runs = (double)experiment->runs[side], square = summary.mean * summary.mean;
        judgement.values[side] = summary.mean;
        variances[side] = (summary.sampling + (noise.own + noise.common) * square) / runs;
        own += (summary.sampling + noise.own * square) / runs;
        common += noise.common * square / runs;
    }
    // No samples does not prove a cost of 0. By the rule of three, allow for up to three samples.
    for (enum side side = BEFORE; side < SIDES; side++) {
        const enum side other = side == BEFORE ? AFTER : BEFORE;
        if (judgement.values[side] == 0 && judgement.values[other] > 0)
            variances[side] =
                pow(1.5 * summarize(experiment, row, other).sampling / judgement.values[other], 2);
        judgement.margins[side] = Z_95 * sqrt(variances[side]);
    }
    set_interval(&judgement, variances);
    const double difference = fabs(judgement.values[AFTER] - judgement.values[BEFORE]);
    const double beyond = row == experiment->rows ? difference / sqrt(own + common)
                                                  : (difference - Z_95 * sqrt(common)) / sqrt(own);
    judgement.p = beyond > 0 ? erfc(beyond / G_SQRT2) : 1;
    judgement.visible = (Z_95 + Z_POWER) * sqrt(own + common) / judgement.values[BEFORE];
    return judgement;
}

static enum change_verdict verdict_for(const struct judgement *judgement, bool found, double least)
{
    if (found && judgement->values[BEFORE] == 0)
        return CHANGE_ADDED;
    if (found && judgement->values[AFTER] == 0)
        return CHANGE_REMOVED;
    if (found && judgement->change >= least && judgement->low > 0)
        return CHANGE_REGRESSED;
    if (found && judgement->change <= -least && judgement->high < 0)
        return CHANGE_IMPROVED;
    return judgement->low >= -least && judgement->high <= least ? CHANGE_UNCHANGED
                                                                : CHANGE_INCONCLUSIVE;
}

static int ascending(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return ORDER(a, b);
}

double statistics_judge(const struct experiment *experiment, struct judgement *judgements)
{
    const size_t rows = experiment->rows;
    double deviation, of_total, sum = 0;
    const struct noise noise = measure_noise(experiment, 0, rows, &deviation);
    struct noise total_noise = measure_noise(experiment, rows, rows + 1, &of_total);
    judgements[rows] = judge_row(experiment, rows, total_noise);
    judgements[rows].verdict = verdict_for(
        &judgements[rows], judgements[rows].p <= FALSE_DISCOVERY_RATE, experiment->least_effect);
    for (size_t row = 0; row < rows; row++) {
        judgements[row] = judge_row(experiment, row, noise);
        sum += judgements[row].values[BEFORE] + judgements[row].values[AFTER];
    }

    // Weighted Benjamini-Hochberg: half of the weight is spread evenly, and half by cost.
    g_autofree double *weighted = g_new(double, rows + 1);
    for (size_t row = 0; row < rows; row++) {
        const double share = (judgements[row].values[BEFORE] + judgements[row].values[AFTER]) / sum;
        weighted[row] = judgements[row].p / (0.5 / (double)rows + (sum > 0 ? 0.5 * share : 0));
    }
    g_autofree double *sorted = g_memdup2(weighted, (rows + 1) * sizeof *weighted);
    qsort(sorted, rows, sizeof *sorted, ascending);
    size_t found = rows;
    while (found > 0 && sorted[found - 1] > FALSE_DISCOVERY_RATE * (double)found)
        found--;
    for (size_t row = 0; row < rows; row++)
        judgements[row].verdict = verdict_for(&judgements[row],
                                              found && weighted[row] <= sorted[found - 1] &&
                                                  judgements[row].p <= FALSE_DISCOVERY_RATE,
                                              experiment->least_effect);
    return deviation;
}
