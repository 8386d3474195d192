// How much runs vary. All variances here are those of one run, relative to the square of its mean.
#pragma once

#include "views/diff/experiment.h"

// Of one row.
struct scatter {
    double observed; // Between its runs. For pairs, without what the two runs of a pair share.
    double sampling; // What sampling alone would give.
    double freedom;  // The degrees of freedom of `observed`. They may be 0.
};

// What rows typically have beyond their sampling noise.
struct noise {
    double common;      // It moves all rows of a run together.
    double own;         // It moves each row by itself.
    double own_freedom; // The degrees of freedom of that.
};

// A row with a larger sampling variance, or under about ten samples, says little about noise.
#define SAMPLING_VARIANCE_MAX 0.1

struct scatter noise_of_row(const struct experiment *experiment, size_t row);

// Pools the rows, but for those that vary far more than the others. The total is left out.
struct noise noise_of_rows(const struct experiment *experiment);
