// Chooses a back end for this machine and user, and completes its plan. It opens events only to
// try them.
#pragma once

#include "memlens/plan.h"
#include "record/latency/calibration.h"

#define CLOCK_EVENTS 3 // They measure the clock rate: TSC, APERF and MPERF, in that order.

enum load_timing {
    TIMING_OFF,
    TIMING_IF_POSSIBLE, // Where the timer is used.
    TIMING_REQUIRED,
};

struct record_request {
    struct plan_request plan;      // `user` and `kernel` may both be unset.
    const struct backend *backend; // NULL for the best there is.
    GArray *pids;                  // Of struct range.
    char *cgroup;
    char **command; // It may be NULL, unless the scope is SCOPE_COMMAND.
    char *run_as;   // The user to run the command as, or NULL.
    int streams[3]; // The command's standard input, output and error. 0 for our own.
    char *output;
    uint64_t delay, duration; // In ns. 0 for none.
    uint64_t max_size;        // 0 for no limit.
    uint64_t cache_size;      // 0 for no cache.
    bool wait_all;            // Go on until all that the command started has ended too.
    bool measures_elapsed;    // See `elapsed` in struct record_result.
    bool compress;
    int pipe; // If it is not 0, the recording streams there, and `output` is not used.
    bool allocs;
    uint64_t alloc_threshold;
    enum load_timing load_timing;
};

struct setup {
    const struct backend *backend;
    struct plan_request request; // Narrowed to what the kernel permits.
    struct plan *plan;
    const struct plan_event *tracker; // A dummy event, which reports mappings and tasks.
    char *fallback;                   // Why there is no hardware back end, and the fix, or NULL.
    GArray *tasks;                    // Of struct task: the running ones to follow, or NULL.
    int cgroup;           // A descriptor of the cgroup that the kernel is to follow, or -1.
    size_t period_offset; // Where a sample has its period. The events of one back end agree in it.
    struct burst_program *burst_program; // For timing loads, or NULL.
    struct timing_scale scale;           // This and `speed` are measured only if loads are timed.
    struct machine_speed speed;
    char *no_timing; // With TIMING_IF_POSSIBLE: why no loads are timed, and the fix, or NULL.
};

struct setup *setup_create(struct host *host, const struct record_request *request, GError **error);
void setup_destroy(struct setup *setup);
DEFINE_CLEANUP(setup)

// Whether the event is opened once for a task, and not once for each CPU. One that writes no
// records can be, which spares each new thread a copy of it for every CPU.
bool setup_opens_for_any_cpu(const struct setup *setup, const struct plan_event *event);
