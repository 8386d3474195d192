#include "record/periods/period_control.h"

#include "base/quantity.h"
#include "perfdata/format.h"
#include "perfdata/throttling.h"
#include "record/periods/period_choice.h"
#include "record/system/event_reading.h"
#include "record/system/ring.h"
#include "record/system/system_counters.h"

#include <string.h>

// Less time than this says little about the rate.
#define MEASURED_NS_MIN (4 * NS_PER_MS)
// The same for a CPU that may have been idle, since /proc/stat counts that in steps of 10 ms.
#define BUSY_NS_MIN (20 * NS_PER_MS)
#define IDLE_INTERVAL_NS (40 * NS_PER_MS) // That file is slow to read.
// How often to look, for lack of samples. After a burst the period may soon be too long.
#define INTERVAL_NS (10 * NS_PER_MS)
#define INTERVAL_AFTER_BURST_NS (5 * NS_PER_MS)
// Reading an event visits each thread that has inherited it. With many threads and CPUs, wait this
// many times as long as the reading took.
#define PAUSE_FACTOR 50
#define PAUSE_NS_MAX NS_PER_SECOND // The reading may only seem long, if we were suspended.

// As the kernel writes it for the recorder's events.
struct throttle_record {
    struct perf_event_header header;
    uint64_t time, id, stream;
    struct trailer trailer;
};

// An event on one CPU and target, with all its periods.
struct sampler {
    struct period_choice choice;
    struct period_event *opened; // By period, like the next.
    struct reading *readings;    // As they were at the last choice.
    unsigned previous;           // The index before the last choice.
    int whole_cpu;
    uint64_t idle;                // That CPU's idle time at the last choice.
    bool was_idle;                // It had some before that choice, or there has been none.
    struct throttle_record pause; // Its `time` is 0 unless the event is throttled now.
    uint64_t throttled;           // In ns, since the last choice.

    // Samples are timed in blocks, to notice a burst of events.
    uint32_t block_size, in_block;
    uint64_t block_start; // The time of the sample before the block, or 0.
    double latest_rate;   // During the last whole block since the last choice, or 0.
};

struct period_control {
    struct host *host;
    GPtrArray *samplers;
    GHashTable *by_id;
    bool any_whole_cpu;
    GArray *idle_times; // By CPU, or NULL.
    uint64_t idle_read; // When they were read.
    bool idle_is_fresh; // That was in this round.
    bool saw_burst;     // In the last round.
    uint64_t next_time; // To read them all.
};

static void sampler_destroy(void *pointer)
{
    struct sampler *sampler = pointer;
    g_free(sampler->opened);
    g_free(sampler->readings);
    g_free(sampler);
}

struct period_control *period_control_create(struct host *host)
{
    struct period_control *control = g_new(struct period_control, 1);
    *control = (struct period_control){
        .host = host,
        .samplers = g_ptr_array_new_with_free_func(sampler_destroy),
        .by_id = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL)};
    return control;
}

void period_control_destroy(struct period_control *control)
{
    g_ptr_array_unref(control->samplers);
    g_hash_table_unref(control->by_id);
    g_clear_pointer(&control->idle_times, g_array_unref);
    g_free(control);
}

void period_control_add(struct period_control *control, const struct plan_event *event,
                        const struct period_event *opened, uint64_t leader_id, int whole_cpu)
{
    const guint count = event->periods->len;
    const struct period_choice choice = period_choice_start(event);
    struct sampler *sampler = g_new(struct sampler, 1);
    *sampler = (struct sampler){choice,
                                g_memdup2(opened, count * sizeof *opened),
                                g_new0(struct reading, count),
                                choice.index,
                                whole_cpu,
                                .was_idle = whole_cpu >= 0,
                                .block_size = plan_burst_samples(event)};
    g_ptr_array_add(control->samplers, sampler);
    control->any_whole_cpu |= whole_cpu >= 0;
    for (guint i = 0; i < count; i++)
        g_hash_table_insert(control->by_id, g_memdup2(&opened[i].id, sizeof(uint64_t)), sampler);
    if (leader_id) // From Linux 6.16 on, only a group's leader tells of throttling.
        g_hash_table_insert(control->by_id, g_memdup2(&leader_id, sizeof leader_id), sampler);
}

bool period_control_is_in_use(const struct period_control *control)
{
    return control->samplers->len > 0;
}

uint64_t period_control_interval(const struct period_control *control)
{
    return !period_control_is_in_use(control) ? UINT64_MAX
           : control->saw_burst               ? INTERVAL_AFTER_BURST_NS
                                              : INTERVAL_NS;
}

static void see_throttle(const struct period_control *control, const uint8_t *record)
{
    struct throttle_record seen;
    memcpy(&seen, record, sizeof seen);
    struct sampler *sampler = g_hash_table_lookup(control->by_id, &seen.id);
    if (!sampler)
        return;
    if (sampler->pause.time)
        sampler->throttled += throttle_length(sampler->pause.time, seen.time);
    sampler->pause = seen.header.type == PERF_RECORD_THROTTLE ? seen : (struct throttle_record){0};
}

static void see_sample(const struct period_control *control, const uint8_t *record)
{
    const struct sample_start start = sample_start_of(record);
    struct sampler *sampler = g_hash_table_lookup(control->by_id, &start.id);
    if (!sampler || start.id != sampler->opened[sampler->choice.index].id ||
        (sampler->block_start && ++sampler->in_block < sampler->block_size))
        return;
    if (sampler->block_start && start.time > sampler->block_start)
        sampler->latest_rate = period_choice_period(&sampler->choice) * sampler->block_size /
                               (double)(start.time - sampler->block_start);
    sampler->block_start = start.time;
    sampler->in_block = 0;
}

void period_control_see(struct period_control *control, const uint8_t *record)
{
    const uint32_t type = record_header(record).type;
    if (type == PERF_RECORD_SAMPLE)
        see_sample(control, record);
    else if (type == PERF_RECORD_THROTTLE || type == PERF_RECORD_UNTHROTTLE)
        see_throttle(control, record);
}

// Whether samples are being lost to throttling, or soon will be.
static bool is_urgent(const struct sampler *sampler)
{
    return sampler->throttled || sampler->pause.time ||
           period_choice_is_burst(&sampler->choice, sampler->latest_rate);
}

// It disables first, since a CPU runs only one IBS event at a time.
static void apply_choice(struct host *host, const struct sampler *sampler)
{
    if (sampler->previous == sampler->choice.index)
        return;
    host_event_enable(host, sampler->opened[sampler->previous].fd, false);
    host_event_enable(host, sampler->opened[sampler->choice.index].fd, true);
}

// The idle time of the sampler's CPU since the last choice.
static uint64_t new_idle_time(const struct period_control *control, struct sampler *sampler)
{
    if (!control->idle_times || (guint)sampler->whole_cpu >= control->idle_times->len)
        return 0;
    const uint64_t idle = g_array_index(control->idle_times, uint64_t, sampler->whole_cpu);
    sampler->idle = sampler->idle ?: idle;
    return MAX(idle, sampler->idle) - sampler->idle;
}

// The kernel ends a pause only when that event is enabled again. Sampling goes on with another
// period before that, so write the end of the pause ourselves.
static void end_pause(struct throttle_record pause, uint64_t time, struct writer *writer)
{
    pause.header.type = PERF_RECORD_UNTHROTTLE;
    pause.time = pause.trailer.time = time;
    writer_add_records(writer, (const uint8_t *)&pause, sizeof pause);
}

static void adjust(const struct period_control *control, struct sampler *sampler,
                   struct writer *writer)
{
    // A thread that was being created during the last switch may have inherited the old state.
    apply_choice(control->host, sampler);
    sampler->previous = sampler->choice.index;

    // It is the count that tells the interrupts, since the kernel's filters discard some samples.
    struct reading *last = &sampler->readings[sampler->choice.index];
    const struct reading now = reading_of(control->host, sampler->opened[sampler->choice.index].fd);
    if (now.running <= last->running)
        return;
    const uint64_t time = host_time(control->host);
    const struct throttle_record pause = sampler->pause;
    struct period_usage usage = {
        MAX(now.count, last->count) - last->count, now.running - last->running,
        sampler->throttled + (pause.time ? throttle_length(pause.time, time + 1) : 0),
        sampler->latest_rate};
    // Without this, a CPU that is seldom busy would be interrupted very often whenever it is.
    const uint64_t idle = new_idle_time(control, sampler);
    if (idle || sampler->was_idle ? control->idle_is_fresh && usage.time >= idle + BUSY_NS_MIN
                                  : usage.time >= MEASURED_NS_MIN) {
        usage.time -= idle;
        sampler->was_idle = idle > 0;
    } else if (!is_urgent(sampler) && !period_choice_is_exceeded(&sampler->choice, usage)) {
        return;
    }
    *last = now;
    sampler->idle += idle;
    sampler->throttled = sampler->pause.time = 0;
    sampler->latest_rate = 0;
    if (usage.throttled)
        period_choice_set_limit(&sampler->choice, plan_throttle_rate(control->host));
    period_choice_update(&sampler->choice, usage);
    if (sampler->choice.index == sampler->previous)
        return;
    apply_choice(control->host, sampler);
    sampler->block_start = 0;
    if (pause.time)
        end_pause(pause, host_time(control->host), writer);
}

void period_control_adjust(struct period_control *control, struct writer *writer)
{
    const uint64_t start = host_time(control->host);
    const bool all = start >= control->next_time;
    control->idle_is_fresh =
        all && control->any_whole_cpu && start >= control->idle_read + IDLE_INTERVAL_NS;
    if (control->idle_is_fresh) {
        control->idle_read = start;
        g_clear_pointer(&control->idle_times, g_array_unref);
        control->idle_times = system_counters_idle_times(control->host);
    }
    control->saw_burst = false;
    for (guint i = 0; i < control->samplers->len; i++) {
        struct sampler *sampler = control->samplers->pdata[i];
        control->saw_burst |= is_urgent(sampler);
        if (all || is_urgent(sampler))
            adjust(control, sampler, writer);
    }
    if (all)
        control->next_time =
            start + MIN(PAUSE_FACTOR * (host_time(control->host) - start), PAUSE_NS_MAX);
}
