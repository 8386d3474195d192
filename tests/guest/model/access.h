// One load or store, as the emulator reports it and the cache model completes it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    OPS_PER_ACCESS = 3, // The model sees only accesses. Each stands for this many micro-ops.
    CYCLES_PER_OP = 3,  // An instruction takes 1 ns of the guest's time, on a CPU of 3 GHz.
};

// What served an access. LEVEL_PEER is the cache of another CPU, which had modified the line.
enum level {
    LEVEL_L1,
    LEVEL_L2,
    LEVEL_L3,
    LEVEL_PEER,
    LEVEL_DRAM,
    LEVEL_COUNT,
};

struct access {
    uint64_t ip, address, physical;
    uint8_t instruction_size;
    uint8_t size_log, page_log; // In bytes, as powers of two.
    bool store, user;
};

// How the memory system dealt with an access. All zero is a hit in L1 and in the first TLB.
// Times are in cycles.
struct outcome {
    enum level level;
    bool in_flight; // An earlier miss was already fetching the line, from `level`.
    bool tlb_miss, second_tlb_miss;
    unsigned latency;       // Beyond that of an L1 hit, and without `tlb_refill`.
    unsigned tlb_refill;    // From the second TLB, or by a page walk.
    unsigned stall;         // How long the CPU did nothing else.
    unsigned open_requests; // Misses in flight, this one included.
    unsigned newly_pending; // The part of `latency` in which no other load's miss was in flight.
};

static inline unsigned outcome_cycles(const struct outcome *outcome)
{
    return OPS_PER_ACCESS * CYCLES_PER_OP + outcome->stall;
}
