// Why a row changed: in how many misses it has, in what each costs, in where they are served,
// in its page walks, or in work that uses no memory.
#pragma once

#include "views/diff/results.h"

// Fills in the figures of `difference` that follow its judgement.
void explanation_compute(const struct comparison *comparison, struct difference *difference);

// The same in words, or NULL. The caller frees it.
char *explanation_describe(const struct comparison *comparison,
                           const struct difference *difference);

// Such as "+12%", or "363 times" for a large one.
char *change_describe(double change);

// Such as "+8.1% to +16%".
char *change_describe_interval(const struct judgement *judgement);

// Such as "+12% (+8.1% to +16%)".
char *change_describe_with_interval(const struct judgement *judgement);
