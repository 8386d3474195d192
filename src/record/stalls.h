// Finds out what kept the recorder from emptying the rings, to explain lost samples.
#pragma once

#include <glib.h>
#include <stdint.h>

enum stall_cause {
    STALL_WORKING,
    STALL_RUN_QUEUE, // It was ready to run, but other threads had the CPUs.
    STALL_BLOCKED,
    STALL_CAUSES,
};

// Start with zeros. Times are in ns.
struct stalls {
    uint64_t time, on_cpu, on_run_queue; // The thread's totals at the end of the last round.
    uint64_t longest[STALL_CAUSES];      // The most that each cause took of one round.
};

// Call it before the first round and after each, from the thread that empties the rings. `sleep` is
// the longest that it meant to sleep since the last call.
void stalls_end_round(struct stalls *stalls, uint64_t sleep);

// Adds a sentence with the cause of the losses and the fix, unless the kernel does not tell.
void stalls_explain_loss(const struct stalls *stalls, GPtrArray *notes);
