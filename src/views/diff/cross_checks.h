// A lower cost may have been bought with more computing, or be due to a quieter machine.
#pragma once

#include "views/diff/results.h"

// Fills in `cpu_time` and `control`, once the total is judged, and warns if the control moved.
void cross_checks_judge(struct comparison *comparison, bool reliable);
