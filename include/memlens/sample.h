// One decoded sample, the same for every back end. What was not measured is absent, never 0: each
// optional member has a bit in `has`.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// docs/reports.md defines each of these for each back end.
enum metric {
    METRIC_LOAD_LATENCY,
    METRIC_TLB_REFILL,
    METRIC_DC_MISS,
    METRIC_OPEN_REQUESTS,
    METRIC_INSTR_LATENCY,
    METRIC_STORE_LATENCY,
    METRIC_COUNT,
};

static inline bool metric_is_latency(enum metric metric)
{
    return metric != METRIC_OPEN_REQUESTS;
}

enum __attribute__((packed)) op {
    OP_UNKNOWN,
    OP_LOAD, // A read-modify-write too.
    OP_STORE,
    OP_COUNT,
};

// What served an access, nearest first.
enum __attribute__((packed)) level {
    LEVEL_L1,
    LEVEL_FILL_BUFFER,
    LEVEL_L2,
    LEVEL_L3,
    LEVEL_OTHER_CCX, // A cache of another core complex in the same NUMA node.
    LEVEL_REMOTE_CACHE,
    LEVEL_MEMORY_SIDE_CACHE, // In front of the memory controller, as on Lunar Lake.
    LEVEL_LOCAL_DRAM,
    LEVEL_REMOTE_DRAM,
    LEVEL_CXL_OR_PMEM,
    LEVEL_IO, // Uncacheable memory too.
    LEVEL_UNKNOWN,
    LEVEL_COUNT,
};

// How well `ip` is known.
enum __attribute__((packed)) precision {
    PRECISION_INSTRUCTION,
    PRECISION_LINE,      // It is one of several instructions on the right line.
    PRECISION_LIKELY,    // Of the instructions that may have run last, only this one uses memory.
    PRECISION_UNDECODED, // It is where a timer fired, in code that could not be decoded.
    PRECISION_FUNCTION,  // It lies in the right function, but names no line.
    PRECISION_NONE,      // It belongs to an interrupt, and may be anywhere.
};

#define HAS_METRIC(metric) (1U << (metric))
enum {
    HAS_COST = 1U << METRIC_COUNT,
    HAS_EXPOSED = HAS_COST << 1,
    HAS_L1_MISS = HAS_COST << 2,
    HAS_TLB_MISS = HAS_COST << 3,
    HAS_ADDRESS = HAS_COST << 5,
    HAS_VALUE = HAS_COST << 6, // A load overwrote its own address, and `address` is what it loaded.
    HAS_STEP = HAS_COST << 7,
    HAS_CPU_TIME = HAS_COST << 8, // In place of HAS_COST, for PRECISION_UNDECODED.
    HAS_OP = HAS_COST << 4,       // In traits only: a sample says so with OP_UNKNOWN.
    HAS_BURST = HAS_COST << 9,    // In traits only: a sample says so with a `burst` of 0.
    HAS_GAIN = HAS_COST << 10,    // In the traits of a profile whose gains have been estimated.
};

// `exposed` is a quotient, and is kept in fixed point so that its sums stay exact.
#define EXPOSED_SCALE 1024

#define BURST_NUMBERS 2048

struct raw_sample;

struct sample {
    const struct raw_sample *raw; // What it was decoded from.
    union {
        struct {
            uint16_t has;
            enum op op;
            enum level level;
            enum precision precision;
            bool l1_miss, tlb_miss; // For a timed load, the first is a miss of every cache.
            bool tlb_void : 1;      // Its TLB fields are marked invalid: see `void_tlb_cause`.

            // Each is false where it is not known.
            bool writes : 1;
            bool hitm : 1; // It found the line modified in another cache.
            bool locked : 1, misaligned : 1, divides : 1;
            bool repeats : 1; // A string instruction, which moves `size` bytes again and again.
            bool follows_pointer : 1; // A timed load's address came from its own earlier fetch.
        };
        uint64_t kind; // All of those in one word. A site's samples are of few kinds.
    };
    uint64_t ip;
    uint64_t cost;         // In the unit of the decoder's traits.
    union {                // No back end has both.
        uint64_t exposed;  // In cycles times EXPOSED_SCALE.
        uint64_t cpu_time; // In ns. It may have been spent on anything, and so is no cost.
    };
    uint32_t metrics[METRIC_COUNT];
    uint32_t weight; // How many operations it stands for: its period, or 1 if that is its cost.

    // Of its data. Each is 0 where it is not known.
    uint32_t page_size;
    uint64_t address, physical;
    uint8_t size;
    bool has_faulted; // A timer's sample that was held up until the instruction's page fault ended.

    // Of a timed load.
    uint16_t burst; // From 1 to BURST_NUMBERS, and then from 1 again.
    int32_t step;   // Its address less that of the last execution, as far as it fits.
};

// As rows, --op and --level spell them.
extern const char *const op_names[OP_COUNT];
extern const char *const level_names[LEVEL_COUNT];

// How JSON and CSV mark a place that is not certain: "likely" or "undecoded". Otherwise NULL.
static inline const char *precision_mark(enum precision precision)
{
    return precision == PRECISION_LIKELY      ? "likely"
           : precision == PRECISION_UNDECODED ? "undecoded"
                                              : NULL;
}

// The same for the end of a label. It may be empty.
static inline const char *precision_suffix(enum precision precision)
{
    return precision == PRECISION_LIKELY      ? " (likely)"
           : precision == PRECISION_UNDECODED ? " (CPU time)"
                                              : "";
}

static inline bool sample_has(const struct sample *sample, uint32_t bit)
{
    return (sample->has & bit) != 0;
}

static inline void sample_set_metric(struct sample *sample, enum metric metric, uint32_t value)
{
    sample->has |= (uint16_t)HAS_METRIC(metric);
    sample->metrics[metric] = value;
}

// The cost is the sum of whichever parts are present, and absent with none.
static inline void sample_add_cost(struct sample *sample, uint64_t cost)
{
    sample->has |= HAS_COST;
    sample->cost += cost;
}
