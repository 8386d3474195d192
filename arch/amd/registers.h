// PERF_SAMPLE_RAW of the ibs_op PMU: a word of capabilities, and then the registers as they were,
// valid or not. Only the fields that we use have names.
#pragma once

#include <stdint.h>

union ibs_caps {
    uint32_t word;
    struct {
        uint32_t present : 1, : 1, samples_ops : 1, : 4, has_rip_invalid : 1, : 3, zen4 : 1, : 7,
            new_tlb_encoding : 1;
    };
};

// attr.config has the same layout.
union ibs_control {
    uint64_t word;
    struct {
        uint64_t : 16, l3_miss_only : 1, enabled : 1, valid : 1, counts_ops : 1;
    };
};

// attr.config1.
union ibs_filters {
    uint64_t word;
    struct {
        uint64_t load_latency : 12, streaming_stores : 1;
    };
};

union ibs_data {
    uint64_t word;
    struct {
        uint64_t : 16, tag_to_retire : 16, : 6, rip_invalid : 1;
    };
};

union ibs_data2 {
    uint64_t word;
    struct {
        uint64_t source_low : 3, : 1, remote_node : 1, owned : 1, source_high : 2;
    };
};

union ibs_data3 {
    uint64_t word;
    struct {
        uint64_t load : 1, store : 1, l1_tlb_miss : 1, : 1, page_2m : 1, page_1g : 1, : 1,
            dc_miss : 1;
        uint64_t misaligned : 1, : 5, uncacheable : 1, locked : 1;
        uint64_t no_miss_buffer : 1, linear_valid : 1, physical_valid : 1, : 1;
        uint64_t l2_miss : 1, prefetch : 1, width : 4, open_requests : 6;
        uint64_t dc_miss_latency : 16, tlb_refill_latency : 16;
    };
};

// It is read where it lies in a record, which may be at any address. Later CPUs add more.
struct __attribute__((packed, may_alias)) ibs_registers {
    union ibs_caps caps;
    union ibs_control control;
    uint64_t rip;
    union ibs_data data;
    union ibs_data2 data2;
    union ibs_data3 data3;
    uint64_t linear_address, physical_address;
};
