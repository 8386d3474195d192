// The event that `record --latency` adds to a timer recording. Each of its samples is one load that
// was timed alone. docs/latency.md has the method.
//
// It is a bpf-output event. `config1` is the threshold of a miss in ns, and the lower half of
// `config2` is the step of the clock, or 0. A sample has the load's address, and as its weight the
// latency in ns. Its time is that of the tick at which its burst began, plus a few ns for order.
#pragma once

#include "memlens/backend.h"

// How an event's loads were timed. It is the upper half of the attr's `config2`.
enum timing_method {
    TIMED_BY_UPROBE,      // Only in older recordings.
    TIMED_IN_BURSTS,      // With the page already in the TLB.
    TIMED_WITH_PAGE_WALK, // In bursts too, but the latency includes any TLB miss.
};

enum {
    TIMED_HAS_STEP = 1,
    TIMED_FOLLOWS_POINTER = 2, // Its address depends on an earlier miss of the same instruction.
    TIMED_LINE_WAS_READ = 4,   // Its burst had read the line already, so its latency is exactly 0.
};

// The raw data of a sample.
struct timed_load_detail {
    int32_t step; // As in struct sample.
    uint8_t size, flags;
    uint16_t open_requests; // For a miss: how many could be in flight with it, itself included.
    uint32_t burst;         // Bursts are numbered from 1. It is 0 for TIMED_BY_UPROBE.
};

// What was measured of the machine, in ns.
struct timing_scale {
    uint32_t threshold;  // A slower load counts as a miss.
    uint32_t clock_step; // 0 for a fine clock.
};

// `timer` is the attr of the timer's event.
struct perf_event_attr timed_loads_attr(const struct perf_event_attr *timer,
                                        struct timing_scale scale, enum timing_method method);

bool timed_loads_claims(const struct event *event);

// What such an event measures. `timer` is static.
struct traits timed_loads_traits(const struct event *event, const struct traits *timer);

unsigned timed_loads_decode(struct decoder *decoder, const struct raw_sample *raws, unsigned count,
                            struct sample *samples, uint64_t outcomes[OUTCOME_COUNT]);
void timed_loads_explain(const struct traits *traits, GPtrArray *notes);
