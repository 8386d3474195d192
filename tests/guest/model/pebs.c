#include "pebs.h"

#include "machine.h"

#include <string.h>

struct debug_store {
    uint64_t branch_trace[4];
    uint64_t base, next, end, interrupt_at;
    uint64_t reset[MAX_COUNTERS];
};

enum {
    SOURCE_L1 = 1,
    SOURCE_FILL_BUFFER = 2,
    SOURCE_L2 = 3,
    SOURCE_L3 = 4,
    SOURCE_MODIFIED_BY_PEER = 7,
    SOURCE_DRAM = 10,
};

union data_source {
    uint64_t word;
    struct {
        uint64_t source : 4;
        uint64_t second_tlb_miss : 1;
    };
    uint64_t store_hit_l1 : 1; // All that a store has before Sapphire Rapids.
};

union latencies {
    uint64_t word;
    struct {
        uint64_t instruction : 16;
        uint64_t : 16;
        uint64_t cache : 16;
    };
};

struct memory_group {
    uint64_t address, source, latency;
};

// Format 3, of Skylake.
struct fixed_record {
    uint64_t flags, next_ip, general[16];
    uint64_t counters;
    struct memory_group memory;
    uint64_t ip, transaction, time_stamp;
};

// Format 4, from Ice Lake on, begins with this.
struct basic_group {
    uint64_t groups : 48;
    uint64_t size : 16;
    uint64_t ip, counters, time_stamp;
};

struct record {
    size_t size;
    uint8_t bytes[256];
};

static void append(struct record *record, const void *bytes, size_t size)
{
    memcpy(record->bytes + record->size, bytes, size);
    record->size += size;
}

static struct memory_group describe(const struct processor *processor, const struct access *access,
                                    const struct outcome *outcome)
{
    static const unsigned sources[LEVEL_COUNT] = {
        [LEVEL_L1] = SOURCE_L1,     [LEVEL_L2] = SOURCE_L2,
        [LEVEL_L3] = SOURCE_L3,     [LEVEL_PEER] = SOURCE_MODIFIED_BY_PEER,
        [LEVEL_DRAM] = SOURCE_DRAM,
    };
    enum {
        DISPATCH_TO_CACHE = 2
    };
    union data_source source = {0};
    if (access->store && !processor->two_latencies) {
        source.store_hit_l1 = outcome->level == LEVEL_L1;
        return (struct memory_group){access->address, source.word, 0};
    }
    source.source = outcome->in_flight ? SOURCE_FILL_BUFFER : sources[outcome->level];
    source.second_tlb_miss = outcome->second_tlb_miss;
    const unsigned latency = pebs_load_latency(outcome);
    const union latencies both = {.instruction = latency + DISPATCH_TO_CACHE,
                                  .cache = latency - outcome->tlb_refill};
    return (struct memory_group){access->address, source.word,
                                 processor->two_latencies ? both.word : latency};
}

static void make_fixed_record(struct record *record, const struct pebs_request *request,
                              const struct access *access, const struct outcome *outcome)
{
    // This format has rax, rbx, rcx, rdx, rsi, rdi, rbp and rsp in that order.
    static const unsigned numbers[16] = {0, 3, 1, 2, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15};
    struct registers registers;
    machine_read_registers(&registers);
    struct fixed_record fixed = {
        .flags = registers.flags,
        .next_ip = access->ip + access->instruction_size,
        .counters = 1ULL << request->counter,
        .memory = describe(request->processor, access, outcome),
        .ip = access->ip,
        .time_stamp = machine_time_stamp(),
    };
    for (unsigned i = 0; i < 16; i++)
        fixed.general[i] = registers.general[numbers[i]];
    append(record, &fixed, sizeof fixed);
}

static void make_adaptive_record(struct record *record, const struct pebs_request *request,
                                 const struct access *access, const struct outcome *outcome)
{
    const union pebs_groups groups = {.memory = request->groups.memory,
                                      .registers = request->groups.registers};
    record->size = sizeof(struct basic_group);
    if (groups.memory) {
        const struct memory_group memory = describe(request->processor, access, outcome);
        const uint64_t transaction = 0;
        append(record, &memory, sizeof memory);
        append(record, &transaction, sizeof transaction);
    }
    if (groups.registers) {
        struct registers registers;
        machine_read_registers(&registers);
        const uint64_t next_ip = access->ip + access->instruction_size;
        append(record, &registers.flags, sizeof registers.flags);
        append(record, &next_ip, sizeof next_ip);
        append(record, registers.general, sizeof registers.general);
    }
    const struct basic_group basic = {groups.word, record->size, access->ip,
                                      1ULL << request->counter, machine_time_stamp()};
    memcpy(record->bytes, &basic, sizeof basic);
}

bool pebs_write(const struct pebs_request *request, const struct access *access,
                const struct outcome *outcome, uint64_t *count)
{
    struct debug_store store;
    if (!machine_read(request->debug_store, &store, sizeof store))
        return false;
    *count = store.reset[request->counter];

    struct record record = {0};
    if (request->processor->adaptive_pebs)
        make_adaptive_record(&record, request, access, outcome);
    else
        make_fixed_record(&record, request, access, outcome);
    if (store.next + record.size > store.end ||
        !machine_write(store.next, record.bytes, record.size))
        return false;
    store.next += record.size;
    machine_write(request->debug_store + offsetof(struct debug_store, next), &store.next,
                  sizeof store.next);
    return store.next >= store.interrupt_at;
}
