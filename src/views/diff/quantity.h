// What a comparison compares: a column that adds up, scaled by the period to a figure for the run.
#pragma once

#include "query/column.h"
#include "views/diff/statistics.h"

// Takes a name as --sort does. A bare metric, such as tlb_refill, stands for its sum.
bool quantity_parse(const char *name, struct column *column, GError **error);

// Fails unless the recording has such a figure.
bool quantity_check(struct column column, const struct profile *profile, GError **error);

bool quantity_is_cost(struct column column);

// Its sum over all the operations that the samples stand for.
struct estimate quantity_estimate(struct column column, const struct tally *tally);
