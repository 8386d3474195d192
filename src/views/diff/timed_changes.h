// Verdicts on the figures of timed loads: the miss rate, the latency of a miss, and the page walk.
#pragma once

#include "views/diff/results.h"

// Fills in `timed` for the total and for each row that has the figure on both sides. Call it before
// any row is dropped.
void timed_changes_judge(struct comparison *comparison);
