// The processors that can be emulated, and how their PMUs differ.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// CPUID 0x8000001b, EAX.
union ibs_capabilities {
    uint32_t word;
    struct {
        uint32_t basic : 10; // All that Zen 3 has.
        uint32_t op_data4 : 1;
        uint32_t zen4_extensions : 1;
        uint32_t load_latency_filter : 1;
        uint32_t disable_bit : 1;
        uint32_t fetch_latency_filter : 1;
        uint32_t privilege_filter : 1;
        uint32_t streaming_stores : 1;
        uint32_t : 2;
        uint32_t page_size_field : 1;
    };
};

struct processor {
    const char *name;
    union ibs_capabilities ibs; // Zero for Intel. The rest is zero for AMD.
    unsigned pmu_version, counters, fixed_counters;
    bool adaptive_pebs;    // A record holds only the groups of fields that were asked for.
    bool two_latencies;    // A record has the cache's latency beside the instruction's.
    uint8_t tlb_miss_code; // The event select of DTLB_LOAD_MISSES.
};

// Returns NULL for an unknown name.
const struct processor *processor_named(const char *name);
