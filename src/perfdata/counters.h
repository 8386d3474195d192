// What the whole machine was doing, once a second.
#pragma once

#include <stdint.h>

enum counter {
    COUNTER_USER_CPU, // In ticks, like the next two.
    COUNTER_SYSTEM_CPU,
    COUNTER_ALL_CPU,
    COUNTER_FREE, // In bytes, like the next.
    COUNTER_CACHED,
    COUNTER_FAULTS,
    COUNTER_HUGE_FAULTS,
    COUNTER_COMPACTION_STALLS,
    COUNTER_COUNT,
};

#define NOT_COUNTED UINT64_MAX

// A recording holds it as it is, so new counters go at the end.
struct counters {
    uint64_t time;
    uint64_t values[COUNTER_COUNT];
};
