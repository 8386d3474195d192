// Plays a timed script. Events count at the script's rates, and sample at their fixed periods,
// unless the kernel's rule for throttling stops them.
#include "tests/support/pmu/simulator.h"

#include <math.h>

#define SECOND 1e9
#define HZ 250
#define TICK_NS UINT64_C(4000000)
#define STEP_NS (TICK_NS / 8) // The recorder can wake up after each.
#define L3_MISS_ONLY (1 << 16)
#define IBS_RANDOM_COUNTS 128
#define SAMPLERS_MAX 4 // On one CPU.

// An event during one stretch of time, in which the rates do not change.
struct sampler {
    struct sim_event *event;
    double rate; // Of what it counts, for each ns.
};

static bool is_ibs(const struct sim_event *event)
{
    return event->attr.type == TYPE_IBS_OP;
}

// How much of the event a line of the script makes in a second. The timer goes by latency.
static double rate_of_line(const struct host *host, const struct sim_event *event,
                           const struct access *access)
{
    const double count = (double)access->count;
    // With a filter, the driver hears only of the periods that end in an op that passes.
    const bool filters = event->attr.config & L3_MISS_ONLY || event->attr.config1;
    if (is_ibs(event))
        return !filters || g_str_equal(access->source, "dram") ? count : 0;
    if (event->attr.type == PERF_TYPE_SOFTWARE)
        return g_str_equal(access->op, "other") ? 0 : count * (access->latency + 1);
    if (sim_excludes(event, access) || !sim_pebs_counts(host, event, access))
        return 0;
    return g_str_equal(access->op, "load") ? count / sim_number(host, "tracked", 16) : count;
}

static const struct phase *phase_of(const struct host *host)
{
    return &g_array_index(host->phases, struct phase, host->phase);
}

static double rate_of_phase(const struct host *host, const struct sim_event *event)
{
    double rate = 0;
    for (guint line = phase_of(host)->first; line < phase_of(host)->last; line++)
        rate += rate_of_line(host, event, &g_array_index(host->script, struct access, line));
    return rate;
}

static struct access draw_access(const struct host *host, const struct sim_event *event)
{
    const struct access *lines = &g_array_index(host->script, struct access, 0);
    double point = g_rand_double(host->random) * rate_of_phase(host, event);
    guint line = phase_of(host)->first;
    while (line + 1 < phase_of(host)->last &&
           (point -= rate_of_line(host, event, &lines[line])) >= 0)
        line++;
    struct access access = lines[line];
    const double spread = sim_number(host, "spread", 0) / 100.0;
    access.latency =
        (uint32_t)lround(access.latency * (1 + spread * g_rand_double_range(host->random, -1, 1)));
    return access;
}

static void overflow(struct host *host, struct sim_event *event, struct moment moment)
{
    struct sim_counter *counter = &event->counter;
    // IBS begins each period at a random count.
    counter->left = (double)event->attr.sample_period -
                    (is_ibs(event) ? g_rand_int_range(host->random, 0, IBS_RANDOM_COUNTS) : 0);
    if (++counter->interrupts >= (host->max_rate + HZ - 1) / HZ) {
        counter->throttled = true;
        sim_log_throttle(host, event, moment, PERF_RECORD_THROTTLE);
    }
    struct access access = draw_access(host, event);
    if (moment.pid == STRANGER && !g_str_equal(access.who, "kernel"))
        g_strlcpy(access.who, "stranger", sizeof access.who);
    sim_sample(host, event, moment, &access);
}

static void tick(struct host *host, struct sim_event *event, struct moment moment)
{
    struct sim_counter *counter = &event->counter;
    if (counter->throttled)
        sim_log_throttle(host, event, moment, PERF_RECORD_UNTHROTTLE);
    counter->throttled = false;
    counter->interrupts = 0;
}

// On Ivy Bridge, loads and stores have the one counter for a tick each.
static bool has_counter(const struct host *host, const struct sim_event *event)
{
    return !g_str_equal(host->model->name, "ivybridge") || !event->attr.precise_ip ||
           (event->attr.config == host->model->stores) == host->played / TICK_NS % 2;
}

// It also adds `length` to the times of the thread's events.
static size_t start_events(const struct host *host, struct moment moment, uint64_t length,
                           struct sampler *samplers)
{
    size_t count = 0;
    for (guint i = 0; i < host->by_cpu[moment.cpu]->len; i++) {
        struct sim_event *event = host->by_cpu[moment.cpu]->pdata[i];
        if (!sim_sees(host, event, moment))
            continue;
        event->counter.enabled += length;
        event->counter.running += has_counter(host, event) ? length : 0;
        if (!event->attr.sample_period || !has_counter(host, event))
            continue;
        g_assert(count < SAMPLERS_MAX && !event->attr.freq); // Frequency mode is not simulated.
        const double rate = rate_of_phase(host, event) / SECOND;
        samplers[count++] =
            (struct sampler){event, event->attr.type == PERF_TYPE_SOFTWARE && rate > 0 ? 1 : rate};
    }
    return count;
}

// Runs one thread from `start` for `length` ns, which end with a tick or before one.
static void run_thread(struct host *host, struct moment moment, uint64_t start, uint64_t length)
{
    struct sampler samplers[SAMPLERS_MAX];
    const size_t count = start_events(host, moment, length, samplers);
    for (double now = 0; now < (double)length;) {
        struct sim_event *next = NULL;
        double wait = (double)length - now;
        for (const struct sampler *each = samplers; each < samplers + count; each++) {
            const struct sim_counter *counter = &each->event->counter;
            if (!counter->throttled && counter->left < wait * each->rate) {
                wait = MAX(counter->left, 0) / each->rate;
                next = each->event;
            }
        }
        for (const struct sampler *each = samplers; each < samplers + count; each++) {
            const double events = each->event->counter.throttled ? 0 : wait * each->rate;
            each->event->counter.left -= events;
            each->event->counter.counted += events;
        }
        if (!next)
            break;
        now += wait;
        host->clock = start + (uint64_t)now;
        overflow(host, next, moment);
    }
    host->clock = start + length;
    for (size_t i = 0; (host->played + length) % TICK_NS == 0 && i < count; i++)
        tick(host, samplers[i].event, moment);
}

static bool wakes_recorder(const struct host *host)
{
    for (guint i = 0; i < host->events->len; i++) {
        const struct sim_event *event = host->events->pdata[i];
        const struct buffer *buffer = event && event->mapped ? event->buffer : NULL;
        if (buffer && buffer->control->data_head - buffer->control->data_tail > buffer->size / 2)
            return true;
    }
    return host->woken;
}

// `played` counts the ns since the script began.
bool sim_play_phases(struct host *host, uint64_t timeout)
{
    const uint32_t workload = (uint32_t)host->workload, busy = sim_number(host, "busy", 1);
    const unsigned cpus = sim_number(host, "strangers", 0) ? host->cpus : MIN(busy, host->cpus);
    host->woken = false;
    for (const uint64_t end = host->played + timeout;
         host->played < end && !wakes_recorder(host);) {
        const uint64_t start = host->clock, length = MIN(STEP_NS - host->played % STEP_NS,
                                                         phase_of(host)->length - host->elapsed);
        for (uint32_t cpu = 0; cpu < cpus; cpu++) {
            const uint32_t tid = cpu >= busy ? STRANGER : cpu ? FIRST_THREAD + cpu : workload;
            run_thread(host, (struct moment){cpu < busy ? workload : STRANGER, tid, (int)cpu},
                       start, length);
        }
        host->played += length;
        host->elapsed += length;
        if (host->elapsed < phase_of(host)->length)
            continue;
        host->elapsed = 0;
        if (++host->phase == host->phases->len)
            return false;
    }
    return true;
}
