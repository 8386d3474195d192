// A back end is all that memlens knows about one sampling mechanism.
#pragma once

#include "memlens/event.h"
#include "memlens/sample.h"

struct host;
struct instruction;
struct plan;
struct plan_request;

// The machine code of one function. `bytes` is the same pointer for the same function in every
// process.
struct code {
    const uint8_t *bytes;
    uint64_t size;
    uint64_t start; // The offset of bytes[0] in its image.
};

struct code_source {
    // The instruction that holds the byte at `address` in the process of `sample`, at its time, or
    // NULL. `start` gets the address of its function. In the kernel it is NULL too where patching
    // may have changed what runs just before that address.
    const struct instruction *(*find)(void *context, const struct raw_sample *sample,
                                      uint64_t address, uint64_t *start);
    // Whether two addresses are known to be on one source line.
    bool (*same_line)(void *context, const struct raw_sample *sample, uint64_t first,
                      uint64_t second);
    void *context;
    // A hint that find() will be asked for the ips of these samples. It may be NULL.
    void (*expect)(void *context, const struct raw_sample *samples, unsigned count);
    // Whether a user address was in an executable mapping. Back ends do not need it.
    bool (*is_code)(void *context, const struct raw_sample *sample, uint64_t address);
};

// What becomes of a sample. All but OUTCOME_USED are counted in the header and enter no figure.
enum outcome {
    OUTCOME_USED,
    OUTCOME_NOT_MEMORY,
    OUTCOME_PREFETCH,
    OUTCOME_INVALID, // The payload is cut, or says of itself that it is no sample.
    OUTCOME_OTHER_EVENT,
    OUTCOME_FILTERED,
    OUTCOME_COUNT,
};

enum cost_unit {
    COST_CYCLES,      // A latency: one sample of `period` operations.
    COST_NANOSECONDS, // The period of a timer.
    COST_EVENTS,      // The period of any other event.
};

// The rate at which cycles were converted to ns. All zeros if they were not.
struct clock_rate {
    double lowest, highest; // In GHz. They differ where several recordings are pooled.
    bool given;             // By the user, and not measured.
};

static inline struct clock_rate clock_rate_pool(struct clock_rate a, struct clock_rate b)
{
    return (struct clock_rate){MIN(a.lowest, b.lowest), MAX(a.highest, b.highest), a.given};
}

// Timed loads are never pooled with samples. Each kind of them has a profile of its own, which is
// joined to that of the timer's samples.
enum __attribute__((packed)) profile_kind {
    PROFILE_SAMPLED,
    PROFILE_TIMED,           // Loads that were timed with their page in the TLB.
    PROFILE_TIMED_WITH_WALK, // Loads whose latency includes any page walk.
    PROFILE_KINDS,
};

// A threshold or a filter that keeps slow accesses and drops fast ones makes a miss rate
// meaningless: a loop that nearly always hits would show 100%. All zeros if there is none.
struct rate_bias {
    uint32_t misses;   // HAS_L1_MISS, HAS_TLB_MISS or both: the misses that have no rate.
    const char *cause; // Why, and how to get the rates. It follows "Rows have no miss rate: ".
};

// What the samples of one event mean. Strings are static.
struct traits {
    uint32_t can_have; // The HAS_* bits that its samples may set.
    enum cost_unit cost_unit;
    const char *cost_heading; // NULL for "Total Cycles".
    enum metric latency;      // The one that best tells how long memory took, if it can have any.
    enum op op;               // OP_UNKNOWN unless the event samples one kind only.
    const char *period_unit;  // "ops", "cycles", "loads", "stores", "ns" or "events".
    uint32_t threshold;       // The hardware keeps only loads slower than this. 0 for none.
    bool l3_miss_only;
    bool streaming_stores_only;
    bool offers_l3_filter; // It was not used, and would have given many more samples of L3 misses.
    struct rate_bias rate_bias; // The session adjusts it for the user's filter.
    enum profile_kind kind;
    // These three are of timed loads.
    const struct traits *joins; // Those of the samples that they were timed beside.
    uint32_t miss_threshold;    // The latency in ns above which one is a miss.
    uint32_t clock_step;        // Of the clock that timed them, in ns. 0 for a fine one.
    // The hardware samples single memory operations, and each sample stands for a period of them.
    bool samples_operations;
    // Those periods add up to all operations that ran, so latencies add up to a time.
    bool counts_all_operations;
    // The access is inferred from the code and the registers. Nothing is known of the caches.
    bool infers_access;
    // The hardware discards samples, so those that are left stand for no number.
    bool breaks_totals;
    // For a process whose samples nearly all have `tlb_void`: what is lost, why, and the fix. NULL
    // if that loses nothing.
    const char *void_tlb_cause;
    struct clock_rate clock; // Set by the session, for --unit ns. `threshold` stays in cycles.
};

// For a sample of a back end that `infers_access`: the user's instruction whose page fault the
// kernel was serving, or 0. The recorder stores it in place of a data address.
static inline uint64_t tick_faulting_ip(const struct raw_sample *raw)
{
    return (raw->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL ? raw->address
                                                                                  : 0;
}

// Whether the hardware was told to keep only some accesses.
static inline bool traits_filter_samples(const struct traits *traits)
{
    return traits->threshold || traits->l3_miss_only || traits->streaming_stores_only;
}

// Whether latencies and costs that were measured in cycles are now in ns.
static inline bool traits_are_converted(const struct traits *traits)
{
    return traits->clock.lowest > 0;
}

// A number of cycles, in the unit of the samples.
static inline double traits_from_cycles(const struct traits *traits, double cycles)
{
    return traits_are_converted(traits) ? cycles / traits->clock.lowest : cycles;
}

// "cycles" or "ns".
static inline const char *traits_latency_unit(const struct traits *traits)
{
    return traits_are_converted(traits) || traits->cost_unit == COST_NANOSECONDS ? "ns" : "cycles";
}

static inline const char *traits_cost_unit(const struct traits *traits)
{
    return traits->cost_unit == COST_EVENTS ? "events" : traits_latency_unit(traits);
}

// Whether samples tell what served them. A timed load tells only whether any cache did.
static inline bool traits_know_levels(const struct traits *traits)
{
    return traits->can_have & HAS_L1_MISS && traits->kind == PROFILE_SAMPLED;
}

// Whether a share of the samples would misstate how often accesses have that kind of miss, which is
// HAS_L1_MISS or HAS_TLB_MISS. No view may show such a share.
static inline bool traits_bias_rate(const struct traits *traits, uint32_t miss)
{
    return traits->rate_bias.misses & miss;
}

// Whether a report has a histogram of that metric. IBS's load latency is no memory latency.
static inline bool traits_draw_metric(const struct traits *traits, enum metric metric)
{
    return metric != METRIC_LOAD_LATENCY || metric == traits->latency;
}

// The first member of each back end's own decoder.
struct decoder {
    struct traits traits;
    uint32_t seen; // Bits of the back end's own, for explain(). Those of all threads are ORed.
    // Set by the session. A back end that samples time then gives the samples at no access too, as
    // CPU time.
    bool keeps_other_work;
};

// To add a back end: make a folder in arch/, fill in one of these there, list it in
// arch/backends.c, and give its metrics a column in docs/reports.md.
struct backend {
    const char *name;   // For --backend, JSON and the recording.
    const char *title;  // The heading of a report.
    const char *vendor; // CPUID's name for the maker of the CPUs that have it, or NULL for any.
    bool one_event;     // Its events cannot be pooled, so a report is of the one with most samples.
    bool separate_periods; // It takes a period for loads and another for stores.

    // Fills in the events to open on this machine, or says why it cannot. NULL if it only reads.
    bool (*plan)(struct host *host, const struct plan_request *request, struct plan *plan,
                 GError **error);

    // Whether this event's samples are its own. `declared` is whether the recording itself names
    // this back end. Must not look at the machine that is running.
    bool (*claims)(const struct event *event, const struct machine *machine, bool declared);

    // For an event that it claims. Each thread has its own. All three arguments outlive it.
    struct decoder *(*create)(const struct event *event, const struct machine *machine,
                              const struct code_source *code);
    void (*destroy)(struct decoder *decoder);

    // Decodes samples of the decoder's event, and counts each one's outcome. Puts those that are
    // used in `samples`, and returns their number. decode_each() does all but the decoding.
    unsigned (*decode)(struct decoder *decoder, const struct raw_sample *raws, unsigned count,
                       struct sample *samples, uint64_t outcomes[OUTCOME_COUNT]);

    // After the last sample, appends what limits this event's figures, and what misleads in them,
    // as sentences that the array frees. Equal sentences of several events are shown once.
    void (*explain)(const struct decoder *decoder, GPtrArray *notes);
};

// The destroy() of a decoder that owns no other memory.
static inline void decoder_free(struct decoder *decoder)
{
    g_free(decoder);
}

// `sample` arrives zeroed, but for its `raw`, its weight, the kernel's ip and LEVEL_UNKNOWN.
typedef enum outcome decode_one(struct decoder *decoder, const struct raw_sample *raw,
                                struct sample *sample);

// It is inlined into each back end, so that no sample costs an indirect call.
static inline __attribute__((always_inline)) unsigned
decode_each(decode_one *decode, struct decoder *decoder, const struct raw_sample *raws,
            unsigned count, struct sample *samples, uint64_t outcomes[OUTCOME_COUNT])
{
    // It is copied, since gcc would clear a sample with a slow string instruction.
    static const struct sample blank = {.level = LEVEL_UNKNOWN};
    const uint64_t weight_max = decoder->traits.samples_operations ? UINT32_MAX : 1;
    struct sample *next = samples;
    for (const struct raw_sample *raw = raws; raw < raws + count; raw++) {
        __builtin_memcpy(next, &blank, sizeof blank);
        next->raw = raw;
        next->weight = (uint32_t)CLAMP(raw->period, 1, weight_max);
        next->ip = raw->ip;
        const enum outcome outcome = decode(decoder, raw, next);
        outcomes[outcome]++;
        next += outcome == OUTCOME_USED;
    }
    return (unsigned)(next - samples);
}

// In order of preference, and ended by NULL. The last one claims every event.
extern const struct backend *const backends[];

// Lists the back ends that can record, as in "ibs pebs timer", or only the hardware ones, in
// capitals. The caller frees it.
char *backend_names(const char *separator, bool hardware_only);

// NULL for an unknown name.
const struct backend *backend_named(const char *name);
