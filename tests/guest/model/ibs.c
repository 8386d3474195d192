#include "ibs.h"

#include "ibs_registers.h"
#include "machine.h"
#include "random.h"

enum {
    RANDOM_START = 128, // After each tag, the hardware restarts the count below this.
    THRESHOLD_UNIT = 128,
    TAG_TO_RETIRE = 8, // Without the wait for memory.
    COMPLETION_TO_RETIRE = 3,
};

static void apply_controls(struct ibs *ibs)
{
    const union op_control control = {ibs->registers[IBS_OP_CONTROL]};
    const union op_control2 control2 = {ibs->registers[IBS_OP_CONTROL2]};
    const bool running = control.enabled && !control.valid && !control2.disabled;
    const uint64_t period = ((uint64_t)control.period_high << 16 | control.period_low) * 16;
    ibs->period = running ? period : 0;
    ibs->counts_ops = control.counts_ops;
}

static bool has_register(const struct ibs *ibs, uint32_t offset)
{
    return offset < (ibs->processor->ibs.disable_bit ? IBS_REGISTER_COUNT : IBS_OP_CONTROL2);
}

bool ibs_read_msr(const struct ibs *ibs, uint32_t msr, uint64_t *value)
{
    const uint32_t offset = msr - MSR_IBS_FIRST;
    if (!has_register(ibs, offset))
        return false;
    *value = ibs->registers[offset];
    if (offset == IBS_INTERRUPT) {
        *value = (union ibs_interrupt){.vector_table_entry = 1, .valid = 1}.word;
    } else if (offset == IBS_OP_CONTROL) {
        union op_control control = {*value};
        control.count = ibs->count;
        *value = control.word;
    }
    return true;
}

bool ibs_write_msr(struct ibs *ibs, uint32_t msr, uint64_t value)
{
    const uint32_t offset = msr - MSR_IBS_FIRST;
    if (!has_register(ibs, offset))
        return false;
    ibs->registers[offset] = value;
    if (offset == IBS_OP_CONTROL)
        ibs->count = (union op_control){value}.count;
    apply_controls(ibs);
    return true;
}

static union op_data3 memory_data(const struct access *access, const struct outcome *outcome)
{
    return (union op_data3){
        .load = !access->store,
        .store = access->store,
        .tlb_miss = outcome->tlb_miss,
        .second_tlb_miss = outcome->second_tlb_miss,
        .page_2m = access->page_log == 21,
        .page_1g = access->page_log == 30,
        .l1_miss = outcome->level > LEVEL_L1,
        .no_buffer_allocated = outcome->in_flight,
        .linear_valid = 1,
        .physical_valid = 1,
        .l2_miss = outcome->level > LEVEL_L2,
        .width = access->size_log + 1,
        .open_requests = outcome->open_requests,
        .miss_latency = access->store ? 0 : outcome->latency,
        .tlb_refill_latency = outcome->tlb_refill,
    };
}

static union op_data2 load_source(const struct ibs *ibs, const struct outcome *outcome)
{
    if (outcome->level <= LEVEL_L2 || outcome->in_flight)
        return (union op_data2){.source = SOURCE_NONE};
    if (outcome->level == LEVEL_DRAM)
        return (union op_data2){.source = SOURCE_DRAM};
    // Zen 3's servers do not tell the state of the line.
    if (!ibs->processor->ibs.zen4_extensions)
        return (union op_data2){.source = SOURCE_OWN_NODE};
    return (union op_data2){.source = SOURCE_OWN_COMPLEX,
                            .not_modified = outcome->level != LEVEL_PEER};
}

static bool passes_filters(const struct ibs *ibs, uint64_t ip, union op_data3 data3, bool l3_miss)
{
    const union op_control control = {ibs->registers[IBS_OP_CONTROL]};
    const union op_control2 control2 = {ibs->registers[IBS_OP_CONTROL2]};
    if ((int64_t)ip < 0 ? control2.drop_upper_half : control2.drop_lower_half)
        return false;
    if (control2.streaming_stores_only) // The model takes every store for an ordinary one.
        return false;
    if (control.l3_miss_only && !l3_miss)
        return false;
    return !control.latency_filter ||
           data3.miss_latency > (control.latency_threshold + 1) * THRESHOLD_UNIT;
}

void ibs_tag(struct ibs *ibs, const struct access *access, const struct outcome *outcome)
{
    ibs->count = random_below(&ibs->random, RANDOM_START);
    const bool is_memory_op = random_below(&ibs->random, OPS_PER_ACCESS) == 0;
    const union op_data3 data3 = is_memory_op ? memory_data(access, outcome) : (union op_data3){0};
    if (!passes_filters(ibs, access->ip, data3, is_memory_op && outcome->level == LEVEL_DRAM))
        return;

    const unsigned wait = data3.load ? outcome->latency + outcome->tlb_refill : 0;
    const union op_data data = {.completion_to_retire = COMPLETION_TO_RETIRE,
                                .tag_to_retire = TAG_TO_RETIRE + wait};
    union op_control control = {ibs->registers[IBS_OP_CONTROL]};
    control.valid = 1;
    ibs->registers[IBS_OP_CONTROL] = control.word;
    ibs->registers[IBS_OP_RIP] = access->ip;
    ibs->registers[IBS_OP_DATA] = data.word;
    ibs->registers[IBS_OP_DATA2] = data3.load ? load_source(ibs, outcome).word : 0;
    ibs->registers[IBS_OP_DATA3] = data3.word;
    ibs->registers[IBS_LINEAR_ADDRESS] = access->address;
    ibs->registers[IBS_PHYSICAL_ADDRESS] = access->physical;
    apply_controls(ibs);
    machine_raise_nmi();
}
