// The buffer that the kernel writes one CPU's records to, and the few fields of those that the
// recorder needs without parsing a whole record.
#pragma once

#include "perfdata/format.h"
#include "perfdata/sideband.h"

struct ring {
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    size_t size; // Of the data: a power of two.
    int cpu;
};

// A round empties each ring once, up to where its head was when the round began.
struct round {
    const struct ring *rings;
    const uint64_t *heads;
    unsigned count;
    uint8_t *scratch; // For ring_next().
};

// How far the kernel has written, and how far we have read. Both only grow.
static inline uint64_t ring_head(const struct ring *ring)
{
    return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

static inline uint64_t ring_tail(const struct ring *ring)
{
    return ring->control->data_tail;
}

// The record at `*position`, which then moves past it, or NULL at `end`. A record that wraps
// around is put together in `scratch`, which has room for any.
static inline const uint8_t *ring_next(const struct ring *ring, uint64_t *position, uint64_t end,
                                       uint8_t *scratch)
{
    if (*position >= end)
        return NULL;
    // Sizes are multiples of 8, so a header never wraps.
    const size_t at = (size_t)(*position & (ring->size - 1)), before_wrap = ring->size - at;
    const size_t size = record_header(ring->data + at).size;
    if (size < sizeof(struct perf_event_header) || size > end - *position)
        return NULL;
    *position += size;
    if (size <= before_wrap)
        return ring->data + at;
    memcpy(scratch, ring->data + at, before_wrap);
    memcpy(scratch + before_wrap, ring->data, size - before_wrap);
    return scratch;
}

// Lets the kernel overwrite all before `position`.
static inline void ring_consume(const struct ring *ring, uint64_t position)
{
    __atomic_store_n(&ring->control->data_tail, position, __ATOMIC_RELEASE);
}

// The first fields of every sample that we ask for.
struct sample_start {
    struct perf_event_header header;
    uint64_t id, ip;
    uint32_t pid, tid;
    uint64_t time;
};

static inline struct sample_start sample_start_of(const uint8_t *sample)
{
    struct sample_start start;
    memcpy(&start, sample, sizeof start);
    return start;
}

// The sample_id at the end of every other record that we ask for.
struct trailer {
    uint32_t pid, tid;
    uint64_t time;
    uint32_t cpu, reserved;
    uint64_t id;
};

static inline uint64_t ring_record_time(const uint8_t *record)
{
    const struct perf_event_header header = record_header(record);
    if (header.type == PERF_RECORD_SAMPLE)
        return sample_start_of(record).time;
    struct trailer trailer = {0};
    if (header.size >= sizeof header + sizeof trailer)
        memcpy(&trailer, record + header.size - sizeof trailer, sizeof trailer);
    return trailer.time;
}

// Takes apart a side-band record, with its time. False for any other record, or a damaged one.
static inline bool ring_parse_sideband(const uint8_t *record, struct sideband *sideband)
{
    if (!sideband_is_record_type(record_header(record).type) || !sideband_parse(record, sideband))
        return false;
    sideband->timestamp = ring_record_time(record);
    return true;
}
