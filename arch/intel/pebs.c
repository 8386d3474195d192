#include "arch/intel/pebs.h"

#include <stdatomic.h>

#include "arch/data_source.h"
#include "base/text.h"

#define EVENT_AND_UMASK 0xffff
#define LDLAT_MASK 0xffff

struct pebs_decoder {
    struct decoder base;
    const struct event *event;
    atomic_bool saw_inexact;
};

// From the event, since some kernels call an E-core's stores loads.
static enum op op_of_event(const struct event *event)
{
    switch (event->attr.config & EVENT_AND_UMASK) {
    case 0x100b: // Nehalem and Westmere.
    case 0x01cd:
    case 0x05d0: // E-cores.
        return OP_LOAD;
    case 0x02cd:
    case 0x82d0: // Haswell to Ice Lake.
    case 0x06d0: // E-cores.
        return OP_STORE;
    default:
        return OP_UNKNOWN;
    }
}

static bool claims(const struct event *event, const struct machine *machine,
                   G_GNUC_UNUSED bool declared)
{
    const bool intel = machine->vendor ? g_str_equal(machine->vendor, pebs_backend.vendor)
                                       : !machine->arch || g_str_has_suffix(machine->arch, "86") ||
                                             g_str_equal(machine->arch, "x86_64");
    const bool core = event->attr.type == PERF_TYPE_RAW || g_strcmp0(event->pmu, "cpu_atom") == 0 ||
                      g_strcmp0(event->pmu, "cpu_core") == 0 ||
                      g_strcmp0(event->pmu, "cpu_lowpower") == 0;
    return intel && core && event->attr.precise_ip && op_of_event(event) != OP_UNKNOWN &&
           event->attr.sample_type & (PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT_TYPE);
}

// Golden Cove, Gracemont and all after them. On older cores the kernel may leave garbage there.
static bool has_instruction_latency(const struct machine *machine)
{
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
    if (weights && type & PERF_SAMPLE_WEIGHT_STRUCT && has_instruction_latency(machine))
        can_have |= HAS_METRIC(METRIC_INSTR_LATENCY);
    struct pebs_decoder *decoder = g_new(struct pebs_decoder, 1);
    *decoder = (struct pebs_decoder){
        .base.traits = {.can_have = can_have,
                        .cost_unit = COST_CYCLES,
                        .latency = METRIC_LOAD_LATENCY,
                        .op = op,
                        .period_unit = op == OP_LOAD ? "loads" : "stores",
                        .threshold = op == OP_LOAD ? event->attr.config1 & LDLAT_MASK : 0},
        .event = event,
    };
    return &decoder->base;
}

static void destroy(struct decoder *decoder)
{
    g_free(decoder);
}

static enum outcome decode(struct decoder *base, const struct raw_sample *raw,
                           struct sample *sample)
{
    struct pebs_decoder *decoder = (struct pebs_decoder *)base;
    const union data_source source = {raw->data_src};
    sample->op = base->traits.op;
    if (!(raw->misc & PERF_RECORD_MISC_EXACT_IP)) {
        sample->precision = PRECISION_FUNCTION;
        if (!decoder->saw_inexact)
            decoder->saw_inexact = true;
    }
    data_source_set_level(source, false, sample);
    data_source_set_data(raw, sample);
    if (source.tlb & (PERF_MEM_TLB_HIT | PERF_MEM_TLB_MISS)) {
        sample->has |= HAS_TLB_MISS;
        sample->tlb_miss = source.tlb & PERF_MEM_TLB_MISS;
    }
    if (sample->op != OP_LOAD)
        return OUTCOME_USED;

    const uint16_t instruction_latency = (uint16_t)(raw->weight >> 32);
    if (instruction_latency && base->traits.can_have & HAS_METRIC(METRIC_INSTR_LATENCY))
        sample_set_metric(sample, METRIC_INSTR_LATENCY, instruction_latency);
    const uint32_t latency = weight_latency(decoder->event, raw->weight);
    if (latency)
        sample_set_metric(sample, METRIC_LOAD_LATENCY, latency);
    if (latency && sample->l1_miss)
        sample_set_metric(sample, METRIC_DC_MISS, latency);
    if (latency && (sample->l1_miss || sample->tlb_miss))
        sample_add_cost(sample, latency);
    return OUTCOME_USED;
}

static void explain(const struct decoder *base, GPtrArray *notes)
{
    sentences_add(notes, "PEBS cannot measure TLB refill latency or outstanding requests for a "
                         "sample, nor the latency of a store.");
    if (base->traits.op == OP_LOAD)
        sentences_add(notes, "Load figures are of loads slower than the threshold, which inflates "
                             "means and miss rates. Total Cycles is sampled, and counts "
                             "overlapping misses in full. TLB misses are second-level ones.");
    if (((const struct pebs_decoder *)base)->saw_inexact)
        sentences_add(notes, "Samples that point past their instruction have a function and no "
                             "line. Record with precise_ip 2, as memlens record does.");
}

const struct backend pebs_backend = {
    .name = "pebs",
    .title = "PEBS Memory Analysis",
    .vendor = "GenuineIntel",
    .plan = pebs_plan,
    .claims = claims,
    .create = create,
    .destroy = destroy,
    .decode = decode,
    .explain = explain,
};
