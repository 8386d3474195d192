// The figures of two sets of runs, as the statistics see them.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum side {
    BEFORE,
    AFTER,
    SIDES,
};

// One row in one run.
struct estimate {
    double value, variance; // The variance is that of sampling.
    double drift; // A variance that this row is assumed to have too, if a side has one run.
};

// How the runs were made.
struct design {
    size_t runs[SIDES];
    bool paired;     // The nth runs of the two sides were made one right after the other.
    bool sequential; // The result was looked at between runs, to decide whether to go on.
};

struct experiment {
    struct design design;
    size_t rows;
    // By row, with the total last. Within a row, by run, before first.
    const struct estimate *estimates;
    double least_effect;
};

static inline size_t design_run_count(const struct design *design)
{
    return design->runs[BEFORE] + design->runs[AFTER];
}

// With one run of a side, nothing shows how far the machine's speed drifted between the sides.
static inline bool design_hides_drift(const struct design *design)
{
    return design->runs[BEFORE] == 1 || design->runs[AFTER] == 1;
}

static inline const struct estimate *experiment_runs(const struct experiment *experiment,
                                                     size_t row, enum side side)
{
    return experiment->estimates + row * design_run_count(&experiment->design) +
           (side == AFTER ? experiment->design.runs[BEFORE] : 0);
}

// The mean of a side's values, and of their variances.
static inline struct estimate experiment_mean(const struct experiment *experiment, size_t row,
                                              enum side side)
{
    const struct estimate *runs = experiment_runs(experiment, row, side);
    const size_t count = experiment->design.runs[side];
    struct estimate mean = {0};
    for (size_t run = 0; run < count; run++) {
        mean.value += runs[run].value / (double)count;
        mean.variance += runs[run].variance / (double)count;
        mean.drift += runs[run].drift / (double)count;
    }
    return mean;
}
