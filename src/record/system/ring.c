#include "record/system/ring.h"

#include "perfdata/format.h"

uint64_t ring_head(const struct ring *ring)
{
    return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

uint64_t ring_tail(const struct ring *ring)
{
    return ring->control->data_tail;
}

const uint8_t *ring_next(const struct ring *ring, uint64_t *position, uint64_t end,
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

void ring_consume(const struct ring *ring, uint64_t position)
{
    __atomic_store_n(&ring->control->data_tail, position, __ATOMIC_RELEASE);
}
