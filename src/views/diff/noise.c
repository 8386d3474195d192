#include "views/diff/noise.h"

#include "base/order.h"

#include <glib.h>
#include <math.h>

// Caps a row's weight, so that the largest row does not decide the pooled noise alone.
#define TYPICAL_VARIANCE (0.03 * 0.03)
// A row whose variance is this many times the median is noisy for a reason of its own.
#define OUTLIER_FACTOR 9

// Also fills `deviations`, which has room for one of each run: how far each is from the mean of its
// side. They are scaled so that their squares add up to `observed`.
static struct scatter measure(const struct experiment *experiment, size_t row, double *deviations)
{
    const struct design *design = &experiment->design;
    const size_t count = design_run_count(design);
    struct scatter scatter = {0};
    double *next = deviations, runs = 0, sides = 0;
    for (enum side side = BEFORE; side < SIDES; side++) {
        const struct estimate mean = experiment_mean(experiment, row, side);
        for (size_t run = 0; run < design->runs[side]; run++)
            *next++ = mean.value > 0
                          ? experiment_runs(experiment, row, side)[run].value / mean.value - 1
                          : 0;
        if (mean.value > 0) {
            scatter.sampling +=
                (double)design->runs[side] * mean.variance / (mean.value * mean.value);
            runs += (double)design->runs[side];
            sides++;
        }
    }
    scatter.sampling /= runs;
    scatter.freedom = runs - sides;
    if (design->paired && sides == SIDES) {
        const size_t pairs = design->runs[BEFORE];
        scatter.freedom /= 2;
        for (size_t pair = 0; pair < pairs; pair++) {
            deviations[pair] = (deviations[pairs + pair] - deviations[pair]) / G_SQRT2;
            deviations[pairs + pair] = 0;
        }
    }
    for (size_t run = 0; run < count; run++) {
        deviations[run] /= sqrt(fmax(scatter.freedom, 1));
        scatter.observed += deviations[run] * deviations[run];
    }
    return scatter;
}

struct scatter noise_of_row(const struct experiment *experiment, size_t row)
{
    g_autofree double *deviations = g_new0(double, design_run_count(&experiment->design));
    return measure(experiment, row, deviations);
}

static double weight_of(struct scatter scatter)
{
    return scatter.sampling < SAMPLING_VARIANCE_MAX && scatter.freedom > 0
               ? 1 / (scatter.sampling + TYPICAL_VARIANCE)
               : 0;
}

// The most that a row's variance times its weight may be. Of two rows, the steadier sets it.
static double outlier_limit(const struct experiment *experiment)
{
    g_autoptr(GArray) ratios = g_array_new(false, false, sizeof(double));
    for (size_t row = 0; row < experiment->rows; row++) {
        const struct scatter scatter = noise_of_row(experiment, row);
        const double ratio = scatter.observed * weight_of(scatter);
        if (weight_of(scatter) > 0)
            g_array_append_val(ratios, ratio);
    }
    g_array_sort(ratios, order_double);
    return OUTLIER_FACTOR *
           (ratios->len ? fmax(g_array_index(ratios, double, (ratios->len - 1) / 2), 1) : 1);
}

// The common part is the variance of the rows' weighted mean, less what their sampling adds to it.
struct noise noise_of_rows(const struct experiment *experiment)
{
    const size_t count = design_run_count(&experiment->design);
    const double limit = outlier_limit(experiment);
    g_autofree double *deviations = g_new0(double, count), *shifts = g_new0(double, count);
    double excess = 0, sampling = 0, weights = 0, squares = 0, fourths = 0, freedom = 0;
    for (size_t row = 0; row < experiment->rows; row++) {
        const struct scatter scatter = measure(experiment, row, deviations);
        const double weight = weight_of(scatter), square = weight * weight;
        if (weight == 0 || scatter.observed * weight > limit)
            continue;
        for (size_t run = 0; run < count; run++)
            shifts[run] += weight * deviations[run];
        excess += square * (scatter.observed - scatter.sampling);
        sampling += square * scatter.sampling;
        freedom += square * scatter.freedom;
        weights += weight;
        squares += square;
        fourths += square * square;
    }
    if (weights == 0)
        return (struct noise){.own_freedom = INFINITY};
    double shared = -sampling;
    for (size_t run = 0; run < count; run++)
        shared += shifts[run] * shifts[run];
    const double common = fmax(shared / (weights * weights), 0);
    return (struct noise){common, fmax(excess / squares - common, 0), freedom * squares / fourths};
}
