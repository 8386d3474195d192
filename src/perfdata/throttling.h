// Adds up the time for which the kernel paused sampling. The records of different CPUs come in any
// order, so they are paired only at the end.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

// A PERF_RECORD_THROTTLE or a PERF_RECORD_UNTHROTTLE.
struct throttle {
    uint64_t time;
    uint64_t id;     // Inherited events share it.
    uint64_t stream; // One event on one CPU or thread.
    bool ends;
};

struct throttle throttle_parse(const uint8_t *record);

// How many ns of sampling were lost between a record that began a pause and the next.
uint64_t throttle_length(uint64_t start, uint64_t end);

// An empty list of records.
GArray *throttling_create(void);

void throttling_add(GArray *records, const uint8_t *record);

// In ns, summed over all events and CPUs. It sorts the records.
uint64_t throttling_time(GArray *records);
