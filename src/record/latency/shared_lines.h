// Finds the cache lines of a burst that a thread on another CPU is using too, by comparing it with
// that thread's latest bursts.
#pragma once

#include "memlens/event.h"
#include "record/latency/dataflow.h"

struct shared_lines;

struct line_sharing {
    uint16_t interval; // The other CPU takes the line away once in this many instructions, or 0.
    bool is_true;      // Both threads mostly use the same bytes.
};

// It is freed with g_free().
struct shared_lines *shared_lines_create(void);

// Sets `sharing[i]` for each line `i` of the burst that began at `tick`.
void shared_lines_add(struct shared_lines *shared, const struct raw_sample *tick, uint32_t space,
                      const struct dataflow *flow, struct line_sharing *sharing);
