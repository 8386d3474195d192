#include "record/events/events.h"

#include "base/quantity.h"
#include "base/text.h"
#include "memlens/error.h"
#include "record/latency/burst_program.h"
#include "record/system/event_reading.h"
#include "record/system/tasks.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#define ANY_CPU (-1)
// Events with a frequency wake us about a hundred times a second on each busy CPU. Serve many CPUs
// at once, unless copies of stacks would fill the rings meanwhile.
#define WAKEUP_GAP_NS NS_PER_MS
#define RUNNING_ENOUGH 0.95
#define STACKS_IN_RING 512              // An eighth of a second of the timer's samples.
#define ALL_RINGS_SIZE_MAX (256u << 20) // Only rings for stacks are kept within this.

struct opened {
    const struct plan_event *event;
    int fd;
    int cpu;         // ANY_CPU for one that follows its task everywhere.
    uint64_t id;     // If it writes records.
    bool is_waiting; // It stays disabled until period_control.c switches to its period.
};

struct events {
    struct host *host;
    const struct setup *setup;
    GArray *opened;
    GArray *rings;
    GArray *owners; // Of struct opened: for each ring, the event that it is mapped through.
    GArray *polls;  // For each ring, and one more.
    size_t page;
    uint64_t woke; // When events_wait() last returned.
    struct period_control *periods;
};

// Only the counters for averages write none. A leader that takes no samples needs a ring too, since
// from Linux 6.16 on it is the leader that reports its group's throttling.
static bool writes_records(const struct plan_event *event)
{
    return event->average == AVERAGE_NONE;
}

static bool refused(const struct events *events, const struct plan_event *event, pid_t pid,
                    int failure, GError **error)
{
    // The same event opened on ourselves, so it is the target that is refused.
    if (failure == EACCES && events->setup->request.scope == SCOPE_PIDS && pid > 0)
        return FAIL(error, ERROR_PERMISSION,
                    "cannot sample thread %d: it is another user's, or has changed its identity\n"
                    "  run with sudo",
                    pid);
    return plan_refused(events->host, &events->setup->request, event, failure, error);
}

// What an event is opened on, as perf_event_open() takes it.
struct target {
    pid_t pid;
    int cpu;
    unsigned long flags;
};

// Opens an event with the period of that index. Returns 0 or the errno.
static int open_one(struct events *events, const struct plan_event *event, unsigned index,
                    struct target target, int group, struct opened *opened)
{
    struct perf_event_attr attr = event->attr;
    if (event->periods)
        attr.sample_period = g_array_index(event->periods, uint64_t, index);
    const bool is_waiting = attr.sample_period != event->attr.sample_period;
    attr.disabled |= is_waiting;
    attr.enable_on_exec &= !is_waiting;
    *opened = (struct opened){
        event, host_event_open(events->host, &attr, target.pid, target.cpu, group, target.flags),
        target.cpu, .is_waiting = is_waiting};
    if (opened->fd < 0)
        return errno;
    const int failure =
        writes_records(event) && host_event_id(events->host, opened->fd, &opened->id) < 0 ? errno
                                                                                          : 0;
    g_array_append_val(events->opened, *opened);
    return failure;
}

// Opens an event, and the members of its group, each with all its periods.
static bool open_group(struct events *events, const struct plan_event *leader, struct target target,
                       GError **error)
{
    const GPtrArray *plan = events->setup->plan->events;
    const struct burst_program *program = events->setup->burst_program;
    struct opened group = {.fd = -1};
    for (guint i = 0; i < plan->len; i++) {
        const struct plan_event *event = plan->pdata[i];
        if (event != leader && event->leader != leader)
            continue;
        g_autofree struct period_event *periods =
            g_new(struct period_event, plan_period_count(event));
        struct opened opened = {0};
        for (unsigned k = 0; k < plan_period_count(event); k++) {
            const int failure = open_one(events, event, k, target, group.fd, &opened);
            // A thread may end, and a CPU go offline, at any time.
            if (failure)
                return failure == ESRCH || (failure == ENODEV && events->opened->len) ||
                       refused(events, event, target.pid, failure, error);
            periods[k] = (struct period_event){opened.fd, opened.id};
        }
        if (event->periods)
            period_control_add(events->periods, event, periods, group.id,
                               target.pid < 0 ? target.cpu : ANY_CPU);
        group = event == leader ? opened : group;
        if (program && event->attr.sample_period &&
            host_event_set_program(events->host, opened.fd, burst_program_fd(program)) < 0)
            return FAIL(error, ERROR_SYSTEM, "cannot attach the BPF program to %s: %s", event->name,
                        g_strerror(errno));
    }
    return true;
}

static bool open_everywhere(struct events *events, const struct plan_event *event,
                            const GArray *tasks, GError **error)
{
    const int cgroup = events->setup->cgroup;
    const bool follows = plan_follows_tasks(&events->setup->request, event);
    const bool in_cgroup = cgroup >= 0 && event != events->setup->tracker;
    const bool any_cpu = setup_opens_for_any_cpu(events->setup, event);
    for (guint t = 0; t < (follows ? tasks->len : 1); t++) {
        const pid_t pid = follows     ? (pid_t)g_array_index(tasks, struct task, t).tid
                          : in_cgroup ? cgroup
                                      : -1;
        for (guint c = 0; c < (any_cpu ? 1 : event->cpus->len); c++) {
            const struct target target = {pid,
                                          any_cpu ? ANY_CPU : g_array_index(event->cpus, int, c),
                                          in_cgroup ? PERF_FLAG_PID_CGROUP : 0};
            if (!open_group(events, event, target, error))
                return false;
        }
    }
    return true;
}

static void unmap_rings(struct events *events)
{
    for (guint i = 0; i < events->rings->len; i++) {
        const struct ring *ring = &g_array_index(events->rings, struct ring, i);
        host_event_unmap(events->host, ring->control, events->page + ring->size);
    }
    g_array_set_size(events->rings, 0);
}

// Returns 0 or the errno.
static int map_rings(struct events *events, size_t size)
{
    for (guint i = 0; i < events->owners->len; i++) {
        const struct opened *owner = &g_array_index(events->owners, struct opened, i);
        uint8_t *mapping = host_event_map(events->host, owner->fd, events->page + size);
        if (!mapping) {
            const int failure = errno;
            unmap_rings(events);
            return failure;
        }
        const struct ring ring = {(void *)mapping, mapping + events->page, size, owner->cpu};
        g_array_append_val(events->rings, ring);
    }
    return 0;
}

static size_t wanted_ring_size(const struct events *events)
{
    size_t size = MAX(RING_SIZE, events->page);
    while (size < (size_t)events->setup->request.stack_size * STACKS_IN_RING &&
           2 * size <= ALL_RINGS_SIZE_MAX / events->owners->len)
        size *= 2;
    return size;
}

static bool map_largest_rings(struct events *events, GError **error)
{
    size_t size = wanted_ring_size(events);
    int failure = map_rings(events, size);
    if (failure == EPERM)
        host_raise_limit(events->host, RLIMIT_MEMLOCK);
    for (size_t next = size; (failure == EPERM || failure == ENOMEM) && next >= events->page;
         next /= 2)
        failure = map_rings(events, size = next);
    if (failure)
        return FAIL(error, ERROR_PERMISSION,
                    "cannot map the sample buffers: %s\n"
                    "  stop other profilers of this user, raise ulimit -l or "
                    "kernel.perf_event_mlock_kb, or run with sudo",
                    failure == EPERM ? "the limit on locked memory is reached"
                                     : g_strerror(failure));
    if (size < RING_SIZE)
        plan_note(events->setup->plan,
                  "The limit on locked memory leaves buffers of %zu KB, not %d. "
                  "If samples are lost, raise ulimit -l.",
                  size >> 10, RING_SIZE >> 10);
    return true;
}

static bool make_rings(struct events *events, GError **error)
{
    g_autofree int *owner_of = g_new0(int, CPU_MAX + 1); // A descriptor plus one.
    for (guint i = 0; i < events->opened->len; i++) {
        const struct opened *each = &g_array_index(events->opened, struct opened, i);
        if (writes_records(each->event) && !owner_of[each->cpu]) {
            owner_of[each->cpu] = each->fd + 1;
            g_array_append_vals(events->owners, each, 1);
            g_array_append_val(events->polls, ((struct pollfd){each->fd, POLLIN, 0}));
        }
    }
    if (!events->owners->len)
        return FAIL(error, ERROR_SYSTEM, "there is nothing to sample: it has ended already");
    g_array_set_size(events->polls, events->polls->len + 1);
    if (!map_largest_rings(events, error))
        return false;
    for (guint i = 0; i < events->opened->len; i++) {
        const struct opened *each = &g_array_index(events->opened, struct opened, i);
        if (!writes_records(each->event))
            continue; // A counter may be on ANY_CPU, which is no index.
        const int owner = owner_of[each->cpu] - 1;
        if (each->fd != owner && host_event_set_output(events->host, each->fd, owner) < 0)
            return FAIL(error, ERROR_SYSTEM, "cannot give %s a buffer: %s", each->event->name,
                        g_strerror(errno));
    }
    return true;
}

// In the file, all periods of an event are one event with a frequency.
static void describe_event(const struct events *events, const struct plan_event *planned,
                           struct recording *recording)
{
    struct event *event =
        recording_add_event(recording, &planned->attr, planned->name, planned->pmu);
    event->caps = g_strdupv(planned->caps);
    if (planned->periods) {
        event->attr.freq = 1;
        event->attr.sample_freq = planned->frequency;
    }
    for (guint i = 0; i < events->opened->len; i++) {
        const struct opened *each = &g_array_index(events->opened, struct opened, i);
        if (each->event == planned)
            g_array_append_val(event->ids, each->id);
    }
}

struct events *events_open(struct host *host, const struct setup *setup, const GArray *tasks,
                           struct recording *recording, GError **error)
{
    g_autoptr(events_t) events = g_new(struct events, 1);
    *events = (struct events){
        .host = host,
        .setup = setup,
        .opened = g_array_new(false, false, sizeof(struct opened)),
        .rings = g_array_new(false, false, sizeof(struct ring)),
        .owners = g_array_new(false, false, sizeof(struct opened)),
        .polls = g_array_new(false, false, sizeof(struct pollfd)),
        .page = (size_t)sysconf(_SC_PAGESIZE),
        .periods = period_control_create(host),
    };
    for (guint i = 0; i < setup->plan->events->len; i++) {
        const struct plan_event *event = setup->plan->events->pdata[i];
        if (!event->leader && !open_everywhere(events, event, tasks, error))
            return NULL;
        if (writes_records(event))
            describe_event(events, event, recording);
    }
    return make_rings(events, error) ? g_steal_pointer(&events) : NULL;
}

void events_destroy(struct events *events)
{
    unmap_rings(events);
    for (guint i = events->opened->len; i-- > 0;)
        host_event_close(events->host, g_array_index(events->opened, struct opened, i).fd);
    g_array_unref(events->opened);
    g_array_unref(events->rings);
    g_array_unref(events->owners);
    g_array_unref(events->polls);
    period_control_destroy(events->periods);
    g_free(events);
}

void events_start(struct events *events, bool tracker)
{
    for (guint i = 0; i < events->opened->len; i++) {
        const struct opened *each = &g_array_index(events->opened, struct opened, i);
        if (each->event->attr.disabled && !each->event->attr.enable_on_exec && !each->is_waiting &&
            (each->event == events->setup->tracker) == tracker)
            host_event_enable(events->host, each->fd, true);
    }
}

void events_stop(struct events *events)
{
    for (guint i = 0; i < events->opened->len; i++) {
        const struct opened *each = &g_array_index(events->opened, struct opened, i);
        if (!each->event->leader)
            host_event_enable(events->host, each->fd, false);
    }
}

// An exited task's event reports POLLHUP forever. Any other event on its CPU can wake us instead.
static int next_on_ring(const struct events *events, int fd)
{
    const struct opened *list = (const struct opened *)(void *)events->opened->data;
    const struct opened *end = list + events->opened->len, *gone = list;
    while (gone->fd != fd)
        gone++;
    for (const struct opened *each = gone + 1; each < end; each++) {
        if (each->cpu == gone->cpu && writes_records(each->event))
            return each->fd;
    }
    return -1;
}

void events_wait(struct events *events, int other, int timeout_ms)
{
    struct pollfd *polls = (struct pollfd *)(void *)events->polls->data;
    const guint rings = events->rings->len;
    polls[rings] = (struct pollfd){other, POLLIN, 0};
    const uint64_t awake = now_in_ns() - events->woke;
    if (awake < WAKEUP_GAP_NS && period_control_is_in_use(events->periods) &&
        !events->setup->request.stack_size)
        g_usleep((WAKEUP_GAP_NS - awake) / 1000);
    const int ready = host_poll(events->host, polls, rings + 1, timeout_ms);
    events->woke = now_in_ns();
    for (guint i = 0; ready > 0 && i < rings; i++) {
        if (polls[i].revents & (POLLHUP | POLLERR))
            polls[i].fd = next_on_ring(events, polls[i].fd);
    }
}

const GArray *events_rings(const struct events *events)
{
    return events->rings;
}

struct period_control *events_periods(const struct events *events)
{
    return events->periods;
}

// Sums over the CPUs of `where`.
static struct reading read_event(const struct events *events, const struct plan_event *event,
                                 const struct plan_event *where)
{
    g_autofree bool *wanted = g_new0(bool, CPU_MAX + 1);
    for (guint i = 0; i < where->cpus->len; i++)
        wanted[g_array_index(where->cpus, int, i)] = true;
    struct reading total = {0};
    for (guint i = 0; i < events->opened->len; i++) {
        const struct opened *each = &g_array_index(events->opened, struct opened, i);
        if (each->event != event || (each->cpu != ANY_CPU && !wanted[each->cpu]))
            continue;
        const struct reading one = reading_of(events->host, each->fd);
        total = (struct reading){total.count + one.count, total.enabled + one.enabled,
                                 total.running + one.running, total.lost + one.lost,
                                 total.stopped || one.stopped};
    }
    return total;
}

uint64_t events_read_count(const struct events *events, const struct plan_event *event)
{
    return read_event(events, event, event).count;
}

uint64_t events_read_task_time(const struct events *events)
{
    const struct plan_event *tracker = events->setup->tracker;
    return plan_follows_tasks(&events->setup->request, tracker)
               ? read_event(events, tracker, tracker).running
               : 0;
}

// An event on a task is "enabled" whichever CPU the task is on, so there the tracker gives the time
// that it could have run. With --delay that time is too long, so no check is made.
static void note_multiplexing(const struct events *events, const struct plan_event *event,
                              struct reading reading, GPtrArray *notes)
{
    const struct setup *setup = events->setup;
    const struct plan_event *leader = event->leader ?: event;
    uint64_t possible = reading.enabled;
    if (plan_follows_tasks(&setup->request, event))
        possible =
            leader->attr.enable_on_exec ? read_event(events, setup->tracker, event).running : 0;
    if (read_event(events, leader, leader).stopped)
        sentences_add(notes,
                      "%s lost its counter to another profiler, and was stopped on some CPUs. "
                      "Totals fall short.",
                      event->name);
    else if (event->attr.type != PERF_TYPE_SOFTWARE &&
             (double)reading.running < RUNNING_ENOUGH * (double)possible)
        sentences_add(notes,
                      "%s ran for only %.0f%% of the time, since it had to share its counter. "
                      "Totals fall short by as much.",
                      event->name, 100 * (double)reading.running / (double)possible);
}

// For each ns that it was counted.
static double rate_of(struct reading reading)
{
    return reading.running ? (double)reading.count / (double)reading.running : 0;
}

uint64_t events_read_totals(struct events *events, GArray *averages, GPtrArray *notes)
{
    const GPtrArray *plan = events->setup->plan->events;
    uint64_t lost = 0;
    struct reading before = {0};
    for (guint i = 0; i < plan->len; i++) {
        const struct plan_event *event = plan->pdata[i];
        const struct reading reading = read_event(events, event, event);
        lost += reading.lost;
        if (event->attr.sample_period)
            note_multiplexing(events, event, reading, notes);
        // The counters may have run for different times, so divide their rates.
        if (event->divisor && rate_of(reading) > 0 && before.running) {
            struct counted_average average = {event->average, event->attr.type,
                                              rate_of(before) / rate_of(reading)};
            if (event->average == AVERAGE_CLOCK_GHZ) { // See add_clock_events() in setup.c.
                const struct plan_event *tsc = plan->pdata[i + 1 - CLOCK_EVENTS];
                average.pmu_type = event->clock_of;
                average.value *= rate_of(read_event(events, tsc, tsc));
            }
            g_array_append_val(averages, average);
        }
        if (event->average && reading.enabled && !reading.running &&
            event->cpus->len == events->setup->tracker->cpus->len)
            sentences_add(notes, "No counter was free for some of the whole-run averages.");
        if (event->average)
            before = reading;
    }
    return lost;
}
