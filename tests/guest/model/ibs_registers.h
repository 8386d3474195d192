// The layout of IBS's registers. It is written apart from arch/amd/registers.h on purpose, so that
// a mistake in one shows up as a difference.
#pragma once

#include <stdint.h>

#define MSR_IBS_FIRST 0xc0011030

// Offsets from MSR_IBS_FIRST.
enum {
    IBS_OP_CONTROL = 3,
    IBS_OP_RIP,
    IBS_OP_DATA,
    IBS_OP_DATA2,
    IBS_OP_DATA3,
    IBS_LINEAR_ADDRESS,
    IBS_PHYSICAL_ADDRESS,
    IBS_INTERRUPT,
    IBS_OP_CONTROL2 = 14,
};

union op_control {
    uint64_t word;
    struct {
        uint64_t period_low : 16; // Bits 4 to 19 of the period.
        uint64_t l3_miss_only : 1;
        uint64_t enabled : 1;
        uint64_t valid : 1;
        uint64_t counts_ops : 1;
        uint64_t period_high : 7;
        uint64_t : 5;
        uint64_t count : 27;
        uint64_t latency_threshold : 4; // In units of 128 cycles, less one.
        uint64_t latency_filter : 1;
    };
};

// From Zen 6 on.
union op_control2 {
    uint64_t word;
    struct {
        uint64_t disabled : 1;
        uint64_t drop_lower_half : 1; // Of the address space, by the instruction's address.
        uint64_t drop_upper_half : 1;
        uint64_t streaming_stores_only : 1;
    };
};

union op_data {
    uint64_t word;
    struct {
        uint64_t completion_to_retire : 16;
        uint64_t tag_to_retire : 16;
    };
};

enum {
    SOURCE_NONE = 0,
    SOURCE_OWN_COMPLEX = 1, // From Zen 4 on: L3, or a core that shares it.
    SOURCE_OWN_NODE = 2,    // Before Zen 4: any cache of this node.
    SOURCE_DRAM = 3,
};

union op_data2 {
    uint64_t word;
    struct {
        uint64_t source : 3;
        uint64_t : 2;
        uint64_t not_modified : 1;
    };
};

union op_data3 {
    uint64_t word;
    struct {
        uint64_t load : 1;
        uint64_t store : 1;
        uint64_t tlb_miss : 1;
        uint64_t second_tlb_miss : 1;
        uint64_t page_2m : 1;
        uint64_t page_1g : 1;
        uint64_t : 1;
        uint64_t l1_miss : 1;
        uint64_t : 8;
        uint64_t no_buffer_allocated : 1;
        uint64_t linear_valid : 1;
        uint64_t physical_valid : 1;
        uint64_t : 1;
        uint64_t l2_miss : 1;
        uint64_t : 1;
        uint64_t width : 4; // One more than the size's logarithm.
        uint64_t open_requests : 6;
        uint64_t miss_latency : 16;
        uint64_t tlb_refill_latency : 16;
    };
};

union ibs_interrupt {
    uint64_t word;
    struct {
        uint64_t vector_table_entry : 4;
        uint64_t : 4;
        uint64_t valid : 1;
    };
};
