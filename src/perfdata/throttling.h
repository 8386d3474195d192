// Adds up the time for which the kernel paused sampling. The records of different CPUs come in any
// order, so they are paired only at the end.
#pragma once

#include <glib.h>
#include <stdint.h>

// How many ns of sampling were lost between the times at which a pause began and ended.
uint64_t throttle_length(uint64_t start, uint64_t end);

// An empty list of records.
GArray *throttling_create(void);

// `record` is a PERF_RECORD_THROTTLE or a PERF_RECORD_UNTHROTTLE.
void throttling_add(GArray *records, const uint8_t *record);

// In ns, summed over all events and CPUs. It sorts the records.
uint64_t throttling_time(GArray *records);
