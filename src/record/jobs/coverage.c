#include "record/jobs/coverage.h"

#include "base/quantity.h"
#include "perfdata/format.h"
#include "perfdata/sample_start.h"
#include "perfdata/shortfall.h"
#include "record/events/task_filter.h"
#include "record/jobs/cpu_times.h"
#include "record/synthesize.h"

#include <string.h>

// A cause is told if it explains this much. Less may be an error of measurement, since /proc counts
// in hundredths of a second.
#define MISSED_NS_MIN (30 * NS_PER_MS)
static const double missed_share_min[SHORTFALL_CAUSES] = {
    [SHORTFALL_SHORT_THREADS] = 0.05,
    [SHORTFALL_DETACHED] = 0.02,
    [SHORTFALL_THROTTLED] = 0.05,
    [SHORTFALL_OTHER] = 0.3, // Every program has some.
};

// The latest fork, exec or exit record of a process's main thread.
struct task_record {
    uint64_t time;
    bool is_exit;
};

struct coverage {
    const struct plan_request *request;
    const struct plan_event *timer; // NULL if the samples do not stand for time.
    bool has_whole_command;         // It is a command, and is sampled from its start.
    struct cpu_times *roots;        // The processes that the events were opened on.
    // The kernel writes an exit record when it removes a process's events. These ran on after one.
    struct cpu_times *detached;
    GHashTable *task_records; // Of struct task_record, by pid, since the last poll.
    uint64_t sampled;         // In ns.
    uint64_t exits;
    bool throttled;
};

struct coverage *coverage_create(const struct setup *setup, const GArray *tasks)
{
    const struct plan_event *first = setup->plan->events->pdata[0];
    if (!plan_follows_tasks(&setup->request, first))
        return NULL;
    const bool is_timer =
        first->attr.type == PERF_TYPE_SOFTWARE && first->attr.config == PERF_COUNT_SW_CPU_CLOCK;
    struct coverage *coverage = g_new(struct coverage, 1);
    *coverage = (struct coverage){
        .request = &setup->request,
        .timer = is_timer ? first : NULL,
        .has_whole_command = first->attr.enable_on_exec,
        .roots = cpu_times_create(),
        .detached = cpu_times_create(),
        .task_records = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    for (guint i = 0; i < tasks->len; i++)
        cpu_times_add(coverage->roots, g_array_index(tasks, struct task, i).pid);
    return coverage;
}

void coverage_destroy(struct coverage *coverage)
{
    cpu_times_destroy(coverage->roots);
    cpu_times_destroy(coverage->detached);
    g_hash_table_unref(coverage->task_records);
    g_free(coverage);
}

// A process also outlives the exit record of its main thread when another thread calls exec. But
// then an exec record follows, maybe in another ring.
static void see_task_record(struct coverage *coverage, const uint8_t *record)
{
    struct sideband task;
    if (!sideband_parse(record, &task) || task.kind == SIDEBAND_COMM || task.pid != task.tid)
        return;
    const struct task_record seen = {task_filter_time_of(record), task.kind == SIDEBAND_EXIT};
    void *pid = GUINT_TO_POINTER(task.pid);
    const struct task_record *latest = g_hash_table_lookup(coverage->task_records, pid);
    if (!latest || latest->time < seen.time)
        g_hash_table_insert(coverage->task_records, pid, g_memdup2(&seen, sizeof seen));
}

void coverage_see(struct coverage *coverage, const uint8_t *record)
{
    const uint32_t type = record_header(record).type;
    // A late timer may report several periods at once.
    uint64_t period = 0;
    if (type == PERF_RECORD_SAMPLE && coverage->timer)
        memcpy(&period, record + sample_period_offset(coverage->timer->attr.sample_type),
               sizeof period);
    coverage->sampled += period;
    coverage->exits += type == PERF_RECORD_EXIT;
    coverage->throttled |= type == PERF_RECORD_THROTTLE;
    if (type == PERF_RECORD_FORK || type == PERF_RECORD_COMM || type == PERF_RECORD_EXIT)
        see_task_record(coverage, record);
}

void coverage_poll(struct coverage *coverage, bool is_last)
{
    GHashTableIter each;
    void *pid, *record;
    for (g_hash_table_iter_init(&each, coverage->task_records);
         g_hash_table_iter_next(&each, &pid, &record); g_hash_table_iter_remove(&each)) {
        if (((const struct task_record *)record)->is_exit)
            cpu_times_add_if_running(coverage->detached, GPOINTER_TO_UINT(pid));
        else
            cpu_times_remove(coverage->detached, GPOINTER_TO_UINT(pid));
    }
    cpu_times_read(coverage->roots, is_last && coverage->has_whole_command);
    cpu_times_read(coverage->detached, is_last);
}

static uint64_t excess(uint64_t value, uint64_t over)
{
    return MAX(value, over) - over;
}

static uint64_t in_sampled_modes(const struct coverage *coverage, struct cpu_time time)
{
    return (coverage->request->user ? time.user : 0) +
           (coverage->request->kernel ? time.kernel : 0);
}

// A short process is gone before we look at it, but its time still reaches its parent. So compare
// the command's whole time with the `followed` time, during which its tasks had events. Each
// process is also without events while it exits, so kernel time counts only if `any_seen`.
static uint64_t detached_time(const struct coverage *coverage, uint64_t followed, bool any_seen)
{
    struct cpu_time all = cpu_times_total(coverage->roots);
    all.kernel = any_seen ? all.kernel : 0;
    return MAX(in_sampled_modes(coverage, cpu_times_total(coverage->detached)),
               coverage->has_whole_command ? excess(in_sampled_modes(coverage, all), followed) : 0);
}

// Fills in the rest of `found`, which has the time of detached processes.
static void measure_timer(const struct coverage *coverage, const struct events *events,
                          uint64_t lost, struct shortfall *found)
{
    const uint64_t detached = found->missed[SHORTFALL_DETACHED],
                   counted = events_read_count(events, coverage->timer) + detached,
                   in_proc = in_sampled_modes(coverage, cpu_times_total(coverage->roots));
    const bool both_modes = coverage->request->user && coverage->request->kernel;
    found->period = coverage->timer->attr.sample_period;
    found->sampled = coverage->sampled + lost * found->period;
    // The timer counts both modes even if it samples one, so then it is /proc that tells the time.
    found->used = !both_modes                   ? MIN(counted, in_proc)
                  : coverage->has_whole_command ? MAX(counted, in_proc)
                                                : counted;
    found->used = MAX(found->used, found->sampled + detached);
    const uint64_t gap = found->used - found->sampled - detached;
    // A thread loses under a period.
    found->missed[SHORTFALL_SHORT_THREADS] = MIN(gap, found->threads * found->period);
    // The kernel's split into user and system time is too rough to prove a gap by itself.
    if (coverage->throttled || both_modes)
        found->missed[coverage->throttled ? SHORTFALL_THROTTLED : SHORTFALL_OTHER] =
            gap - found->missed[SHORTFALL_SHORT_THREADS];
}

void coverage_finish(const struct coverage *coverage, const struct events *events, uint64_t lost,
                     struct writer *writer, GPtrArray *messages)
{
    struct shortfall found = {.threads = coverage->exits};
    g_autofree char *names = cpu_times_names(coverage->detached);
    g_strlcpy(found.detached, names, sizeof found.detached);
    const uint64_t followed = events_read_task_time(events);
    found.missed[SHORTFALL_DETACHED] = detached_time(coverage, followed, *names);
    if (coverage->timer) {
        measure_timer(coverage, events, lost, &found);
    } else {
        found.sampled = followed;
        found.used = followed + found.missed[SHORTFALL_DETACHED];
    }
    bool any = false;
    for (unsigned cause = 0; cause < SHORTFALL_CAUSES; cause++) {
        if (found.missed[cause] < MISSED_NS_MIN ||
            (double)found.missed[cause] < missed_share_min[cause] * (double)found.used)
            found.missed[cause] = 0;
        any |= found.missed[cause] > 0;
    }
    if (!any)
        return;
    g_autoptr(GBytes) attachment = g_bytes_new(&found, sizeof found);
    writer_add_attachment(writer, ATTACHMENT_SHORTFALL, attachment);
    g_autofree char *sentence = shortfall_describe(attachment);
    g_ptr_array_add(messages, g_strconcat("warning: ", sentence, NULL));
}
