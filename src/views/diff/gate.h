// The decision of --fail-above.
#pragma once

#include "views/diff/results.h"

// Sets `gate`, its reason, and `trips` wherever that holds. Call it before any row is dropped.
void gate_decide(struct comparison *comparison, bool reliable);
