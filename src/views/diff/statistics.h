// Decides which rows changed between two sets of runs. docs/compare.md gives the method.
#pragma once

#include "views/diff/experiment.h"

enum change_verdict {
    CHANGE_REGRESSED,
    CHANGE_ADDED,
    CHANGE_IMPROVED,
    CHANGE_REMOVED,
    CHANGE_INCONCLUSIVE,
    CHANGE_UNCHANGED,
};

extern const char *const change_verdict_names[];

// Why a verdict is inconclusive.
enum reason {
    REASON_NONE,
    REASON_FEW_SAMPLES,
    REASON_FEW_RUNS,
    REASON_RUNS_VARY,
    REASON_ONE_RUN,
    REASON_MANY_ROWS,
    REASON_NEAR_MIN_EFFECT,
    REASON_UNRELIABLE,
};

struct reason_text {
    const char *key;
    const char *text; // The reason, and what would settle it.
};

extern const struct reason_text inconclusive_reasons[];

struct judgement {
    double values[SIDES];  // The mean over each side's runs.
    double margins[SIDES]; // Half the width of each one's 95% interval. It may be infinite.
    double change;         // after / before - 1, or NAN if before is 0.
    double low, high;      // Its 95% interval. `high` may be infinite.
    // `high` for the noise that was measured: with no allowance for drift, or for repeated looks.
    double measured_high;
    double p;
    bool found;     // It differs from no change, even for one of so many rows.
    double visible; // The smallest change that would be detected with 80% power.
    // The relative standard deviation between runs, beyond their sampling noise. NAN with one run
    // of each side.
    double deviation;
    enum change_verdict verdict;
    enum reason reason;
    enum reason largest_noise; // What most widens the interval, whatever the verdict.
};

static inline double judgement_difference(const struct judgement *judgement)
{
    return judgement->values[AFTER] - judgement->values[BEFORE];
}

// 1 if it regressed or was added, -1 if it improved or was removed, and otherwise 0.
static inline int judgement_direction(const struct judgement *judgement)
{
    return judgement->verdict <= CHANGE_ADDED ? 1 : judgement->verdict <= CHANGE_REMOVED ? -1 : 0;
}

// For figures of recordings that cannot be compared.
static inline void judgement_withdraw(struct judgement *judgement)
{
    judgement->found = false;
    judgement->verdict = CHANGE_INCONCLUSIVE;
    judgement->reason = REASON_UNRELIABLE;
}

// Fills in a judgement for each row, and one for the total.
void statistics_judge(const struct experiment *experiment, struct judgement *judgements);
