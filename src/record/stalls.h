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
    uint64_t time, on_cpu, on_run_queue; // The thread's totals at the last call.
    uint64_t longest[STALL_CAUSES];      // The most that each cause took between two calls.
};

// The thread that empties the rings calls these before and after each wait for them. It also calls
// the first when sampling begins.
void stalls_end_work(struct stalls *stalls);
void stalls_end_sleep(struct stalls *stalls, uint64_t timeout);

// Adds a sentence with the cause of the losses and the fix, unless the kernel does not tell.
void stalls_explain_loss(struct stalls *stalls, GPtrArray *notes);
