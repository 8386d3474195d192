#include "record/periods/period_control.h"

#include "base/quantity.h"
#include "perfdata/throttling.h"
#include "record/periods/period_choice.h"
#include "record/reading.h"
#include "record/system_counters.h"

// Less time than this says little about the rate. /proc/stat counts idle time in steps of 10 ms.
#define MEASURED_NS_MIN (20 * NS_PER_MS)
// Throttling ends at the kernel's next tick, on average after half of the usual 4 ms.
#define USUAL_THROTTLE_NS (2 * NS_PER_MS)
// Reading an event visits each thread that has inherited it. With many threads and CPUs, wait this
// many times as long as the reading took.
#define PAUSE_FACTOR 50

// An event on one CPU and target, with all its periods.
struct sampler {
    struct period_choice choice;
    struct period_event *opened; // By period, like the next.
    struct reading *readings;    // As they were at the last choice.
    unsigned previous;           // The index before the last choice.
    int whole_cpu;
    uint64_t idle;            // That CPU's idle time at the last choice.
    uint64_t throttled_since; // Or 0.
    uint64_t throttled;       // In ns, since the last choice.
};

struct period_control {
    struct host *host;
    GPtrArray *samplers;
    GHashTable *by_id;
    bool any_whole_cpu;
    GArray *idle_times; // By CPU, as of the last time that all events were read. Or NULL.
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
    *sampler = (struct sampler){choice, g_memdup2(opened, count * sizeof *opened),
                                g_new0(struct reading, count), choice.index, whole_cpu};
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

void period_control_see_throttle(struct period_control *control, const uint8_t *record)
{
    const struct throttle throttle = throttle_parse(record);
    struct sampler *sampler = g_hash_table_lookup(control->by_id, &throttle.id);
    if (!sampler)
        return;
    if (sampler->throttled_since)
        sampler->throttled += throttle_length(sampler->throttled_since, throttle.time);
    sampler->throttled_since = throttle.ends ? 0 : throttle.time;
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

static void adjust(const struct period_control *control, struct sampler *sampler)
{
    // A thread that was being created during the last switch may have inherited the old state.
    apply_choice(control->host, sampler);
    sampler->previous = sampler->choice.index;

    // It is the count that tells the interrupts, since the kernel's filters discard some samples.
    struct reading *last = &sampler->readings[sampler->choice.index];
    const struct reading now = reading_of(control->host, sampler->opened[sampler->choice.index].fd);
    if (now.running <= last->running)
        return;
    struct period_usage usage = {
        MAX(now.count, last->count) - last->count, now.running - last->running,
        sampler->throttled + (sampler->throttled_since ? USUAL_THROTTLE_NS : 0)};
    // Without this, a CPU that is seldom busy would be interrupted very often whenever it is.
    const uint64_t idle = new_idle_time(control, sampler);
    if (usage.time >= idle + MEASURED_NS_MIN)
        usage.time -= idle;
    else if (!usage.throttled && !period_choice_is_exceeded(&sampler->choice, usage))
        return;
    *last = now;
    sampler->idle += idle;
    sampler->throttled = sampler->throttled_since = 0;
    period_choice_update(&sampler->choice, usage);
    apply_choice(control->host, sampler);
}

void period_control_adjust(struct period_control *control)
{
    const uint64_t start = now_in_ns();
    const bool all = start >= control->next_time;
    if (all && control->any_whole_cpu) {
        g_clear_pointer(&control->idle_times, g_array_unref);
        control->idle_times = system_counters_idle_times(control->host);
    }
    for (guint i = 0; i < control->samplers->len; i++) {
        struct sampler *sampler = control->samplers->pdata[i];
        if (all || sampler->throttled || sampler->throttled_since)
            adjust(control, sampler);
    }
    // A simulated machine has a clock of its own.
    if (all && !host_is_simulated(control->host))
        control->next_time = start + PAUSE_FACTOR * (now_in_ns() - start);
}
