#include "views/diff/statistics.h"

#include "base/order.h"
#include "views/diff/noise.h"
#include "views/diff/significance.h"

#include <glib.h>
#include <math.h>

#define Z_POWER 0.841621
#define FEW_RUNS_CRITICAL 4 // With a larger critical t, it is mostly runs that are lacking.

// What is assumed where a side has one run. A shared machine's speed drifts by a seventh within a
// minute, and by more between days. Not all code slows down alike, so rows drift apart a little.
#define COMMON_DRIFT (0.15 * 0.15)
#define OWN_DRIFT (0.05 * 0.05)

const char *const change_verdict_names[] = {"regressed", "added",        "improved",
                                            "removed",   "inconclusive", "unchanged"};

const struct reason_text inconclusive_reasons[] = {
    [REASON_FEW_SAMPLES] = {"few_samples", "there are too few samples, so record for longer"},
    [REASON_FEW_RUNS] = {"few_runs", "there are too few runs so far"},
    [REASON_RUNS_VARY] = {"runs_vary",
                          "the runs vary too much, so it takes more of them, or a quieter machine"},
    [REASON_ONE_RUN] = {"one_run", "with one run of a side, the machine's speed may have drifted, "
                                   "so use memlens compare"},
    [REASON_MANY_ROWS] = {"many_rows", "among so many rows, one may move this far by chance"},
    [REASON_NEAR_MIN_EFFECT] = {"near_min_effect",
                                "it did change, but perhaps by less than --min-effect"},
    [REASON_UNRELIABLE] = {"unreliable", "the recordings cannot be compared, as the warnings say"},
};

// A row's mean on each side, and how uncertain those are.
struct means {
    double values[SIDES];
    double sampling[SIDES]; // The variance of each that is due to sampling.
    double drift[SIDES];    // And that which is assumed of this row, where a side has one run.
    double runs[SIDES];
    struct noise noise;
    double excess;  // The relative variance that this row has beyond both of those.
    double freedom; // Of that, and of the common noise.
    // No other rows confirm its noise. A few runs that agree may then do so by chance, so even what
    // sampling explains counts as estimated.
    bool stands_alone;
    double looks; // As in struct t_test.
};

// How the rows as a whole moved: the logarithm of after over before.
struct shift {
    double value, variance;
    size_t row;
};

static struct means means_of(const struct experiment *experiment, size_t row, struct noise noise)
{
    const struct design *design = &experiment->design;
    const struct scatter scatter = noise_of_row(experiment, row);
    struct means means = {
        .noise = noise,
        .excess = fmax(scatter.observed - scatter.sampling - noise.common - noise.own, 0),
        .freedom = fmax(scatter.freedom, 1),
        .stands_alone = row == experiment->rows && !design_hides_drift(design),
        .looks = design->sequential ? (double)MIN(design->runs[BEFORE], design->runs[AFTER]) : 0};
    for (enum side side = BEFORE; side < SIDES; side++) {
        const struct estimate mean = experiment_mean(experiment, row, side);
        means.runs[side] = (double)design->runs[side];
        means.values[side] = mean.value;
        means.sampling[side] = mean.variance / means.runs[side];
        means.drift[side] = mean.drift / means.runs[side];
    }
    return means;
}

// The variance of the difference that a relative variance of single runs gives.
static double of_difference(const struct means *means, double relative)
{
    return relative * (pow(means->values[BEFORE], 2) / means->runs[BEFORE] +
                       pow(means->values[AFTER], 2) / means->runs[AFTER]);
}

// Fieller's interval: the ratios r for which after - r * before may be 0.
static void set_interval(struct judgement *judgement)
{
    const double a = judgement->values[BEFORE], b = judgement->values[AFTER];
    const double square = a * a - pow(judgement->margins[BEFORE], 2);
    const double constant = b * b - pow(judgement->margins[AFTER], 2);
    const double root = sqrt(a * a * b * b - square * constant);
    judgement->change = a > 0 ? b / a - 1 : NAN;
    judgement->low = a == 0                           ? NAN
                     : constant > 0 && isfinite(root) ? constant / (a * b + root) - 1
                                                      : -1;
    judgement->high = a == 0                         ? NAN
                      : square > 0 && isfinite(root) ? (a * b + root) / square - 1
                                                     : INFINITY;
}

// `drift` is a relative variance that is assumed, on top of what was measured. Unless it is 0, the
// row's own assumed drift is added too.
static struct judgement test(const struct means *means, double drift)
{
    const struct noise *noise = &means->noise;
    const double relative = noise->common + noise->own + means->excess + drift,
                 sampling = means->sampling[BEFORE] + means->sampling[AFTER],
                 row_drift = drift > 0 ? means->drift[BEFORE] + means->drift[AFTER] : 0,
                 variance = sampling + row_drift + of_difference(means, relative);
    // Satterthwaite's degrees of freedom, for a sum of variances that were estimated apart.
    const double spread = pow(of_difference(means, noise->common + means->excess) +
                                  (means->stands_alone ? sampling : 0),
                              2) /
                              means->freedom +
                          pow(of_difference(means, noise->own), 2) / noise->own_freedom;
    const struct t_test t_test = {spread > 0 ? variance * variance / spread : INFINITY,
                                  means->looks};
    const double critical = t_test_critical(t_test);
    struct judgement judgement = {
        .values = {means->values[BEFORE], means->values[AFTER]},
        .visible = (critical + Z_POWER) * sqrt(variance) / means->values[BEFORE],
        .largest_noise = sampling >= variance / 2 ? REASON_FEW_SAMPLES
                         : row_drift + of_difference(means, drift) > (variance - sampling) / 2
                             ? REASON_ONE_RUN
                         : critical > FEW_RUNS_CRITICAL ? REASON_FEW_RUNS
                                                        : REASON_RUNS_VARY};
    for (enum side side = BEFORE; side < SIDES; side++) {
        const enum side other = side == BEFORE ? AFTER : BEFORE;
        const double own = means->sampling[side] + (drift > 0 ? means->drift[side] : 0) +
                           relative * pow(means->values[side], 2) / means->runs[side];
        // No samples does not prove a cost of 0. By the rule of three, allow for three samples.
        judgement.margins[side] =
            means->values[side] == 0 && means->values[other] > 0
                ? 3 * means->sampling[other] * means->runs[other] / means->values[other]
                : critical * sqrt(own);
    }
    set_interval(&judgement);
    judgement.p = t_test_p(t_test, fabs(judgement_difference(&judgement)) / sqrt(variance));
    return judgement;
}

// Noise that all rows share needs no correction for the number of rows. So it may be taken off the
// difference as a margin, and the rest be tested against the row's other noise.
static double p_beyond_common_noise(struct means means)
{
    const double margin = t_test_critical((struct t_test){means.freedom, means.looks}) *
                          sqrt(of_difference(&means, means.noise.common));
    const double difference = means.values[AFTER] - means.values[BEFORE];
    if (!(fabs(difference) > margin))
        return 1;
    means.values[difference > 0 ? BEFORE : AFTER] += margin;
    means.noise.common = 0;
    return test(&means, 0).p;
}

static int lower_shift_first(const void *left, const void *right)
{
    return ORDER(((const struct shift *)left)->value, ((const struct shift *)right)->value);
}

// Of the rows that have enough samples on both sides, in ascending order.
static GArray *list_shifts(const struct experiment *experiment)
{
    GArray *shifts = g_array_new(false, false, sizeof(struct shift));
    for (size_t row = 0; row < experiment->rows; row++) {
        const struct estimate a = experiment_mean(experiment, row, BEFORE),
                              b = experiment_mean(experiment, row, AFTER);
        const double noise =
            (a.variance + a.drift) / pow(a.value, 2) + (b.variance + b.drift) / pow(b.value, 2);
        const struct shift shift = {log(b.value / a.value), noise + 2 * OWN_DRIFT, row};
        if (noise < 2 * SAMPLING_VARIANCE_MAX)
            g_array_append_val(shifts, shift);
    }
    g_array_sort(shifts, lower_shift_first);
    return shifts;
}

// The weighted median of all but one row. Its variance is infinite if there is no other.
static struct shift shift_of_others(const GArray *shifts, size_t row)
{
    const struct shift *list = (const void *)shifts->data;
    double weights = 0, below = 0;
    for (guint i = 0; i < shifts->len; i++)
        weights += list[i].row == row ? 0 : 1 / list[i].variance;
    for (guint i = 0; i < shifts->len && weights > 0; i++) {
        below += list[i].row == row ? 0 : 1 / list[i].variance;
        if (below >= weights / 2)
            return (struct shift){list[i].value, 1 / weights};
    }
    return (struct shift){0, INFINITY};
}

// Where drift is unknown, the other rows show it, unless they have all really changed. So a row has
// changed if it has in both cases: as it stands, and against the others. Of two rows that move
// apart, it is the one that moved further.
static struct judgement judge_against_others(const struct means *means, const GArray *shifts,
                                             size_t row)
{
    struct judgement judgement = test(means, OWN_DRIFT);
    const struct shift shift =
        judgement.p <= ALPHA ? shift_of_others(shifts, row) : (struct shift){0, INFINITY};
    if (isinf(shift.variance) || fabs(shift.value) >= fabs(log1p(judgement.change)))
        return (struct judgement){.p = 1};
    struct means drifted = *means;
    drifted.values[BEFORE] *= exp(shift.value);
    drifted.sampling[BEFORE] = drifted.sampling[BEFORE] * exp(2 * shift.value) +
                               shift.variance * pow(drifted.values[BEFORE], 2);
    const struct judgement relative = test(&drifted, OWN_DRIFT);
    judgement.p = fmax(judgement.p, relative.p);
    judgement.low = fmin(judgement.low, relative.low);
    judgement.high = fmax(judgement.high, relative.high);
    return judgement;
}

// `shifts` is NULL unless drift is unknown.
static struct judgement judge_row(const struct experiment *experiment, size_t row,
                                  struct noise noise, const GArray *shifts)
{
    struct means means = means_of(experiment, row, noise);
    struct judgement judgement = test(&means, shifts ? COMMON_DRIFT + OWN_DRIFT : 0);
    if (row < experiment->rows && shifts) {
        const struct judgement apart = judge_against_others(&means, shifts, row);
        judgement = apart.p <= fmin(judgement.p, ALPHA) ? apart : judgement;
    } else if (row < experiment->rows) {
        judgement.p = fmin(judgement.p, p_beyond_common_noise(means));
    }
    judgement.deviation = design_run_count(&experiment->design) > SIDES
                              ? sqrt(noise.common + noise.own + means.excess)
                              : NAN;
    means.looks = 0;
    judgement.measured_high = test(&means, 0).high;
    return judgement;
}

static void give_verdict(struct judgement *judgement, bool found, double least)
{
    const bool excludes_zero = judgement->low > 0 || judgement->high < 0;
    judgement->found = found;
    judgement->verdict = found && judgement->values[BEFORE] == 0                 ? CHANGE_ADDED
                         : found && judgement->values[AFTER] == 0                ? CHANGE_REMOVED
                         : found && excludes_zero && judgement->change >= least  ? CHANGE_REGRESSED
                         : found && excludes_zero && judgement->change <= -least ? CHANGE_IMPROVED
                         : judgement->low >= -least && judgement->high <= least
                             ? CHANGE_UNCHANGED
                             : CHANGE_INCONCLUSIVE;
    if (judgement->verdict != CHANGE_INCONCLUSIVE)
        judgement->reason = REASON_NONE;
    else if (excludes_zero && judgement->p <= ALPHA)
        judgement->reason = found ? REASON_NEAR_MIN_EFFECT : REASON_MANY_ROWS;
    else
        judgement->reason = judgement->largest_noise;
}

// Weighted Benjamini-Hochberg: half of the weight is spread evenly, and half by cost.
static void give_verdicts(struct judgement *judgements, size_t rows, double least)
{
    double sum = 0;
    for (size_t row = 0; row < rows; row++)
        sum += judgements[row].values[BEFORE] + judgements[row].values[AFTER];
    g_autofree double *weighted = g_new0(double, rows + 1);
    for (size_t row = 0; row < rows; row++) {
        const double share = (judgements[row].values[BEFORE] + judgements[row].values[AFTER]) / sum;
        weighted[row] = judgements[row].p / (0.5 / (double)rows + (sum > 0 ? 0.5 * share : 0));
    }
    g_autofree double *sorted = g_memdup2(weighted, (rows + 1) * sizeof *weighted);
    qsort(sorted, rows, sizeof *sorted, order_double);
    size_t found = rows;
    while (found > 0 && sorted[found - 1] > ALPHA * (double)found)
        found--;
    for (size_t row = 0; row < rows; row++)
        give_verdict(&judgements[row],
                     found && weighted[row] <= sorted[found - 1] && judgements[row].p <= ALPHA,
                     least);
}

void statistics_judge(const struct experiment *experiment, struct judgement *judgements)
{
    const size_t rows = experiment->rows;
    g_autoptr(GArray) shifts =
        design_hides_drift(&experiment->design) ? list_shifts(experiment) : NULL;
    const struct noise noise = noise_of_rows(experiment);
    for (size_t row = 0; row < rows; row++)
        judgements[row] = judge_row(experiment, row, noise, shifts);
    give_verdicts(judgements, rows, experiment->least_effect);
    judgements[rows] = judge_row(experiment, rows, (struct noise){.own_freedom = INFINITY}, shifts);
    give_verdict(&judgements[rows], judgements[rows].p <= ALPHA, experiment->least_effect);
}
