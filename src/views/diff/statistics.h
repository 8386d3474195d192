// Decides which rows changed between two sets of runs. docs/diff.md gives the method.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum side {
    BEFORE,
    AFTER,
    SIDES,
};

// In the order in which rows are shown.
enum change_verdict {
    CHANGE_REGRESSED,
    CHANGE_ADDED,
    CHANGE_IMPROVED,
    CHANGE_REMOVED,
    CHANGE_INCONCLUSIVE,
    CHANGE_UNCHANGED,
};

extern const char *const change_verdict_names[];

// One row in one run.
struct estimate {
    double value, variance;
};

struct judgement {
    double values[SIDES];  // The mean over each side's runs.
    double margins[SIDES]; // Half the width of each one's 95% interval. It may be infinite.
    double change;         // after / before - 1, or NAN if before is 0.
    double low, high;      // Its 95% interval. `high` may be infinite.
    double p;
    double visible; // The smallest change that would be detected with 80% power.
    enum change_verdict verdict;
};

static inline double judgement_difference(const struct judgement *judgement)
{
    return judgement->values[AFTER] - judgement->values[BEFORE];
}

struct experiment {
    size_t runs[SIDES];
    size_t rows;
    const struct estimate
        *estimates; // By row, with the total last. Within a row, by run, before first.
    double least_effect;
};

// Fills in a judgement for each row, and one for the total. Returns the relative standard deviation
// between runs, beyond their sampling noise, or NAN with one run a side.
double statistics_judge(const struct experiment *experiment, struct judgement *judgements);
