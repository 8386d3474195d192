// The back end for machines that cannot sample memory operations: a CPU clock, and a step back from
// each sampled address to the instruction that had just finished. See docs/timer.md.
#pragma once

#include "memlens/backend.h"

extern const struct backend timer_backend;

bool timer_plan(struct host *host, const struct plan_request *request, struct plan *plan,
                GError **error);

// x86's numbers for PERF_SAMPLE_REGS_USER. A recording must read on any machine, so they are ours.
#define REGISTER_FLAGS 9
#define TIMER_REGISTERS 0xff03ff // The general ones, the instruction pointer and the flags.
