#include "arch/amd/ibs.h"

#include "arch/amd/registers.h"
#include "arch/common/data_source.h"
#include "base/order.h"
#include "base/text.h"

// The core events that the kernel turns into IBS, counting ops or cycles.
#define RETIRED_OPS 0xc1
#define UNHALTED_CYCLES 0x76

// Linux 6.14 to 7.0 clear the "physical address valid" bit along with the address, and they test
// the privilege of the interrupted task, not the recorder's (fixed by Linux 723a290326e0).
#define ERASED_TLB_CAUSE                                                                           \
    "Their TLB refill latency is absent and is missing from the cost, and from Zen 5 on so are "   \
    "their TLB misses. Linux 6.14 to 7.0 erase these fields for unprivileged processes, even "     \
    "under sudo. To get them, run: sudo sysctl kernel.perf_event_paranoid=1"

#define SEEN_OLD_CACHE_SOURCE 1U

#define KINDS_BITS 9

// What the flags in an op's registers say, without its latencies and addresses. A recording has a
// few dozen kinds, in an order that no branch predictor can follow, so each is decoded only once.
struct op_kind {
    uint64_t flags; // From flags_of(), which never gives 0 for a load or a store.
    enum outcome outcome;
    struct sample sample; // Each number in it that the op has is all ones.
};

struct ibs_decoder {
    struct decoder base;
    const struct event *event;
    bool raw;
    bool erratum_1293, cpu_unknown;
    bool tells_hitm;
    struct op_kind kinds[]; // With `raw`, 1 << KINDS_BITS of them, by a hash of their flags.
};

// The kernel hands a precise core event to IBS, but the file keeps the core's type.
static bool is_redirected(const struct perf_event_attr *attr)
{
    return attr->precise_ip && (attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_RAW);
}

// NULL unless the raw data are valid registers.
static const struct ibs_registers *registers_in(const void *raw, size_t size)
{
    const struct ibs_registers *registers = raw;
    return size >= sizeof *registers && registers->control.enabled && registers->control.valid
               ? registers
               : NULL;
}

// For a file that has lost the names of its PMUs, or of its CPU.
static bool samples_look_like_ibs(const struct event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    size_t size = 0;
    const uint8_t *raw = event->first_raw ? g_bytes_get_data(event->first_raw, &size) : NULL;
    const struct ibs_registers *registers = registers_in(raw, size);
    if (size)
        return registers && registers->caps.present && registers->caps.samples_ops;
    // On Intel, only the events that sample loads or stores fill in a data source.
    const union ibs_control settings = {.l3_miss_only = 1, .counts_ops = 1};
    const bool config_fits = attr->type == PERF_TYPE_RAW
                                 ? attr->config == RETIRED_OPS || attr->config == UNHALTED_CYCLES
                                 : !(attr->config & ~settings.word);
    return config_fits &&
           (union data_source){event->data_sources}.op & (PERF_MEM_OP_LOAD | PERF_MEM_OP_STORE);
}

static bool claims(const struct event *event, const struct machine *machine,
                   G_GNUC_UNUSED bool declared)
{
    const struct perf_event_attr *attr = &event->attr;
    if (g_strcmp0(event->pmu, IBS_PMU) == 0)
        return true;
    if (!machine_may_be_x86(machine, ibs_backend.vendor))
        return false;
    if (is_redirected(attr))
        return (machine->vendor && attr->sample_type & PERF_SAMPLE_DATA_SRC) ||
               samples_look_like_ibs(event);
    return !event->pmu && attr->type >= PERF_TYPE_MAX && samples_look_like_ibs(event);
}

static struct decoder *create(const struct event *event, const struct machine *machine,
                              G_GNUC_UNUSED const struct code_source *code)
{
    const struct perf_event_attr *attr = &event->attr;
    const bool direct = !is_redirected(attr);
    const union ibs_control config = {direct ? attr->config : 0};
    const union ibs_filters filters = {attr->config1}; // A redirected event keeps these.
    const bool counts_ops = direct ? config.counts_ops : attr->config == RETIRED_OPS;
    const bool raw = attr->sample_type & PERF_SAMPLE_RAW;
    const uint32_t derived =
        HAS_OP | HAS_L1_MISS | HAS_TLB_MISS | HAS_COST | HAS_METRIC(METRIC_DC_MISS);
    const uint32_t only_raw = HAS_EXPOSED | HAS_METRIC(METRIC_LOAD_LATENCY) |
                              HAS_METRIC(METRIC_TLB_REFILL) | HAS_METRIC(METRIC_OPEN_REQUESTS);
    const bool zen3 = machine->family == 0x19 &&
                      (machine->model <= 0xf || (machine->model >= 0x20 && machine->model <= 0x5f));
    struct ibs_decoder *decoder =
        g_malloc0(sizeof *decoder + (raw ? sizeof *decoder->kinds << KINDS_BITS : 0));
    *decoder = (struct ibs_decoder){
        .base.traits = {.can_have = raw                                        ? derived | only_raw
                                    : attr->sample_type & PERF_SAMPLE_DATA_SRC ? derived
                                                                               : 0,
                        .cost_unit = COST_CYCLES,
                        .samples_operations = true,
                        .latency = METRIC_DC_MISS,
                        .period_unit = counts_ops ? "ops" : "cycles",
                        .threshold = filters.load_latency,
                        .l3_miss_only = config.l3_miss_only,
                        .streaming_stores_only = filters.streaming_stores,
                        .void_tlb_cause = raw ? ERASED_TLB_CAUSE : NULL},
        .event = event,
        .raw = raw,
        .erratum_1293 = machine->family == 0x19 && machine->model <= 0xf,
        .cpu_unknown = machine->family == 0,
        .tells_hitm = machine->family && !zen3,
    };
    struct traits *traits = &decoder->base.traits;
    traits->breaks_totals = traits_filter_samples(traits);
    traits->counts_all_operations = counts_ops && !traits->breaks_totals;
    traits->offers_l3_filter = !traits->breaks_totals && machine->family >= 0x19 && !zen3;
    if (traits->threshold || traits->l3_miss_only)
        traits->rate_bias = (struct rate_bias){
            HAS_L1_MISS | HAS_TLB_MISS, "a hardware filter kept only slow accesses. For miss "
                                        "rates, record without --ldlat and --l3-miss-only."};
    traits->can_have |=
        raw || (traits->can_have && attr->sample_type & PERF_SAMPLE_ADDR) ? HAS_ADDRESS : 0;
    return &decoder->base;
}

static enum level level_of_source(union ibs_data2 data2, bool zen4)
{
    const unsigned source = data2.source_low | (zen4 ? (unsigned)data2.source_high << 3 : 0);
    switch (source) {
    case 1:
        return zen4 ? LEVEL_L3 : LEVEL_UNKNOWN;
    case 2:
        return zen4 ? LEVEL_OTHER_CCX : LEVEL_L3;
    case 3:
        return data2.remote_node ? LEVEL_REMOTE_DRAM : LEVEL_LOCAL_DRAM;
    case 4:
        return zen4 ? LEVEL_UNKNOWN : LEVEL_REMOTE_CACHE;
    case 5:
        return zen4 ? LEVEL_REMOTE_CACHE : LEVEL_UNKNOWN;
    case 6:
    case 8:
        return zen4 ? LEVEL_CXL_OR_PMEM : LEVEL_UNKNOWN;
    case 7:
        return LEVEL_IO;
    default:
        return LEVEL_UNKNOWN;
    }
}

static void decode_miss(struct ibs_decoder *decoder, union ibs_caps caps,
                        const struct ibs_registers *registers, struct sample *sample)
{
    const union ibs_data3 data3 = registers->data3;
    // Erratum 1293 spoils the source, L2Miss and OpenMemReqs. The capabilities do not reveal it.
    const bool spoilt =
        data3.no_miss_buffer && (decoder->erratum_1293 || (decoder->cpu_unknown && !caps.zen4));
    if (!spoilt && !data3.l2_miss) {
        sample->level = LEVEL_L2;
    } else if (!spoilt && data3.load) {
        sample->level = level_of_source(registers->data2, caps.zen4);
        if (!caps.zen4 && sample->level == LEVEL_L3)
            decoder->base.seen |= SEEN_OLD_CACHE_SOURCE;
        sample->hitm = decoder->tells_hitm && !registers->data2.owned &&
                       sample->level >= LEVEL_L3 &&
                       sample->level <= (caps.zen4 ? LEVEL_REMOTE_CACHE : LEVEL_L3);
    }
    if (sample->level == LEVEL_UNKNOWN && data3.no_miss_buffer)
        sample->level = LEVEL_FILL_BUFFER;

    if (!spoilt && data3.open_requests)
        sample_set_metric(sample, METRIC_OPEN_REQUESTS, UINT32_MAX);
    if (data3.load) {
        sample_set_metric(sample, METRIC_DC_MISS, UINT32_MAX);
        sample->has |= HAS_COST;
    }
}

static void decode_tlb(union ibs_caps caps, union ibs_data3 data3, struct sample *sample)
{
    sample->tlb_void = caps.zen4 && !data3.physical_valid;
    if (!data3.linear_valid || (caps.new_tlb_encoding && !data3.physical_valid))
        return;
    sample->has |= HAS_TLB_MISS;
    sample->tlb_miss = data3.l1_tlb_miss;
    // From Zen 4 on, the latency is garbage without a physical address (Linux f04a8a7649f9).
    if (data3.l1_tlb_miss && (data3.physical_valid || !caps.zen4)) {
        sample_set_metric(sample, METRIC_TLB_REFILL, UINT32_MAX);
        sample->has |= HAS_COST;
    }
}

static void decode_data(union ibs_caps caps, union ibs_data3 data3, struct sample *sample)
{
    sample->writes = data3.store;
    sample->locked = data3.locked;
    sample->misaligned = data3.misaligned;
    sample->size = (uint8_t)((1U << data3.width) / 2);
    if (!data3.linear_valid)
        return;
    sample->has |= HAS_ADDRESS;
    sample->address = UINT64_MAX;
    sample->physical = data3.physical_valid ? UINT64_MAX : 0;
    if (caps.new_tlb_encoding ? data3.physical_valid : !data3.l1_tlb_miss)
        sample->page_size = data3.page_1g ? 1U << 30 : data3.page_2m ? 2U << 20 : 4096;
}

// Fills in the `sample` of a struct op_kind.
static enum outcome decode_flags(struct ibs_decoder *decoder, const struct ibs_registers *registers,
                                 struct sample *sample)
{
    const union ibs_caps caps = registers->caps;
    const union ibs_data3 data3 = registers->data3;
    if (data3.prefetch)
        return OUTCOME_PREFETCH;

    if (caps.has_rip_invalid && registers->data.rip_invalid)
        sample->precision = PRECISION_NONE;
    sample->op = data3.load ? OP_LOAD : OP_STORE;
    if (data3.load)
        sample_set_metric(sample, METRIC_LOAD_LATENCY, UINT32_MAX);
    sample->has |= data3.uncacheable ? 0 : HAS_L1_MISS;
    if (data3.uncacheable) {
        sample->level = LEVEL_IO;
    } else if (data3.dc_miss) {
        sample->l1_miss = true;
        decode_miss(decoder, caps, registers, sample);
    } else {
        sample->level = LEVEL_L1;
    }
    decode_tlb(caps, data3, sample);
    decode_data(caps, data3, sample);
    return OUTCOME_USED;
}

// All that decode_flags() looks at, in one word.
static uint64_t flags_of(const struct ibs_registers *registers)
{
    union ibs_data3 data3 = registers->data3;
    data3.open_requests = data3.open_requests != 0;
    return (uint32_t)data3.word | (uint64_t)(uint8_t)registers->data2.word << 32 |
           (uint64_t)registers->data.rip_invalid << 40 | (uint64_t)registers->caps.word << 41;
}

// For a load or a store with valid registers.
static enum outcome decode_access(struct ibs_decoder *decoder, const struct raw_sample *raw,
                                  struct sample *restrict sample)
{
    const struct ibs_registers *registers = (const void *)raw->raw;
    const uint64_t flags = flags_of(registers);
    struct op_kind *kind = &decoder->kinds[flags * HASH_MULTIPLIER >> (64 - KINDS_BITS)];
    if (G_UNLIKELY(kind->flags != flags)) {
        *kind = (struct op_kind){flags, .sample.level = LEVEL_UNKNOWN};
        kind->outcome = decode_flags(decoder, registers, &kind->sample);
    }
    const struct sample *masks = &kind->sample;
    const uint32_t miss = masks->metrics[METRIC_DC_MISS] & registers->data3.dc_miss_latency,
                   refill = masks->metrics[METRIC_TLB_REFILL] & registers->data3.tlb_refill_latency,
                   requests = masks->metrics[METRIC_OPEN_REQUESTS] & registers->data3.open_requests;
    *sample = (struct sample){
        .raw = raw,
        .kind = masks->kind,
        .ip = raw->ip,
        .cost = miss + refill,
        .exposed = miss * EXPOSED_SCALE / MAX(requests, 1) + refill * EXPOSED_SCALE,
        .metrics = {[METRIC_LOAD_LATENCY] =
                        masks->metrics[METRIC_LOAD_LATENCY] & registers->data.tag_to_retire,
                    [METRIC_TLB_REFILL] = refill,
                    [METRIC_DC_MISS] = miss,
                    [METRIC_OPEN_REQUESTS] = requests},
        .weight = (uint32_t)CLAMP(raw->period, 1, UINT32_MAX),
        .page_size = (uint32_t)(masks->address & raw->page_size) ?: masks->page_size,
        .address = masks->address & registers->linear_address,
        .physical = masks->physical & registers->physical_address,
        .size = masks->size,
    };
    return kind->outcome;
}

// Most ops access no memory, and which do cannot be predicted. So each group of 64 is first sorted
// out without a branch.
static unsigned decode_registers(struct ibs_decoder *decoder, const struct raw_sample *raws,
                                 unsigned count, struct sample *samples, uint64_t *outcomes)
{
    struct sample *next = samples;
    unsigned invalid = 0, prefetches = 0;
    for (const struct raw_sample *group = raws; group < raws + count;
         group += MIN(64, raws + count - group)) {
        uint64_t accesses = 0;
        for (const struct raw_sample *raw = group + MIN(64, raws + count - group); raw-- > group;) {
            const struct ibs_registers *registers = registers_in(raw->raw, raw->raw_size);
            accesses *= 2;
            if (G_LIKELY(registers))
                accesses += registers->data3.load | registers->data3.store;
            else
                invalid++;
        }
        for (; accesses; accesses &= accesses - 1) {
            const bool used =
                decode_access(decoder, &group[__builtin_ctzll(accesses)], next) == OUTCOME_USED;
            if (G_LIKELY(used))
                next++;
            else
                prefetches++;
        }
    }
    const unsigned used = (unsigned)(next - samples);
    outcomes[OUTCOME_USED] += used;
    outcomes[OUTCOME_INVALID] += invalid;
    outcomes[OUTCOME_PREFETCH] += prefetches;
    outcomes[OUTCOME_NOT_MEMORY] += count - used - invalid - prefetches;
    return used;
}

static enum outcome decode_derived(struct decoder *base, const struct raw_sample *raw,
                                   struct sample *sample)
{
    struct ibs_decoder *decoder = (struct ibs_decoder *)base;
    if (!(raw->misc & PERF_RECORD_MISC_EXACT_IP))
        sample->precision = PRECISION_NONE;
    if (!decoder->base.traits.can_have)
        return OUTCOME_USED;
    const union data_source source = {raw->data_src};
    if (!(source.op & (PERF_MEM_OP_LOAD | PERF_MEM_OP_STORE)))
        return OUTCOME_NOT_MEMORY;
    sample->op = source.op & PERF_MEM_OP_LOAD ? OP_LOAD : OP_STORE;
    data_source_set_level(source, true, sample);
    if (sample->level == LEVEL_L3 && source.level_bits & PERF_MEM_LVL_REM_CCE1)
        decoder->base.seen |= SEEN_OLD_CACHE_SOURCE;
    // The kernel names L1 for every hit, so an op with no level has missed.
    const bool uncacheable = source.level_bits & PERF_MEM_LVL_UNC;
    sample->has = uncacheable ? 0 : HAS_L1_MISS;
    sample->l1_miss = !uncacheable && sample->level != LEVEL_L1;
    data_source_set_data(raw, sample);
    if (source.tlb & (PERF_MEM_TLB_L1 | PERF_MEM_TLB_L2)) {
        sample->has |= HAS_TLB_MISS;
        sample->tlb_miss = !(source.tlb & PERF_MEM_TLB_L1);
    }
    const uint32_t latency = weight_latency(decoder->event, raw->weight);
    if (latency && sample->op == OP_LOAD && !uncacheable) {
        // A load cannot retire before its data comes, but a software prefetch does.
        const uint32_t tag_to_retire = weight_second(decoder->event, raw->weight);
        if (tag_to_retire && tag_to_retire < latency / 2)
            return OUTCOME_PREFETCH;
        sample_set_metric(sample, METRIC_DC_MISS, latency);
        sample_add_cost(sample, latency);
    }
    return OUTCOME_USED;
}

static unsigned decode(struct decoder *decoder, const struct raw_sample *raws, unsigned count,
                       struct sample *samples, uint64_t outcomes[OUTCOME_COUNT])
{
    return ((const struct ibs_decoder *)decoder)->raw
               ? decode_registers((struct ibs_decoder *)decoder, raws, count, samples, outcomes)
               : decode_each(decode_derived, decoder, raws, count, samples, outcomes);
}

static void explain(const struct decoder *base, GPtrArray *notes)
{
    const struct ibs_decoder *decoder = (const struct ibs_decoder *)base;
    const struct traits *traits = &base->traits;
    if (decoder->raw)
        sentences_add(notes,
                      "%s is the sampled DC miss and TLB refill latency, and "
                      "counts overlapping misses in full. Load Latency runs from tagging to "
                      "retirement, and is no memory latency. Stores have no miss latency.",
                      traits_are_converted(traits) ? "Total (ns)" : "Total Cycles");
    else if (traits->can_have)
        sentences_add(
            notes,
            "There is no raw IBS data, so there is no load latency, TLB refill "
            "latency or count of open requests, and some software prefetches pass for loads. "
            "memlens record asks for raw data where the kernel can give it safely, and perf does "
            "with --raw-samples. See memlens doctor first: it can crash Linux 6.14 to 7.0.");
    else
        sentences_add(notes, "The samples hold neither raw IBS data nor a data source, so rows "
                             "count ops of any kind. Use memlens record.");
    if (!decoder->raw && !(decoder->event->attr.sample_type & PERF_SAMPLE_WEIGHT_TYPE))
        sentences_add(notes, "The samples have no weight, so there are no latencies at all.");
    if (traits->breaks_totals)
        sentences_add(notes,
                      "A hardware filter discarded samples, so counts and shares are no "
                      "totals: compare distributions only.%s",
                      traits->threshold ? " On Zen 5, a threshold also keeps only L3 misses." : "");
    if (!g_str_equal(traits->period_unit, "ops"))
        sentences_add(notes, "The period counts cycles, so sample counts are no access counts.");
    if (base->seen & SEEN_OLD_CACHE_SOURCE)
        sentences_add(notes, "Before Zen 4, L3 includes the caches of other CCXs in the node.");
}

const struct backend ibs_backend = {
    .name = "ibs",
    .title = "IBS Memory Analysis",
    .vendor = "AuthenticAMD",
    .plan = ibs_plan,
    .claims = claims,
    .create = create,
    .destroy = decoder_free,
    .decode = decode,
    .explain = explain,
};
