// A model of an out-of-order CPU. It runs a burst twice: with the waits that its accesses have, and
// as if each hit L1.
#pragma once

#include "record/latency/dataflow.h"

// A time in ps in each of the two runs.
struct model_time {
    int32_t slow, fast;
};

#define FORWARDING_CYCLES 12 // That a load loses if a store cannot pass its data on.
#define CONFLICT_CYCLES 10   // That L2 takes longer than L1.

// Sets `retired[i]` to when node `i` retires, and `retired[0]` to 0.
void cpu_model_run(const struct dataflow *flow, uint32_t cycle_ps, struct model_time *retired);
