#include "counters.h"

#include "machine.h"
#include "random.h"

#define COUNTER_MASK ((1ULL << COUNTER_BITS) - 1)

enum {
    MSR_COUNT = 0xc1, // A write to it sets only 32 bits, and extends their sign.
    MSR_SELECT = 0x186,
    MSR_FIXED_COUNT = 0x309,
    MSR_CAPABILITIES = 0x345,
    MSR_FIXED_CONTROL = 0x38d,
    MSR_GLOBAL_STATUS = 0x38e,
    MSR_GLOBAL_CONTROL = 0x38f,
    MSR_GLOBAL_STATUS_RESET = 0x390,
    MSR_PEBS_ENABLE = 0x3f1,
    MSR_PEBS_GROUPS = 0x3f2,
    MSR_LATENCY_THRESHOLD = 0x3f6,
    MSR_FULL_COUNT = 0x4c1,
    MSR_DEBUG_STORE = 0x600,
};

// The unit mask, and then the event select.
enum {
    EVENT_CYCLES = 0x003c,
    EVENT_INSTRUCTIONS = 0x00c0,
    EVENT_SLOW_LOADS = 0x01cd,
    EVENT_SAMPLED_STORES = 0x02cd,
    EVENT_LOADS = 0x81d0,
    EVENT_STORES = 0x82d0,
    EVENT_L1_MISSES = 0x08d1,
    EVENT_FILL_BUFFER_HITS = 0x40d1,
    EVENT_PENDING_MISSES = 0x0148,
    UNIT_WALKS = 0x0e,
    UNIT_WALK_CYCLES = 0x10,
};

union select {
    uint64_t word;
    struct {
        uint64_t code : 8;
        uint64_t unit : 8;
        uint64_t user : 1;
        uint64_t kernel : 1;
        uint64_t : 2;
        uint64_t interrupt : 1;
        uint64_t : 1;
        uint64_t enabled : 1;
        uint64_t : 1;
        uint64_t at_least : 8; // If set, cycles with that many events are counted, not events.
        uint64_t : 2;
        uint64_t adaptive : 1;
    };
    uint64_t event : 16;
};

union fixed_control {
    uint64_t word;
    struct {
        uint64_t kernel : 1;
        uint64_t user : 1;
        uint64_t : 1;
        uint64_t interrupt : 1;
    };
};

union capabilities {
    uint64_t word;
    struct {
        uint64_t : 6;
        uint64_t pebs_after_instruction : 1;
        uint64_t pebs_has_registers : 1;
        uint64_t pebs_format : 4;
        uint64_t : 1;
        uint64_t full_width_writes : 1;
        uint64_t adaptive_pebs : 1;
    };
};

static union fixed_control fixed_control_of(const struct counters *counters, unsigned counter)
{
    enum {
        BITS_EACH = 4
    };
    return (union fixed_control){counters->fixed_control >> BITS_EACH * counter};
}

static union counter_set running_in(const struct counters *counters, bool user)
{
    union counter_set running = {0};
    for (unsigned i = 0; i < counters->processor->counters; i++) {
        const union select select = {counters->select[i]};
        if (select.enabled && (user ? select.user : select.kernel))
            running.general |= 1U << i;
    }
    for (unsigned i = 0; i < counters->processor->fixed_counters; i++) {
        const union fixed_control control = fixed_control_of(counters, i);
        if (user ? control.user : control.kernel)
            running.fixed |= 1U << i;
    }
    running.word &= counters->enabled.word;
    return running;
}

static uint64_t *register_at(struct counters *counters, uint32_t msr)
{
    switch (msr) {
    case MSR_COUNT ... MSR_COUNT + MAX_COUNTERS - 1:
        return &counters->count[msr - MSR_COUNT];
    case MSR_FULL_COUNT ... MSR_FULL_COUNT + MAX_COUNTERS - 1:
        return &counters->count[msr - MSR_FULL_COUNT];
    case MSR_SELECT ... MSR_SELECT + MAX_COUNTERS - 1:
        return &counters->select[msr - MSR_SELECT];
    case MSR_FIXED_COUNT ... MSR_FIXED_COUNT + MAX_FIXED_COUNTERS - 1:
        return &counters->fixed_count[msr - MSR_FIXED_COUNT];
    case MSR_FIXED_CONTROL:
        return &counters->fixed_control;
    case MSR_GLOBAL_STATUS:
        return &counters->overflowed.word;
    case MSR_GLOBAL_CONTROL:
        return &counters->enabled.word;
    case MSR_PEBS_ENABLE:
        return &counters->pebs_enabled.word;
    case MSR_PEBS_GROUPS:
        return &counters->pebs_groups.word;
    case MSR_LATENCY_THRESHOLD:
        return &counters->latency_threshold;
    case MSR_DEBUG_STORE:
        return &counters->debug_store;
    default:
        return NULL;
    }
}

bool counters_read_msr(struct counters *counters, uint32_t msr, uint64_t *value)
{
    if (msr == MSR_CAPABILITIES) {
        const bool adaptive = counters->processor->adaptive_pebs;
        const union capabilities capabilities = {
            .pebs_after_instruction = 1,
            .pebs_has_registers = 1,
            .pebs_format = adaptive ? 4 : 3,
            .full_width_writes = 1,
            .adaptive_pebs = adaptive,
        };
        *value = capabilities.word;
        return true;
    }
    const uint64_t *known = register_at(counters, msr);
    if (known)
        *value = *known;
    return known;
}

bool counters_write_msr(struct counters *counters, uint32_t msr, uint64_t value)
{
    if (msr == MSR_GLOBAL_STATUS_RESET) {
        counters->overflowed.word &= ~value;
        return true;
    }
    uint64_t *known = register_at(counters, msr);
    if (!known)
        return false;
    const bool narrow = msr - MSR_COUNT < MAX_COUNTERS;
    if (narrow || msr - MSR_FULL_COUNT < MAX_COUNTERS) {
        value = (narrow ? (uint64_t)(int32_t)value : value) & COUNTER_MASK;
        counters->until_record[known - counters->count] = 0;
    }
    if (msr == MSR_GLOBAL_CONTROL)
        counters->masked = false;
    *known = value;
    counters->running[false] = running_in(counters, false);
    counters->running[true] = running_in(counters, true);
    return true;
}

uint64_t counters_read(const struct counters *counters, uint32_t index)
{
    const union {
        uint32_t word;
        struct {
            uint32_t counter : 16;
            uint32_t : 14;
            uint32_t fixed : 1;
        };
    } which = {index};
    return which.fixed ? counters->fixed_count[which.counter % MAX_FIXED_COUNTERS]
                       : counters->count[which.counter % MAX_COUNTERS];
}

static unsigned load_events(const struct counters *counters, union select select,
                            const struct outcome *outcome)
{
    const bool own_miss = outcome->level != LEVEL_L1 && !outcome->in_flight;
    switch (select.event) {
    case EVENT_SLOW_LOADS:
        return pebs_load_latency(outcome) > counters->latency_threshold;
    case EVENT_LOADS:
        return 1;
    case EVENT_L1_MISSES:
        return own_miss;
    case EVENT_FILL_BUFFER_HITS:
        return outcome->in_flight;
    case EVENT_PENDING_MISSES:
        return select.at_least ? outcome->newly_pending : own_miss ? outcome->latency : 0;
    default:
        if (select.code != counters->processor->tlb_miss_code || !outcome->second_tlb_miss)
            return 0;
        return select.unit == UNIT_WALK_CYCLES ? outcome->tlb_refill : select.unit == UNIT_WALKS;
    }
}

static unsigned events_in(const struct counters *counters, union select select,
                          const struct access *access, const struct outcome *outcome)
{
    switch (select.event) {
    case EVENT_CYCLES:
        return outcome_cycles(outcome);
    case EVENT_INSTRUCTIONS:
        return OPS_PER_ACCESS;
    case EVENT_SAMPLED_STORES:
    case EVENT_STORES:
        return access->store;
    default:
        return access->store ? 0 : load_events(counters, select, outcome);
    }
}

// The hardware masks the interrupt as it raises it, so later overflows share the one interrupt.
// Here the mask lasts until the handler's first step, which is to stop the counters.
static void interrupt(struct counters *counters)
{
    if (!counters->masked)
        machine_raise_nmi();
    counters->masked = true;
}

static bool add_overflows(uint64_t *count, unsigned events)
{
    const uint64_t sum = *count + events;
    *count = sum & COUNTER_MASK;
    return sum > COUNTER_MASK;
}

static void write_record(struct counters *counters, unsigned counter, const struct access *access,
                         const struct outcome *outcome)
{
    const union select select = {counters->select[counter]};
    const struct pebs_request request = {
        .processor = counters->processor,
        .debug_store = counters->debug_store,
        .counter = counter,
        .groups = select.adaptive ? counters->pebs_groups : (union pebs_groups){0},
    };
    if (pebs_write(&request, access, outcome, &counters->count[counter])) {
        counters->overflowed.pebs_buffer = 1;
        interrupt(counters);
    }
    counters->count[counter] &= COUNTER_MASK;
}

// An overflow only arms PEBS, and the next event makes the record, so records are one event more
// than the period apart. The hardware measures the latency of randomly chosen loads. The model
// measures all, and adds a random delay with the same mean, so as not to keep time with a loop.
static unsigned events_before_record(struct counters *counters, union select select)
{
    return select.event == EVENT_SLOW_LOADS ? random_below(&counters->random, 3) : 1;
}

static void count_general(struct counters *counters, unsigned counter, const struct access *access,
                          const struct outcome *outcome)
{
    const union select select = {counters->select[counter]};
    const unsigned events = events_in(counters, select, access, outcome);
    if (!events)
        return;
    const uint32_t bit = 1U << counter;
    const bool precise = counters->pebs_enabled.general & bit;
    uint8_t *until_record = &counters->until_record[counter];
    if (add_overflows(&counters->count[counter], events)) {
        if (precise)
            *until_record = 1 + events_before_record(counters, select);
        else
            counters->overflowed.general |= bit;
        if (select.interrupt)
            interrupt(counters);
    }
    if (precise && *until_record && --*until_record == 0)
        write_record(counters, counter, access, outcome);
}

static void count_fixed(struct counters *counters, unsigned counter, const struct outcome *outcome)
{
    // Instructions, cycles and reference cycles. The model does not count the fourth, issue slots.
    const unsigned events[MAX_FIXED_COUNTERS] = {OPS_PER_ACCESS, outcome_cycles(outcome),
                                                 outcome_cycles(outcome)};
    if (!add_overflows(&counters->fixed_count[counter], events[counter]))
        return;
    counters->overflowed.fixed |= 1U << counter;
    if (fixed_control_of(counters, counter).interrupt)
        interrupt(counters);
}

void counters_count(struct counters *counters, const struct access *access,
                    const struct outcome *outcome)
{
    const union counter_set running = counters->running[access->user];
    for (unsigned left = running.general; left; left &= left - 1)
        count_general(counters, __builtin_ctz(left), access, outcome);
    for (unsigned left = running.fixed; left; left &= left - 1)
        count_fixed(counters, __builtin_ctz(left), outcome);
}
