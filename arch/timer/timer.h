// The back end for machines that cannot sample memory operations: a CPU clock, and a step back from
// each sampled address to the instruction that had just finished. See docs/timer.md.
#pragma once

#include "memlens/backend.h"

extern const struct backend timer_backend;

bool timer_plan(struct host *host, const struct plan_request *request, struct plan *plan,
                GError **error);
