// Compares the time that was sampled with the CPU time that the tasks used, and finds out why any
// is missing. perfdata/shortfall.h lists the causes.
#include "base/files.h"
#include "base/proc_files.h"
#include "base/quantity.h"
#include "perfdata/shortfall.h"
#include "record/jobs/side_job.h"
#include "record/system/tasks.h"

#include <string.h>

#define CHILDREN_SIZE_MAX (1 << 20)

// A cause is reported if it explains this much. Less may be an error of measurement, since /proc
// counts in hundredths of a second.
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

struct cpu_time {
    uint64_t user, kernel;
};

// The CPU time of a process and its children as /proc tells it, which does not depend on our
// events.
struct process_time {
    bool known, ended;
    struct proc_stat first;
    struct cpu_time last;
};

struct coverage {
    const struct job_context *context;
    const struct plan_request *request;
    const struct plan_event *timer; // NULL if the samples do not stand for time.
    bool has_whole_command;         // It is a command, and is sampled from its start.
    GHashTable *roots; // Of struct process_time, by pid: those that events were opened on.
    // The kernel writes an exit record when it removes a process's events, as at a setuid exec.
    // These are the processes that kept running after one.
    GHashTable *detached;
    GHashTable *task_records; // Of struct task_record, by pid, since the last poll.
    uint64_t sampled;         // In ns.
    uint64_t exits;
};

static void add_process(GHashTable *processes, uint32_t pid)
{
    g_hash_table_insert(processes, GUINT_TO_POINTER(pid), g_new0(struct process_time, 1));
}

static void append_children(uint32_t pid, GArray *pids)
{
    g_autofree char *folder = g_strdup_printf("/proc/%u/task", pid);
    g_auto(GStrv) threads = file_list(folder);
    for (char **thread = threads; *thread; thread++) {
        g_autofree char *path = g_build_filename(folder, *thread, "children", NULL);
        g_autoptr(GBytes) list = file_read_regular(path, 0, CHILDREN_SIZE_MAX);
        char *rest = list ? UNCONST(g_bytes_get_data(list, NULL)) : NULL;
        for (uint32_t child; rest && (child = (uint32_t)g_ascii_strtoull(rest, &rest, 10));)
            g_array_append_val(pids, child);
    }
}

// Parents are read first, so a child that is reaped meanwhile is never counted twice.
static void add_running_descendants(uint32_t pid, struct proc_stat *total)
{
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(uint32_t));
    append_children(pid, pids);
    for (guint i = 0; i < pids->len; i++) {
        const uint32_t child = g_array_index(pids, uint32_t, i);
        struct proc_stat reading;
        if (!proc_stat_read((pid_t)child, &reading))
            continue;
        total->user_time += reading.user_time;
        total->kernel_time += reading.kernel_time;
        append_children(child, pids);
    }
}

// A child counts once it has been reaped. With `running_children` it counts before that too, which
// takes much longer to find out.
static void read_processes(GHashTable *processes, bool running_children)
{
    GHashTableIter each;
    void *pid, *value;
    for (g_hash_table_iter_init(&each, processes); g_hash_table_iter_next(&each, &pid, &value);) {
        struct process_time *process = value;
        struct proc_stat now;
        process->ended = process->ended || !proc_stat_read(GPOINTER_TO_INT(pid), &now) ||
                         (process->known && now.started != process->first.started);
        if (process->ended)
            continue;
        if (!process->known)
            *process = (struct process_time){.known = true, .first = now};
        if (running_children)
            add_running_descendants(GPOINTER_TO_UINT(pid), &now);
        process->last = (struct cpu_time){MAX(process->last.user, now.user_time),
                                          MAX(process->last.kernel, now.kernel_time)};
    }
}

// Since each was first read.
static struct cpu_time time_used(GHashTable *processes)
{
    struct cpu_time total = {0};
    g_autoptr(GList) all = g_hash_table_get_values(processes);
    for (const GList *link = all; link; link = link->next) {
        const struct process_time *process = link->data;
        total.user += process->last.user - process->first.user_time;
        total.kernel += process->last.kernel - process->first.kernel_time;
    }
    return total;
}

// The different names, such as "ping, sudo". The caller frees it.
static char *names_of(GHashTable *processes)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GList) all = g_hash_table_get_values(processes);
    for (const GList *link = all; link; link = link->next) {
        struct process_time *process = link->data;
        if (process->known &&
            !g_ptr_array_find_with_equal_func(names, process->first.name, g_str_equal, NULL))
            g_ptr_array_add(names, process->first.name);
    }
    g_ptr_array_add(names, NULL);
    return g_strjoinv(", ", (char **)names->pdata);
}

static void *create(struct job_context *context)
{
    const struct setup *setup = context->setup;
    const struct plan_event *first = setup->plan->events->pdata[0];
    if (host_is_simulated(context->host) || !plan_follows_tasks(&setup->request, first))
        return NULL;
    const bool is_timer =
        first->attr.type == PERF_TYPE_SOFTWARE && first->attr.config == PERF_COUNT_SW_CPU_CLOCK;
    struct coverage *coverage = g_new(struct coverage, 1);
    *coverage = (struct coverage){
        .context = context,
        .request = &setup->request,
        .timer = is_timer ? first : NULL,
        .has_whole_command = first->attr.enable_on_exec,
        .roots = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .detached = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .task_records = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    for (guint i = 0; i < context->tasks->len; i++)
        add_process(coverage->roots, g_array_index(context->tasks, struct task, i).pid);
    return coverage;
}

static void destroy(void *self)
{
    struct coverage *coverage = self;
    g_hash_table_unref(coverage->roots);
    g_hash_table_unref(coverage->detached);
    g_hash_table_unref(coverage->task_records);
    g_free(coverage);
}

// A process also outlives the exit record of its main thread when another thread calls exec. But
// then an exec record follows, maybe in another ring.
static void see_sideband(void *self, const struct sideband *task)
{
    struct coverage *coverage = self;
    coverage->exits += task->kind == SIDEBAND_EXIT;
    if (task->kind == SIDEBAND_MAP || task->kind == SIDEBAND_COMM || task->pid != task->tid)
        return;
    const struct task_record seen = {task->timestamp, task->kind == SIDEBAND_EXIT};
    void *pid = GUINT_TO_POINTER(task->pid);
    const struct task_record *latest = g_hash_table_lookup(coverage->task_records, pid);
    if (!latest || latest->time < seen.time)
        g_hash_table_insert(coverage->task_records, pid, g_memdup2(&seen, sizeof seen));
}

// It keeps every sample. The periods are added up, since a late timer may report several at once.
static const uint8_t *filter_sample(void *self, const uint8_t *sample)
{
    struct coverage *coverage = self;
    uint64_t period = 0;
    if (coverage->timer)
        memcpy(&period, sample + coverage->context->setup->period_offset, sizeof period);
    coverage->sampled += period;
    return sample;
}

static void see_moment(void *self, enum moment moment)
{
    struct coverage *coverage = self;
    if (moment == MOMENT_START || moment == MOMENT_ROUND_END || moment == MOMENT_STOPPED)
        return;
    const bool is_last = moment == MOMENT_STOPPING;
    GHashTableIter each;
    void *pid, *record;
    for (g_hash_table_iter_init(&each, coverage->task_records);
         g_hash_table_iter_next(&each, &pid, &record); g_hash_table_iter_remove(&each)) {
        struct proc_stat process;
        if (!((const struct task_record *)record)->is_exit)
            g_hash_table_remove(coverage->detached, pid);
        else if (proc_stat_read(GPOINTER_TO_INT(pid), &process) && !process.exiting)
            add_process(coverage->detached, GPOINTER_TO_UINT(pid));
    }
    read_processes(coverage->roots, is_last && coverage->has_whole_command);
    read_processes(coverage->detached, is_last);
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
    struct cpu_time all = time_used(coverage->roots);
    all.kernel = any_seen ? all.kernel : 0;
    return MAX(in_sampled_modes(coverage, time_used(coverage->detached)),
               coverage->has_whole_command ? excess(in_sampled_modes(coverage, all), followed) : 0);
}

// Fills in the rest of `found`, which has the time of detached processes.
static void measure_timer(const struct coverage *coverage, struct shortfall *found)
{
    const struct job_context *context = coverage->context;
    const bool throttled = context->throttles > 0;
    const uint64_t detached = found->missed[SHORTFALL_DETACHED],
                   counted = events_read_count(context->events, coverage->timer) + detached,
                   in_proc = in_sampled_modes(coverage, time_used(coverage->roots));
    const bool both_modes = coverage->request->user && coverage->request->kernel;
    found->period = coverage->timer->attr.sample_period;
    found->sampled = coverage->sampled + context->lost * found->period;
    // The timer counts both modes even if it samples one, so then it is /proc that tells the time.
    found->used = !both_modes                   ? MIN(counted, in_proc)
                  : coverage->has_whole_command ? MAX(counted, in_proc)
                                                : counted;
    found->used = MAX(found->used, found->sampled + detached);
    const uint64_t gap = found->used - found->sampled - detached;
    // A thread loses under a period.
    found->missed[SHORTFALL_SHORT_THREADS] = MIN(gap, found->threads * found->period);
    // The kernel's split into user and system time is too rough to prove a gap by itself.
    if (throttled || both_modes)
        found->missed[throttled ? SHORTFALL_THROTTLED : SHORTFALL_OTHER] =
            gap - found->missed[SHORTFALL_SHORT_THREADS];
}

// If much was missed, it adds a message and ATTACHMENT_SHORTFALL.
static void finish(void *self)
{
    const struct coverage *coverage = self;
    const struct job_context *context = coverage->context;
    struct shortfall found = {.threads = coverage->exits};
    g_autofree char *names = names_of(coverage->detached);
    g_strlcpy(found.detached, names, sizeof found.detached);
    const uint64_t followed = events_read_task_time(context->events);
    found.missed[SHORTFALL_DETACHED] = detached_time(coverage, followed, *names);
    if (coverage->timer) {
        measure_timer(coverage, &found);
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
    writer_add_attachment(context->writer, ATTACHMENT_SHORTFALL, attachment);
    g_autofree char *sentence = shortfall_describe(attachment);
    g_ptr_array_add(context->messages, g_strconcat("warning: ", sentence, NULL));
}

const struct side_job coverage_job = {
    .create = create,
    .destroy = destroy,
    .see_moment = see_moment,
    .see_sideband = see_sideband,
    .filter_sample = filter_sample,
    .finish = finish,
};
