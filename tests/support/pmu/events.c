// The simulated system calls on events.
#include "tests/support/pmu/simulator.h"

#include <errno.h>
#include <string.h>

static int fail(int failure)
{
    errno = failure;
    return -1;
}

static struct sim_event *event_of(const struct host *host, int fd)
{
    g_assert(fd >= FIRST_DESCRIPTOR && host->events->pdata[fd - FIRST_DESCRIPTOR]);
    return host->events->pdata[fd - FIRST_DESCRIPTOR];
}

int host_event_open(struct host *host, const struct perf_event_attr *attr, pid_t pid, int cpu,
                    int group, unsigned long flags)
{
    const struct sim_event event = {
        .attr = *attr,
        .id = host->events->len + 1,
        .pid = pid,
        .cpu = cpu,
        .leader = group >= 0 ? event_of(host, group) : NULL,
        .enabled = !attr->disabled || attr->enable_on_exec,
        .counter.left = (double)attr->sample_period,
    };
    if (sim_verdict(host, &event, flags))
        return fail(sim_verdict(host, &event, flags));
    struct sim_event *kept = g_memdup2(&event, sizeof event);
    g_ptr_array_add(host->events, kept);
    g_ptr_array_add(host->by_cpu[MAX(cpu, 0)], kept);
    host->open_count++;
    if (pid > 0 && pid < FIRST_THREAD && !flags)
        host->workload = pid;
    return FIRST_DESCRIPTOR + (int)host->events->len - 1;
}

void host_event_close(struct host *host, int fd)
{
    struct sim_event *event = event_of(host, fd);
    g_ptr_array_remove_fast(host->by_cpu[MAX(event->cpu, 0)], event);
    g_free(event);
    host->events->pdata[fd - FIRST_DESCRIPTOR] = NULL;
    host->open_count--;
}

int host_event_id(struct host *host, int event, uint64_t *id)
{
    *id = event_of(host, event)->id;
    return 0;
}

// The simulated machine has no BPF.
int host_event_set_program(G_GNUC_UNUSED struct host *host, G_GNUC_UNUSED int event,
                           G_GNUC_UNUSED int program)
{
    return fail(EINVAL);
}

int host_event_set_output(struct host *host, int event, int output)
{
    struct sim_event *from = event_of(host, event);
    const struct sim_event *to = event_of(host, output);
    if (from == to || from->cpu != to->cpu || from->attr.use_clockid != to->attr.use_clockid ||
        from->mapped || !to->buffer)
        return fail(EINVAL);
    from->buffer = to->buffer;
    return 0;
}

int host_event_enable(struct host *host, int event, bool enable)
{
    event_of(host, event)->enabled = enable;
    return 0;
}

// A page walk takes 40 cycles, 2.5 misses are in flight, and 2% of the loads miss L1, by Intel's
// names for the events.
static uint64_t events_in_run(const struct host *host, const struct perf_event_attr *attr)
{
    const uint64_t walks = host->model->golden_cove ? 0x12 : 0x08;
    return attr->config == (0x1000 | walks)   ? 4000000
           : attr->config == (0x0e00 | walks) ? 100000
           : attr->config == 0x0148           ? 5000000
           : attr->config == 0x01000148       ? 2000000
           : attr->config == 0x08d1           ? 10000000
           : attr->config == 0x81d0           ? 500000000
                                              : 0;
}

// The TSC, APERF or MPERF. The last two stop while a CPU is idle: for three quarters of the time
// where an event watches a whole CPU, and never where it follows a task.
static uint64_t ticks_in_run(const struct host *host, const struct sim_event *event)
{
    const uint64_t tsc = UINT64_C(2) * RUN_TIME, idle = event->pid < 0 ? 4 : 1;
    const uint64_t real = (uint64_t)sim_number(host, "mhz", 3000) * (RUN_TIME / 1000);
    if (event->attr.config == 1)
        return (sim_is_atom(host, event->cpu) ? real * 2 / 3 : real) / idle;
    return event->attr.config == 2 ? tsc / idle : tsc;
}

ssize_t host_event_read(struct host *host, int fd, void *buffer, size_t size)
{
    const struct sim_event *event = event_of(host, fd);
    const struct perf_event_attr *attr = &event->attr;
    if (attr->pinned && sim_is_stopped(host, event))
        return 0;
    // Counting events take turns, and not equally.
    const uint64_t percent = attr->type == PERF_TYPE_SOFTWARE || attr->type == TYPE_MSR ? 100
                             : attr->sample_period       ? sim_number(host, "running", 100)
                             : attr->config & 0x01000200 ? 25
                                                         : 50;
    // Only events that write records take part in the script.
    const struct sim_counter counter =
        event->buffer ? event->counter
                      : (struct sim_counter){.enabled = RUN_TIME, .running = RUN_TIME};
    uint64_t words[5] = {attr->type == TYPE_MSR ? ticks_in_run(host, event)
                         : attr->sample_period  ? (uint64_t)counter.counted
                                                : events_in_run(host, attr) * percent / 100};
    size_t count = 1;
    const uint64_t optional[] = {counter.enabled, counter.running / 100 * percent, event->id, 0,
                                 event->lost};
    for (unsigned bit = 0; bit < G_N_ELEMENTS(optional); bit++) {
        if (attr->read_format >> bit & 1)
            words[count++] = optional[bit];
    }
    if (size < count * sizeof *words)
        return fail(ENOSPC);
    memcpy(buffer, words, count * sizeof *words);
    return (ssize_t)(count * sizeof *words);
}

void *host_event_map(struct host *host, int fd, size_t size)
{
    struct sim_event *event = event_of(host, fd);
    const size_t pages = size / PAGE - 1;
    const uint64_t allowed = (uint64_t)host->cpus * MLOCK_KB * 1024 + (64 << 10);
    errno = (event->cpu < 0 && event->attr.inherit) || size % PAGE || pages & (pages - 1) ? EINVAL
            : !host->root && host->locked + size > allowed                                ? EPERM
                                                                                          : 0;
    if (errno)
        return NULL;
    host->locked += size;
    event->mapped = true;
    event->buffer = g_new(struct buffer, 1);
    *event->buffer = (struct buffer){g_malloc0(size), size - PAGE, 0};
    return event->buffer->control;
}

void host_event_unmap(struct host *host, void *mapping, size_t size)
{
    struct buffer *buffer = NULL;
    for (guint i = 0; i < host->events->len; i++) {
        struct sim_event *event = host->events->pdata[i];
        if (event && event->buffer && event->buffer->control == mapping) {
            buffer = event->buffer;
            event->buffer = NULL;
            event->mapped = false;
        }
    }
    host->locked -= size;
    g_free(buffer);
    g_free(mapping);
}

int host_poll(struct host *host, struct pollfd *descriptors, size_t count, int timeout_ms)
{
    const bool busy = sim_play(host, (uint64_t)timeout_ms * 1000000);
    for (size_t i = 0; i + 1 < count; i++)
        descriptors[i].revents = busy && event_of(host, descriptors[i].fd) ? POLLIN : 0;
    return busy ? (int)count - 1 : poll(&descriptors[count - 1], 1, timeout_ms);
}
