#include "arch/timer/timed_loads.h"

#include "base/order.h"
#include "base/text.h"

#include <string.h>

#define THRESHOLD_MAX 100000

struct perf_event_attr timed_loads_attr(const struct perf_event_attr *timer,
                                        struct timing_scale scale, enum timing_method method)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .size = timer->size,
        .config = PERF_COUNT_SW_BPF_OUTPUT,
        .config1 = scale.threshold,
        .config2 = (uint64_t)method << 32 | scale.clock_step,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                       PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |
                       PERF_SAMPLE_RAW | PERF_SAMPLE_WEIGHT |
                       (timer->sample_type & PERF_SAMPLE_CALLCHAIN),
        .read_format = timer->read_format,
        .exclude_user = timer->exclude_user,
        .exclude_kernel = timer->exclude_kernel,
        .sample_id_all = 1,
        .use_clockid = timer->use_clockid,
        .clockid = timer->clockid,
    };
}

static uint32_t clock_step_of(const struct event *event)
{
    return (uint32_t)event->attr.config2;
}

static uint32_t method_of(const struct event *event)
{
    return (uint32_t)(event->attr.config2 >> 32);
}

bool timed_loads_claims(const struct event *event)
{
    return event->attr.type == PERF_TYPE_SOFTWARE &&
           event->attr.config == PERF_COUNT_SW_BPF_OUTPUT && event->attr.config1 > 0 &&
           event->attr.config1 < THRESHOLD_MAX && clock_step_of(event) < THRESHOLD_MAX &&
           method_of(event) <= TIMED_WITH_PAGE_WALK;
}

struct traits timed_loads_traits(const struct event *event, const struct traits *timer)
{
    static const uint32_t by_method[] = {
        [TIMED_IN_BURSTS] = HAS_BURST | HAS_METRIC(METRIC_OPEN_REQUESTS),
        [TIMED_WITH_PAGE_WALK] = HAS_BURST,
    };
    const uint32_t method = method_of(event);
    return (struct traits){
        .can_have = HAS_OP | HAS_ADDRESS | HAS_L1_MISS | HAS_METRIC(METRIC_LOAD_LATENCY) |
                    HAS_METRIC(METRIC_DC_MISS) | by_method[method],
        .cost_unit = COST_NANOSECONDS,
        .latency = METRIC_LOAD_LATENCY,
        .op = OP_LOAD,
        .period_unit = "loads",
        .kind = method == TIMED_WITH_PAGE_WALK ? PROFILE_TIMED_WITH_WALK : PROFILE_TIMED,
        .joins = timer,
        .miss_threshold = (uint32_t)event->attr.config1,
        .clock_step = clock_step_of(event),
    };
}

// A clock that steps by 10 ns would make a comb of every histogram. So each time is put somewhere
// within its step, by a hash, which gives the same result at every reading.
static uint32_t latency_of(const struct raw_sample *raw, const struct timed_load_detail *detail,
                           uint32_t clock_step)
{
    if (detail->flags & TIMED_LINE_WAS_READ)
        return 0;
    // The loads of one burst may all have the same timestamp.
    const uint64_t seed = raw->time + (detail->burst ? raw->address : 0);
    const uint64_t within = (seed * HASH_MULTIPLIER >> 32) * clock_step >> 32;
    return (uint32_t)(MAX(raw->weight + within, clock_step / 2) - clock_step / 2);
}

static enum outcome decode_sample(struct decoder *decoder, const struct raw_sample *raw,
                                  struct sample *sample)
{
    struct timed_load_detail detail;
    if (raw->raw_size < sizeof detail || raw->weight > INT32_MAX)
        return OUTCOME_INVALID;
    memcpy(&detail, raw->raw, sizeof detail);
    sample->op = OP_LOAD;
    sample->has = HAS_ADDRESS | HAS_L1_MISS | (detail.flags & TIMED_HAS_STEP ? HAS_STEP : 0);
    sample->address = raw->address;
    sample->size = detail.size;
    sample->step = detail.step;
    sample->follows_pointer = detail.flags & TIMED_FOLLOWS_POINTER;
    sample->burst = detail.burst ? (uint16_t)((detail.burst - 1) % BURST_NUMBERS + 1) : 0;
    const uint32_t latency = latency_of(raw, &detail, decoder->traits.clock_step);
    sample->l1_miss = latency > decoder->traits.miss_threshold;
    sample_set_metric(sample, METRIC_LOAD_LATENCY, latency);
    if (sample->l1_miss)
        sample_set_metric(sample, METRIC_DC_MISS, latency);
    if (sample->l1_miss && detail.open_requests)
        sample_set_metric(sample, METRIC_OPEN_REQUESTS, detail.open_requests);
    return OUTCOME_USED;
}

unsigned timed_loads_decode(struct decoder *decoder, const struct raw_sample *raws, unsigned count,
                            struct sample *samples, uint64_t outcomes[OUTCOME_COUNT])
{
    return decode_each(decode_sample, decoder, raws, count, samples, outcomes);
}

void timed_loads_explain(const struct traits *traits, GPtrArray *notes)
{
    if (traits->can_have & HAS_BURST)
        sentences_add(notes, "Latencies are the time beyond an L1 hit of loads that were timed one "
                             "by one, just ahead of the program. Miss rates are weighted by time, "
                             "and a prefetched stream shows hits even where bandwidth limits it.");
    else
        sentences_add(notes, "Latencies are the time beyond an L1 hit, without the page walk, of "
                             "hot loads that were timed one by one under a probe. A prefetched "
                             "stream shows hits even where bandwidth limits it.");
}
