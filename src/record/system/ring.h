// The buffer that the kernel writes one CPU's records to.
#pragma once

#include <linux/perf_event.h>
#include <stddef.h>
#include <stdint.h>

struct ring {
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    size_t size; // Of the data: a power of two.
};

// How far the kernel has written, and how far we have read. Both only grow.
uint64_t ring_head(const struct ring *ring);
uint64_t ring_tail(const struct ring *ring);

// The record at `*position`, which then moves past it, or NULL at `end`. A record that wraps
// around is put together in `scratch`, which has room for any.
const uint8_t *ring_next(const struct ring *ring, uint64_t *position, uint64_t end,
                         uint8_t *scratch);

// Lets the kernel overwrite all before `position`.
void ring_consume(const struct ring *ring, uint64_t position);
