// Draws one op of a Zen 4 core. The bit positions are those of the kernel's asm/amd-ibs.h and
// linux/perf_event.h. The latencies are plausible, and were measured nowhere.
#include "tests/support/synthesize.h"

#define PUT(position, value) ((uint64_t)(value) << (position))

// Every capability up to the Zen 4 extensions, except IbsOpData4.
#define ZEN4_CAPS 0xbffU

enum {
    CONTROL_MAX_COUNT = 0, // In units of 16 ops.
    CONTROL_ENABLED = 17,
    CONTROL_VALID = 18,
    CONTROL_COUNT_OPS = 19,

    DATA_COMPLETE_TO_RETIRE = 0,
    DATA_TAG_TO_RETIRE = 16,

    DATA2_SOURCE = 0,
    DATA2_REMOTE_NODE = 4,
    DATA2_OWNED = 5,

    DATA3_LOAD = 0,
    DATA3_STORE = 1,
    DATA3_L1_TLB_MISS = 2,
    DATA3_L2_TLB_MISS = 3,
    DATA3_DC_MISS = 7,
    DATA3_LINEAR_VALID = 17,
    DATA3_PHYSICAL_VALID = 18,
    DATA3_L2_MISS = 20,
    DATA3_PREFETCH = 21,
    DATA3_WIDTH = 22,
    DATA3_OPEN_REQUESTS = 26,
    DATA3_DC_MISS_LATENCY = 32,
    DATA3_TLB_REFILL_LATENCY = 48,

    // Of PERF_SAMPLE_DATA_SRC. The headers of Linux 5.15 lack the hops.
    SRC_HOPS = 43,
    WEIGHT_VAR2 = 32,
};

enum {
    WIDTH_8_BYTES = 4,
    OPEN_REQUESTS_MAX = 63,
    HOPS_SAME_NODE = 1,
    HOPS_OTHER_NODE = 2
};

#define HIT(level, number)                                                                         \
    (PERF_MEM_S(LVL, HIT) | PERF_MEM_S(LVL, level) | PERF_MEM_S(LVLNUM, number))
#define REMOTE(hops) (PERF_MEM_S(REMOTE, REMOTE) | PUT(SRC_HOPS, hops))
#define NO_LEVEL (PERF_MEM_S(LVL, NA) | PERF_MEM_S(LVLNUM, NA))

static const struct {
    uint32_t cycles; // The least that a miss takes.
    uint64_t data2;
    uint64_t data_src;
} sources[SOURCE_COUNT] = {
    [SOURCE_L1] = {0, 0, HIT(L1, L1)},
    [SOURCE_L2] = {9, 0, HIT(L2, L2)},
    [SOURCE_L3] = {40, PUT(DATA2_SOURCE, 1) | PUT(DATA2_OWNED, 1), HIT(L3, L3)},
    [SOURCE_CCX] = {230, PUT(DATA2_SOURCE, 2) | PUT(DATA2_OWNED, 1),
                    HIT(REM_CCE1, ANY_CACHE) | REMOTE(HOPS_SAME_NODE)},
    [SOURCE_REMOTE_CACHE] = {560,
                             PUT(DATA2_SOURCE, 5) | PUT(DATA2_REMOTE_NODE, 1) | PUT(DATA2_OWNED, 1),
                             HIT(REM_CCE2, ANY_CACHE) | REMOTE(HOPS_OTHER_NODE)},
    [SOURCE_DRAM] = {290, PUT(DATA2_SOURCE, 3), HIT(LOC_RAM, RAM)},
    [SOURCE_REMOTE_DRAM] = {520, PUT(DATA2_SOURCE, 3) | PUT(DATA2_REMOTE_NODE, 1),
                            HIT(REM_RAM1, RAM) | REMOTE(HOPS_OTHER_NODE)},
};

// What happened to one access.
struct access {
    enum source source;
    bool l1_tlb_miss, l2_tlb_miss;
    uint32_t miss_cycles, refill_cycles, requests;
};

// A hump just above `least`, and a tail for queueing: 1 in 500 takes over twice as long.
static uint32_t draw_cycles(uint32_t least, GRand *random)
{
    const double hump = 0.5 * synthetic_uniform(random) * synthetic_uniform(random);
    const double tail = 0.002 / (synthetic_uniform(random) + 0.0002);
    return (uint32_t)(least * (1 + hump + tail));
}

static struct access draw_access(const struct synthetic_site *site, GRand *random)
{
    struct access access = {.source = SOURCE_L1};
    const double point = synthetic_uniform(random) * site->source_end[SOURCE_COUNT - 1];
    while (site->source_end[access.source] < point)
        access.source++;
    if (access.source != SOURCE_L1) {
        const double spread = synthetic_uniform(random) + synthetic_uniform(random);
        access.requests = (uint32_t)CLAMP(site->requests * spread + 0.5, 1, OPEN_REQUESTS_MAX);
        if (site->op != SITE_STORE)
            access.miss_cycles = (uint32_t)MIN(
                site->slowness * draw_cycles(sources[access.source].cycles, random), 60000);
    }
    access.l1_tlb_miss = synthetic_uniform(random) < site->tlb_miss_rate;
    if (access.l1_tlb_miss) {
        // Data that is far away tends to have its translation far away too.
        access.l2_tlb_miss = synthetic_uniform(random) < (access.source > SOURCE_L3 ? 0.7 : 0.1);
        access.refill_cycles = draw_cycles(access.l2_tlb_miss ? 60 : 7, random);
    }
    return access;
}

static uint64_t data3_of(const struct access *access, enum site_op op)
{
    return PUT(op == SITE_STORE ? DATA3_STORE : DATA3_LOAD, 1) |
           PUT(DATA3_PREFETCH, op == SITE_PREFETCH) | PUT(DATA3_WIDTH, WIDTH_8_BYTES) |
           PUT(DATA3_LINEAR_VALID, 1) | PUT(DATA3_PHYSICAL_VALID, 1) |
           PUT(DATA3_L1_TLB_MISS, access->l1_tlb_miss) |
           PUT(DATA3_L2_TLB_MISS, access->l2_tlb_miss) |
           PUT(DATA3_DC_MISS, access->source > SOURCE_L1) |
           PUT(DATA3_L2_MISS, access->source > SOURCE_L2) |
           PUT(DATA3_OPEN_REQUESTS, access->requests) |
           PUT(DATA3_DC_MISS_LATENCY, access->miss_cycles) |
           PUT(DATA3_TLB_REFILL_LATENCY, access->refill_cycles);
}

// The kernel takes a prefetch for a load, and knows no level for a store that missed L2.
static uint64_t data_src_of(const struct access *access, enum site_op op)
{
    const bool store = op == SITE_STORE;
    return (store ? PERF_MEM_S(OP, STORE) : PERF_MEM_S(OP, LOAD)) |
           (store && access->source > SOURCE_L2 ? NO_LEVEL : sources[access->source].data_src) |
           (access->l1_tlb_miss ? PERF_MEM_S(TLB, L2) : PERF_MEM_S(TLB, L1)) |
           (access->l2_tlb_miss ? PERF_MEM_S(TLB, MISS) : PERF_MEM_S(TLB, HIT)) |
           PERF_MEM_S(SNOOP, NA) | PERF_MEM_S(LOCK, NA);
}

struct synthetic_op synthetic_op_draw(const struct synthetic_site *site, uint64_t ip, GRand *random)
{
    struct synthetic_op op = {
        .registers.size = sizeof op.registers - sizeof op.registers.size,
        .registers.caps = ZEN4_CAPS,
        .registers.control = PUT(CONTROL_MAX_COUNT, SYNTHETIC_PERIOD / 16) |
                             PUT(CONTROL_ENABLED, 1) | PUT(CONTROL_VALID, 1) |
                             PUT(CONTROL_COUNT_OPS, 1),
        .registers.rip = ip,
        .data_src = PERF_MEM_S(OP, NA) | NO_LEVEL | PERF_MEM_S(SNOOP, NA) | PERF_MEM_S(LOCK, NA) |
                    PERF_MEM_S(TLB, NA),
    };
    const uint32_t after_completion = draw_cycles(6, random);
    uint32_t tag_to_retire = after_completion + 10;
    if (site->op != SITE_OTHER) {
        const struct access access = draw_access(site, random);
        const uint64_t offset = g_rand_int(random) % (SYNTHETIC_DATA_SIZE / 8) * 8;
        op.address = op.registers.linear_address = SYNTHETIC_DATA_START + offset;
        op.registers.physical_address = SYNTHETIC_DATA_SIZE + offset;
        op.registers.data2 = sources[access.source].data2;
        op.registers.data3 = data3_of(&access, site->op);
        op.data_src = data_src_of(&access, site->op);
        if (site->op != SITE_PREFETCH)
            tag_to_retire += access.miss_cycles + access.refill_cycles;
        if (access.miss_cycles)
            op.weight = access.miss_cycles | PUT(WEIGHT_VAR2, tag_to_retire);
    }
    op.registers.data =
        PUT(DATA_COMPLETE_TO_RETIRE, after_completion) | PUT(DATA_TAG_TO_RETIRE, tag_to_retire);
    return op;
}
