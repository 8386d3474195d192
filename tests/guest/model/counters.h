// Intel's performance counters on one CPU.
#pragma once

#include "pebs.h"

enum {
    MAX_FIXED_COUNTERS = 4,
    COUNTER_BITS = 48,
};

// The layout of the global control and status registers.
union counter_set {
    uint64_t word;
    struct {
        uint64_t general : 32; // A bit for each counter.
        uint64_t fixed : 16;
        uint64_t : 14;
        uint64_t pebs_buffer : 1;
    };
};

struct counters {
    const struct processor *processor;
    union counter_set running[2]; // In kernel mode, and in user mode.
    union counter_set enabled, overflowed, pebs_enabled;
    uint8_t until_record[MAX_COUNTERS]; // In events. Zero unless an overflow has armed PEBS.
    bool masked;                        // No further interrupt is raised.
    uint64_t select[MAX_COUNTERS], count[MAX_COUNTERS];
    uint64_t fixed_control, fixed_count[MAX_FIXED_COUNTERS];
    uint64_t latency_threshold, debug_store;
    uint64_t random;
    union pebs_groups pebs_groups;
};

// Each returns false for a register that is not the counters'.
bool counters_read_msr(struct counters *counters, uint32_t msr, uint64_t *value);
bool counters_write_msr(struct counters *counters, uint32_t msr, uint64_t value);

// The result of RDPMC, for that value of ECX.
uint64_t counters_read(const struct counters *counters, uint32_t index);

// Adds the access's events, and writes records or raises an interrupt for those that overflow.
void counters_count(struct counters *counters, const struct access *access,
                    const struct outcome *outcome);
