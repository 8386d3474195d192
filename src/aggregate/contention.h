// Collects which threads touch which bytes of which cache line.
#pragma once

#include "aggregate/collector.h"

// One thread's accesses to one offset, from one instruction.
struct line_access {
    struct place_in_memory place;
    uint32_t tid, image_id;
    struct site site; // With the members above, it is the key in an intern table.

    uint32_t line; // An index in `lines`.
    uint32_t thread_name, object;
    uint32_t samples, writes, hitm, store_misses;
    // Samples for which another thread had one in the same line within a few ms, and those of them
    // in which the two used some of the same bytes.
    uint32_t meetings, overlaps;
    uint32_t cpu;
    uint64_t first_time, last_time;
    double cost; // Weighted.

    // With these, line_access_object() asks the allocation log, which most views never need to
    // read.
    struct locator *locator; // It also tells recordings apart.
    uint64_t time;
    uint8_t size;
    bool many_cpus;
    enum precision precision;
};

struct contention {
    struct intern_table *line_accesses, *lines;
    // There were too many, so a line was taken up only once two threads had met on it.
    bool crowded;
    bool all_samples;
    struct contention_sketch *sketch;
};

// Its options are a bool, for `all_samples`. Without that it sees, of the hardware's samples, only
// those that suggest contention: HITM loads, and writes that missed.
extern const struct collector contention_collector;

// The accesses to the lines that several threads used, by recording, address, thread and site.
GPtrArray *contention_shared_accesses(const struct contention *contention);

const struct object *line_access_object(const struct line_access *line_access,
                                        struct data_objects *objects);
