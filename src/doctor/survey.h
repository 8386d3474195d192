// Finds what this user can sample on this machine, by planning it as the recorder would.
#pragma once

#include "doctor/diagnosis.h"
#include "memlens/backend.h"
#include "memlens/plan.h"

// Returns the back end that `memlens record` would use, or NULL if it would fail.
const struct backend *survey_machine(struct host *host, enum raw_data raw, GArray *checks);
