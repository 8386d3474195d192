// The bits are those of AMD's IBS registers and of perf's data_src, written out apart from arch/.
#include "memlens/backend.h"
#include "tests/unit/unit.h"

#include <string.h>

#define BIT(n) (UINT64_C(1) << (n))
#define FIELD(value, first_bit) ((uint64_t)(value) << (first_bit))

// IbsOpData3.
#define LOAD BIT(0)
#define STORE BIT(1)
#define TLB_MISS BIT(2)
#define DC_MISS BIT(7)
#define UNCACHEABLE BIT(14)
#define NO_MISS_BUFFER BIT(16)
#define LINEAR BIT(17)
#define PHYSICAL BIT(18)
#define L2_MISS BIT(20)
#define PREFETCH BIT(21)
#define FAR_LOAD (LOAD | DC_MISS | L2_MISS | LINEAR | PHYSICAL)

#define ABSENT (-1)

struct cpu {
    uint32_t family, model, ibs_caps;
};

static const struct cpu zen2 = {0x17, 0x31, 0x3ff}, zen3 = {0x19, 1, 0x3ff},
                        zen4 = {0x19, 0x11, 0xbff}, zen5 = {0x1a, 0x44, 0x81bff},
                        skylake = {6, 0x55}, sapphire_rapids = {6, 0x8f};

struct decoded {
    enum outcome outcome;
    struct sample sample;
};

static struct decoded decode(const char *name, struct perf_event_attr attr, struct cpu cpu,
                             struct raw_sample raw)
{
    const struct backend *backend = backend_named(name);
    const struct event event = {attr};
    const struct machine machine = {.family = cpu.family, .model = cpu.model};
    struct decoder *decoder = backend->create(&event, &machine, NULL);
    uint64_t outcomes[OUTCOME_COUNT] = {0};
    struct decoded result = {0};
    const unsigned used = backend->decode(decoder, &raw, 1, &result.sample, outcomes);
    while (result.outcome < OUTCOME_COUNT && !outcomes[result.outcome])
        result.outcome++;
    CHECK_NUMBER(used, result.outcome == OUTCOME_USED);
    backend->destroy(decoder);
    return result;
}

static int64_t metric(struct sample sample, enum metric which)
{
    return sample_has(&sample, HAS_METRIC(which)) ? (int64_t)sample.metrics[which] : ABSENT;
}

static int64_t cost(struct sample sample)
{
    return sample_has(&sample, HAS_COST) ? (int64_t)sample.cost : ABSENT;
}

static struct decoded ibs_payload(struct cpu cpu, const uint64_t registers[7], uint32_t size)
{
    uint8_t payload[60];
    memcpy(payload, &cpu.ibs_caps, 4);
    memcpy(payload + 4, registers, 56);
    return decode("ibs", (struct perf_event_attr){.type = 11, .sample_type = PERF_SAMPLE_RAW}, cpu,
                  (struct raw_sample){.period = 100000, .raw = payload, .raw_size = size});
}

static struct decoded ibs(struct cpu cpu, uint64_t data, uint64_t data2, uint64_t data3)
{
    return ibs_payload(cpu, (uint64_t[]){BIT(17) | BIT(18), 0, data, data2, data3, 0x7000, 0x9000},
                       60);
}

// perf's manual page perf-amd-ibs decodes these registers.
TEST(ibs_store_from_real_hardware)
{
    const struct sample store = ibs(zen4, 0x0000010002550001, 0x13, 0x31960092).sample;
    CHECK_NUMBER(store.op, OP_STORE);
    CHECK_NUMBER(store.size, 32);
    CHECK_NUMBER(store.page_size, 2 << 20);
    CHECK_NUMBER(metric(store, METRIC_OPEN_REQUESTS), 12);
    CU_ASSERT(store.writes && store.l1_miss && !store.tlb_miss);
    CHECK_NUMBER(store.level, LEVEL_UNKNOWN); // The source is valid only for loads.
    CHECK_NUMBER(cost(store), ABSENT);
}

TEST(ibs_load_that_missed_everything)
{
    const struct sample load = ibs(zen4, FIELD(700, 16) | 9, 3,
                                   FAR_LOAD | TLB_MISS | BIT(8) | BIT(15) | FIELD(4, 22) |
                                       FIELD(40, 26) | FIELD(40000, 32) | FIELD(50000, 48))
                                   .sample;
    CHECK_NUMBER(metric(load, METRIC_LOAD_LATENCY), 700);
    CHECK_NUMBER(metric(load, METRIC_OPEN_REQUESTS), 40);
    CHECK_NUMBER(metric(load, METRIC_DC_MISS), 40000);
    CHECK_NUMBER(metric(load, METRIC_TLB_REFILL), 50000);
    CHECK_NUMBER(cost(load), 90000);
    CHECK_NUMBER(load.exposed, (1000 + 50000) * EXPOSED_SCALE);
    CHECK_NUMBER(load.weight, 100000);
    CHECK_NUMBER(load.size, 8);
    CHECK_NUMBER(load.address, 0x7000);
    CHECK_NUMBER(load.physical, 0x9000);
    CU_ASSERT(load.misaligned && load.locked && load.tlb_miss && !load.writes);
}

TEST(ibs_sources_differ_from_zen_4_on)
{
    const struct {
        struct cpu cpu;
        uint64_t data2;
        enum level level;
    } cases[] = {
        {zen2, 2, LEVEL_L3},           {zen2, 3, LEVEL_LOCAL_DRAM},
        {zen2, 4, LEVEL_REMOTE_CACHE}, {zen2, BIT(6), LEVEL_UNKNOWN},
        {zen4, 1, LEVEL_L3},           {zen4, 2, LEVEL_OTHER_CCX},
        {zen4, 4, LEVEL_UNKNOWN},      {zen4, 3 | BIT(4), LEVEL_REMOTE_DRAM},
        {zen4, 5, LEVEL_REMOTE_CACHE}, {zen4, 6, LEVEL_CXL_OR_PMEM},
        {zen4, 7, LEVEL_IO},           {zen4, BIT(6), LEVEL_CXL_OR_PMEM},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        CHECK_NUMBER(ibs(cases[i].cpu, 0, cases[i].data2, FAR_LOAD).sample.level, cases[i].level);
    CHECK_NUMBER(ibs(zen4, 0, 3, LOAD).sample.level, LEVEL_L1);
    CHECK_NUMBER(ibs(zen4, 0, 3, LOAD | DC_MISS).sample.level, LEVEL_L2);
    CU_ASSERT(ibs(zen4, 0, 2, FAR_LOAD).sample.hitm);
    CU_ASSERT(!ibs(zen4, 0, 2 | BIT(5), FAR_LOAD).sample.hitm);
}

TEST(ibs_ignores_fields_that_are_not_valid)
{
    const uint64_t refill = LOAD | TLB_MISS | LINEAR | FIELD(30, 48);
    CHECK_NUMBER(cost(ibs(zen3, 0, 0, refill).sample), 30);
    CHECK_NUMBER(cost(ibs(zen4, 0, 0, refill).sample), ABSENT);
    CU_ASSERT(ibs(zen4, 0, 0, refill).sample.has & HAS_TLB_MISS);
    CU_ASSERT(!(ibs(zen5, 0, 0, refill).sample.has & HAS_TLB_MISS));
    CU_ASSERT(!(ibs(zen4, 0, 0, LOAD).sample.has & HAS_ADDRESS));
    CHECK_NUMBER(cost(ibs(zen4, 0, 3, FAR_LOAD | UNCACHEABLE | FIELD(99, 32)).sample), ABSENT);
    CHECK_NUMBER(cost(ibs(zen4, 0, 3, STORE | DC_MISS | FIELD(99, 32)).sample), ABSENT);
    CHECK_NUMBER(ibs(zen4, BIT(38), 0, LOAD).sample.precision, PRECISION_NONE);

    const uint64_t erratum_1293 = FAR_LOAD | NO_MISS_BUFFER | FIELD(5, 26);
    CHECK_NUMBER(metric(ibs(zen3, 0, 3, erratum_1293).sample, METRIC_OPEN_REQUESTS), ABSENT);
    CHECK_NUMBER(metric(ibs(zen4, 0, 3, erratum_1293).sample, METRIC_OPEN_REQUESTS), 5);
    CHECK_NUMBER(ibs(zen3, 0, 3, erratum_1293).sample.level, LEVEL_FILL_BUFFER);
}

TEST(ibs_samples_that_are_left_out)
{
    CHECK_NUMBER(ibs(zen4, 0, 0, DC_MISS).outcome, OUTCOME_NOT_MEMORY);
    CHECK_NUMBER(ibs(zen4, 0, 0, LOAD | PREFETCH).outcome, OUTCOME_PREFETCH);
    uint64_t registers[7] = {BIT(17) | BIT(18), [4] = LOAD};
    CHECK_NUMBER(ibs_payload(zen4, registers, 60).outcome, OUTCOME_USED);
    CHECK_NUMBER(ibs_payload(zen4, registers, 59).outcome, OUTCOME_INVALID);
    registers[0] = BIT(17);
    CHECK_NUMBER(ibs_payload(zen4, registers, 60).outcome, OUTCOME_INVALID);
}

// data_src.
#define HIT(levels) FIELD(2 | (levels), 5)
#define L1_HIT HIT(8)
#define NUMBER(level) FIELD(level, 33)
#define REMOTE BIT(37)
#define WALKED FIELD(4 | 0x10, 26)

enum {
    MEM_LOADS = 0x1cd,
    MEM_STORES = 0x2cd,
};

// The weight is a latency of 100 and an instruction latency of 160.
static struct sample pebs(struct cpu cpu, uint64_t config, uint64_t data_src, uint16_t misc)
{
    const struct perf_event_attr attr = {.type = PERF_TYPE_RAW,
                                         .config = config,
                                         .sample_type = PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC |
                                                        PERF_SAMPLE_WEIGHT_STRUCT};
    const struct raw_sample raw = {.address = 0x7000,
                                   .weight = 100 | FIELD(160, 32) | FIELD(7, 48),
                                   .data_src = data_src,
                                   .misc = misc};
    const struct decoded result = decode("pebs", attr, cpu, raw);
    CHECK_NUMBER(result.outcome, OUTCOME_USED);
    return result.sample;
}

static struct sample pebs_load(struct cpu cpu, uint64_t data_src)
{
    return pebs(cpu, MEM_LOADS, data_src, PERF_RECORD_MISC_EXACT_IP);
}

TEST(pebs_levels_need_both_fields)
{
    const struct {
        uint64_t data_src;
        enum level level;
    } cases[] = {
        {L1_HIT, LEVEL_L1},
        {HIT(0x10) | NUMBER(12), LEVEL_FILL_BUFFER},
        {HIT(0x20) | NUMBER(2), LEVEL_L2},
        {HIT(0x40) | NUMBER(3), LEVEL_L3},
        {HIT(0x80) | NUMBER(13), LEVEL_LOCAL_DRAM},
        {HIT(0x100) | NUMBER(3) | REMOTE, LEVEL_REMOTE_DRAM},
        {HIT(0) | NUMBER(13) | REMOTE, LEVEL_REMOTE_DRAM},
        {HIT(0) | NUMBER(11) | REMOTE, LEVEL_REMOTE_CACHE},
        {HIT(0) | NUMBER(14), LEVEL_CXL_OR_PMEM},
        {HIT(0x2000) | NUMBER(15), LEVEL_IO},
        {FIELD(4 | 0x40, 5) | NUMBER(3), LEVEL_UNKNOWN}, // It missed L3.
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct sample load = pebs_load(skylake, cases[i].data_src);
        CHECK_NUMBER(load.level, cases[i].level);
        CHECK_NUMBER(metric(load, METRIC_LOAD_LATENCY), 100);
        CHECK_NUMBER(cost(load), cases[i].level == LEVEL_L1 ? ABSENT : 100);
        CHECK_NUMBER(load.address, 0x7000);
    }
}

TEST(pebs_page_walks_and_locks_have_a_cost)
{
    CHECK_NUMBER(cost(pebs_load(skylake, L1_HIT | WALKED)), 100);
    CHECK_NUMBER(cost(pebs_load(sapphire_rapids, L1_HIT | WALKED)), 160);
    CHECK_NUMBER(metric(pebs_load(skylake, L1_HIT), METRIC_INSTR_LATENCY), ABSENT);
    CHECK_NUMBER(metric(pebs_load(sapphire_rapids, L1_HIT), METRIC_INSTR_LATENCY), 160);
    CHECK_NUMBER(cost(pebs_load(skylake, L1_HIT | FIELD(2, 24))), 100);
    CU_ASSERT(pebs_load(skylake, HIT(0x40) | FIELD(0x10, 19)).hitm);
    CU_ASSERT(!pebs_load(skylake, HIT(0x40) | FIELD(4, 19)).hitm);
}

TEST(pebs_stores_are_known_by_their_event)
{
    const uint64_t says_load = 2 | HIT(0x20);
    const struct sample store = pebs(sapphire_rapids, MEM_STORES, says_load, 0);
    CHECK_NUMBER(store.op, OP_STORE);
    CHECK_NUMBER(metric(store, METRIC_STORE_LATENCY), 100);
    CHECK_NUMBER(cost(store), ABSENT);
    CHECK_NUMBER(store.precision, PRECISION_FUNCTION); // It lacks PERF_RECORD_MISC_EXACT_IP.
    CHECK_NUMBER(metric(pebs(skylake, 0x82d0, L1_HIT, 0), METRIC_STORE_LATENCY), ABSENT);
}

static bool same_samples(const struct sample *a, const struct sample *b)
{
    return a->has == b->has && a->op == b->op && a->level == b->level &&
           a->precision == b->precision && a->cost == b->cost && a->exposed == b->exposed &&
           memcmp(a->metrics, b->metrics, sizeof a->metrics) == 0 && a->l1_miss == b->l1_miss &&
           a->tlb_miss == b->tlb_miss && a->tlb_void == b->tlb_void && a->writes == b->writes &&
           a->hitm == b->hitm && a->locked == b->locked && a->misaligned == b->misaligned &&
           a->size == b->size && a->page_size == b->page_size && a->address == b->address &&
           a->physical == b->physical;
}

// A decoder remembers what it made of earlier flags. Each op here differs in one bit from the last.
TEST(an_ibs_op_decodes_alike_whatever_came_before)
{
    const struct backend *backend = backend_named("ibs");
    const struct event event = {{.type = 11, .sample_type = PERF_SAMPLE_RAW}};
    const struct machine machine = {.family = zen4.family, .model = zen4.model};
    struct decoder *decoder = backend->create(&event, &machine, NULL);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    uint8_t payload[60] = {0};
    const struct raw_sample raw = {.period = 100000, .raw = payload, .raw_size = sizeof payload};
    const uint64_t enabled_and_valid = BIT(17) | BIT(18);
    for (unsigned i = 0; i < 20000; i++) {
        const int bit = g_rand_int_range(random, 0, 8 * sizeof payload);
        payload[bit / 8] ^= (uint8_t)(1U << bit % 8);
        memcpy(payload + 4, &enabled_and_valid, sizeof enabled_and_valid);
        const struct decoded alone = decode("ibs", event.attr, zen4, raw);
        uint64_t outcomes[OUTCOME_COUNT] = {0};
        struct sample sample;
        const unsigned used = backend->decode(decoder, &raw, 1, &sample, outcomes);
        CU_ASSERT(outcomes[alone.outcome] == 1 && (!used || same_samples(&sample, &alone.sample)));
    }
    backend->destroy(decoder);
}
