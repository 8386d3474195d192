// Whether a comparison can be taken at its word. The recordings may be damaged, and a lower cost
// may have been bought with more computing, or be due to a quieter machine.
#pragma once

#include "views/diff/results.h"

// False, with a warning, if the recordings lack samples or were not measured alike.
bool comparison_is_reliable(const struct comparison *comparison);

// Fills in `elapsed`, `cpu_time` and `control`, and warns if the control moved.
void cross_checks_judge(struct comparison *comparison);
