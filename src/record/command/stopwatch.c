#include "record/command/stopwatch.h"

#include "base/quantity.h"
#include "record/system/priority.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

// The thread has a reference too, since the child may outlive the recording.
struct stopwatch {
    pid_t pid;
    uint64_t start;
    _Atomic uint64_t end;
};

static void *wait_for_end(void *context)
{
    struct stopwatch *stopwatch = context;
    priority_raise_above_recorder();
    siginfo_t child;
    TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)stopwatch->pid, &child, WEXITED | WNOWAIT));
    stopwatch->end = now_in_ns();
    stopwatch_destroy(stopwatch);
    return NULL;
}

struct stopwatch *stopwatch_create(pid_t pid)
{
    struct stopwatch *stopwatch = g_atomic_rc_box_new0(struct stopwatch);
    stopwatch->pid = pid;
    g_thread_unref(g_thread_new("stopwatch", wait_for_end, g_atomic_rc_box_acquire(stopwatch)));
    stopwatch->start = now_in_ns();
    return stopwatch;
}

void stopwatch_destroy(struct stopwatch *stopwatch)
{
    g_atomic_rc_box_release(stopwatch);
}

uint64_t stopwatch_read(const struct stopwatch *stopwatch, bool until_now)
{
    const uint64_t end = stopwatch->end;
    return (end > stopwatch->start && !until_now ? end : now_in_ns()) - stopwatch->start;
}
