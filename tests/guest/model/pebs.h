// Intel's PEBS records, and the buffer in the guest's memory that they go to.
#pragma once

#include "access.h"
#include "processors.h"

enum {
    MAX_COUNTERS = 8
};

// The groups of fields that an adaptive record has beside the basic one.
union pebs_groups {
    uint64_t word;
    struct {
        uint64_t memory : 1;
        uint64_t registers : 1;
    };
};

struct pebs_request {
    const struct processor *processor;
    uint64_t debug_store; // The address of the buffer's description.
    unsigned counter;
    union pebs_groups groups;
};

// The cycles from a load's dispatch to its data, which the threshold applies to.
static inline unsigned pebs_load_latency(const struct outcome *outcome)
{
    enum {
        L1_LATENCY = 5
    };
    return L1_LATENCY + outcome->latency + outcome->tlb_refill;
}

// Adds a record if there is room, and sets `count` to the counter's reset value. Returns whether
// the buffer is now full enough for an interrupt.
bool pebs_write(const struct pebs_request *request, const struct access *access,
                const struct outcome *outcome, uint64_t *count);
