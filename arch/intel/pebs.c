#include "arch/intel/pebs.h"

#include "arch/common/data_source.h"
#include "arch/common/pmu.h"
#include "base/text.h"

#define EVENT_AND_UMASK 0xffff
#define LDLAT_MASK 0xffff
#define LDLAT_OF_ALL_LOADS 3 // Even an L1 hit passes this threshold. It may not pass one of 4.

#define SEEN_INEXACT_IP 1U

struct pebs_decoder {
    struct decoder base;
    const struct event *event;
    bool splits_latency; // The weight is the time in the caches alone, without the page walk.
    bool cpu_unknown;
};

// From the event, since some kernels call an E-core's stores loads.
static enum op op_of_event(const struct event *event)
{
    switch (event->attr.config & EVENT_AND_UMASK) {
    case 0x100b: // Nehalem and Westmere.
    case 0x01cd:
    case E_CORE_LOADS:
        return OP_LOAD;
    case 0x02cd:
    case 0x82d0: // Haswell to Ice Lake.
    case E_CORE_STORES:
        return OP_STORE;
    default:
        return OP_UNKNOWN;
    }
}

static bool claims(const struct event *event, const struct machine *machine,
                   G_GNUC_UNUSED bool declared)
{
    const bool core = event->attr.type == PERF_TYPE_RAW ||
                      (event->pmu ? pmu_is_hybrid(event) : event->attr.type >= PERF_TYPE_MAX);
    return machine_may_be_x86(machine, pebs_backend.vendor) && core && event->attr.precise_ip &&
           op_of_event(event) != OP_UNKNOWN &&
           event->attr.sample_type & (PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT_TYPE);
}

// Golden Cove, Gracemont and all after them. On older cores the kernel may leave garbage there.
static bool has_instruction_latency(const struct event *event, const struct machine *machine)
{
    // Where the CPU is not recorded, only the events of E-cores give it away.
    const uint64_t config = event->attr.config & EVENT_AND_UMASK;
    if (!machine->family)
        return config == E_CORE_LOADS || config == E_CORE_STORES;
    switch (machine->family == 6 ? machine->model : 0) {
    case 0x96: // Elkhart Lake.
    case 0x9c: // Jasper Lake.
    case 0x9d: // Ice Lake NNPI.
    case 0x9e: // Kaby Lake.
    case 0xa5: // Comet Lake, twice.
    case 0xa6:
    case 0xa7: // Rocket Lake.
        return false;
    default:
        return machine->family == 6 ? machine->model >= 0x8f : machine->family > 15;
    }
}

static struct decoder *create(const struct event *event, const struct machine *machine,
                              G_GNUC_UNUSED const struct code_source *code)
{
    const uint64_t type = event->attr.sample_type;
    const enum op op = op_of_event(event);
    const bool weights = op == OP_LOAD && type & PERF_SAMPLE_WEIGHT_TYPE;
    uint32_t can_have = HAS_OP | (type & PERF_SAMPLE_ADDR ? HAS_ADDRESS : 0);
    if (type & PERF_SAMPLE_DATA_SRC)
        can_have |=
            HAS_L1_MISS | HAS_TLB_MISS | (weights ? HAS_COST | HAS_METRIC(METRIC_DC_MISS) : 0);
    if (weights)
        can_have |= HAS_METRIC(METRIC_LOAD_LATENCY);
    const bool splits_latency = has_instruction_latency(event, machine);
    if (weights && type & PERF_SAMPLE_WEIGHT_STRUCT && splits_latency)
        can_have |= HAS_METRIC(METRIC_INSTR_LATENCY);
    if (op == OP_STORE && type & PERF_SAMPLE_WEIGHT_TYPE && splits_latency)
        can_have |= HAS_METRIC(METRIC_STORE_LATENCY);
    struct pebs_decoder *decoder = g_new(struct pebs_decoder, 1);
    *decoder = (struct pebs_decoder){
        .base.traits = {.can_have = can_have,
                        .cost_unit = COST_CYCLES,
                        .samples_operations = true,
                        .latency = METRIC_LOAD_LATENCY,
                        .op = op,
                        .period_unit = op == OP_LOAD ? "loads" : "stores",
                        .threshold = op == OP_LOAD ? event->attr.config1 & LDLAT_MASK : 0},
        .event = event,
        .splits_latency = splits_latency,
        .cpu_unknown = !machine->family && !splits_latency,
    };
    if (decoder->base.traits.threshold > LDLAT_OF_ALL_LOADS)
        decoder->base.traits.rate_bias = (struct rate_bias){
            HAS_L1_MISS | HAS_TLB_MISS,
            "only loads slower than the threshold were sampled. For a rate in each row, record "
            "with --ldlat " G_STRINGIFY(LDLAT_OF_ALL_LOADS) "."};
    return &decoder->base;
}

static enum outcome decode_sample(struct decoder *base, const struct raw_sample *raw,
                                  struct sample *sample)
{
    struct pebs_decoder *decoder = (struct pebs_decoder *)base;
    const union data_source source = {raw->data_src};
    sample->op = base->traits.op;
    if (!(raw->misc & PERF_RECORD_MISC_EXACT_IP)) {
        sample->precision = PRECISION_FUNCTION;
        base->seen |= SEEN_INEXACT_IP;
    }
    data_source_set_level(source, false, sample);
    data_source_set_data(raw, sample);
    if (source.tlb & (PERF_MEM_TLB_HIT | PERF_MEM_TLB_MISS)) {
        sample->has |= HAS_TLB_MISS;
        sample->tlb_miss = source.tlb & PERF_MEM_TLB_MISS;
    }
    const uint32_t latency = weight_latency(decoder->event, raw->weight);
    if (sample->op == OP_STORE) {
        if (latency && base->traits.can_have & HAS_METRIC(METRIC_STORE_LATENCY))
            sample_set_metric(sample, METRIC_STORE_LATENCY, latency);
        return OUTCOME_USED;
    }

    const uint32_t instruction_latency =
        decoder->splits_latency ? weight_second(decoder->event, raw->weight) : 0;
    if (instruction_latency)
        sample_set_metric(sample, METRIC_INSTR_LATENCY, instruction_latency);
    if (latency)
        sample_set_metric(sample, METRIC_LOAD_LATENCY, latency);
    if (latency && sample->l1_miss)
        sample_set_metric(sample, METRIC_DC_MISS, latency);
    // Only the instruction latency includes the page walk.
    const uint32_t cost = sample->tlb_miss ? MAX(latency, instruction_latency) : latency;
    if (cost && (sample->l1_miss || sample->tlb_miss || sample->locked))
        sample_add_cost(sample, cost);
    return OUTCOME_USED;
}

static unsigned decode(struct decoder *decoder, const struct raw_sample *raws, unsigned count,
                       struct sample *samples, uint64_t outcomes[OUTCOME_COUNT])
{
    return decode_each(decode_sample, decoder, raws, count, samples, outcomes);
}

static void explain_loads(const struct pebs_decoder *decoder, GPtrArray *notes)
{
    if (decoder->base.traits.threshold > LDLAT_OF_ALL_LOADS)
        sentences_add(notes, "Counts, means, percentiles and histograms of loads cover only those "
                             "slower than the threshold.");
    sentences_add(notes,
                  "%s is the sampled latency of loads that missed L1 or the TLB or were locked, "
                  "and counts overlapping misses in full. TLB misses are second-level ones.",
                  traits_are_converted(&decoder->base.traits) ? "Total (ns)" : "Total Cycles");
    if (decoder->base.traits.can_have & HAS_METRIC(METRIC_INSTR_LATENCY))
        sentences_add(notes, "On this core the load latency leaves out the page walk, so a load "
                             "that missed the TLB costs its instruction latency.");
    else if (decoder->splits_latency)
        sentences_add(notes, "On this core the load latency leaves out the page walk, and the "
                             "samples have no instruction latency, so TLB misses cost too little. "
                             "Use memlens record, on Linux 5.12 or later.");
    else if (decoder->cpu_unknown)
        sentences_add(notes,
                      "The recording does not name its CPU, so instruction and store latencies are "
                      "left out. From Golden Cove on, TLB misses then cost too little.");
}

static void explain(const struct decoder *base, GPtrArray *notes)
{
    const struct pebs_decoder *decoder = (const struct pebs_decoder *)base;
    sentences_add(notes, "PEBS cannot measure TLB refill latency or outstanding requests for a "
                         "sample.");
    if (base->traits.op == OP_LOAD)
        explain_loads(decoder, notes);
    else if (base->traits.can_have & HAS_METRIC(METRIC_STORE_LATENCY))
        sentences_add(notes, "Store Latency is the time that a store took in the caches. The "
                             "program seldom waits for a store, so it is no part of the cost.");
    else if (!decoder->splits_latency && !decoder->cpu_unknown)
        sentences_add(notes, "This core cannot measure the latency of a store.");
    if (base->seen & SEEN_INEXACT_IP)
        sentences_add(notes,
                      "Samples that point past their instruction have a function and no line. %s",
                      decoder->event->attr.precise_ip < 2
                          ? "Record with precise_ip 2, as memlens record does."
                          : "Before Haswell, the kernel cannot always find the instruction.");
}

const struct backend pebs_backend = {
    .name = "pebs",
    .title = "PEBS Memory Analysis",
    .vendor = "GenuineIntel",
    .separate_periods = true,
    .plan = pebs_plan,
    .claims = claims,
    .create = create,
    .destroy = decoder_free,
    .decode = decode,
    .explain = explain,
};
