// CPU time of the recorded tasks that has no samples, and why.
#pragma once

#include <glib.h>
#include <stdint.h>

enum shortfall_cause {
    // Each new thread's timer starts with a whole period, so one that ends sooner is never sampled.
    SHORTFALL_SHORT_THREADS,
    // The kernel removes a process's events when it executes a setuid or unreadable program.
    SHORTFALL_DETACHED,
    SHORTFALL_THROTTLED,
    SHORTFALL_OTHER,
    SHORTFALL_CAUSES,
};

// ATTACHMENT_SHORTFALL holds one, in a recording that missed much. Times are in ns. In older
// recordings it ends before `missed`, and short threads are the only cause.
struct shortfall {
    uint64_t used, sampled, period;
    uint64_t threads;                  // That ended during the recording.
    uint64_t missed[SHORTFALL_CAUSES]; // 0 for a cause that is not worth telling.
    char detached[64];                 // Such as "sudo, ping", where the names are known.
};

// What was missed, and the fix. The caller frees it. NULL if `attachment` is NULL or damaged.
char *shortfall_describe(GBytes *attachment);
