// Measures the rate of the cores' clock while the workload runs, for --unit ns.
//
// It counts three registers of the kernel's msr PMU. TSC ticks at a fixed rate. MPERF ticks at that
// rate too, but only while the core is not idle, and APERF ticks with the core's real clock. So the
// rate is APERF / MPERF * TSC / time. Unlike cycles / time, that is right on a CPU that is partly
// idle. And it takes no performance counter, so the events that sample never have to take turns.
#pragma once

#include "memlens/plan.h"

#define CLOCK_EVENTS 3 // TSC, APERF and MPERF, in that order.

// Appends those for the CPUs of each PMU that samples, so that a hybrid has a rate for each kind of
// core. Returns how many: 0 if the machine lacks them, or the user may not count kernel time.
unsigned clock_events_add(struct host *host, const struct plan_request *request, struct plan *plan);
