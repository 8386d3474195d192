// The decision of --fail-above, and whether the runs so far are enough for one.
#pragma once

#include "views/diff/results.h"

// Sets `gate`, its reason, and `trips` wherever that holds. Call it before any row is dropped.
void gate_decide(struct comparison *comparison);

// After that, and also without a gate.
enum progress_of_runs gate_progress(struct comparison *comparison);
