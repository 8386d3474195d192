// Reads the kernel's statistics.
#pragma once

#include "memlens/host.h"
#include "perfdata/counters.h"

struct counters system_counters_read(struct host *host);

// Of uint64_t, by CPU: the ns that it has been idle since the machine started.
GArray *system_counters_idle_times(struct host *host);

// The ns that all CPUs worked between two readings, or 0 if they do not tell.
uint64_t system_counters_busy_time(const struct counters *first, const struct counters *last);
