// Where the recorder finds the few fields that it needs, without parsing a whole sample.
#pragma once

#include <linux/perf_event.h>
#include <stddef.h>
#include <stdint.h>

// The first fields of every sample that we ask for.
struct sample_start {
    struct perf_event_header header;
    uint64_t id, ip;
    uint32_t pid, tid;
    uint64_t time;
};

// The sample_id at the end of every other record that we ask for.
struct trailer {
    uint32_t pid, tid;
    uint64_t time;
    uint32_t cpu, reserved;
    uint64_t id;
};

// After the first fields of a sample come the data address if `sample_type` has one, the CPU, and
// then the period.
static inline size_t sample_period_offset(uint64_t sample_type)
{
    return sizeof(struct sample_start) +
           sizeof(uint64_t) * (sample_type & PERF_SAMPLE_ADDR ? 2 : 1);
}
