// Times a command. It has a thread of its own, since the recorder may be busy for milliseconds when
// the command ends.
#pragma once

#include "memlens/cleanup.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct stopwatch;

// Starts now, and stops when the child `pid` ends. The thread keeps the caller's blocked signals.
struct stopwatch *stopwatch_create(pid_t pid);
void stopwatch_destroy(struct stopwatch *stopwatch);
DEFINE_CLEANUP(stopwatch)

// In ns. With `until_now`, or if the child still runs, that is the time up to the present.
uint64_t stopwatch_read(const struct stopwatch *stopwatch, bool until_now);
