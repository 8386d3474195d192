// Writes the system's counters once a second, and at the end the CPU time that was used.
#include "base/quantity.h"
#include "perfdata/recorder_usage.h"
#include "record/jobs/side_job.h"
#include "record/system/system_counters.h"

#include <time.h>
#include <unistd.h>

#define INTERVAL_NS (NS_PER_SECOND * 95 / 100) // The next round ends up to a tenth later.

struct counter_readings {
    const struct job_context *context;
    struct counters first;
    uint64_t last_time;
    uint64_t first_own_time;
};

// The CPU time of all our threads, in ns.
static uint64_t own_time(void)
{
    struct timespec time = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static void *create(struct job_context *context)
{
    return g_memdup2(&(struct counter_readings){context}, sizeof(struct counter_readings));
}

static void see_moment(void *self, enum moment moment)
{
    struct counter_readings *readings = self;
    const bool is_due =
        moment == MOMENT_ROUND_END && now_in_ns() - readings->last_time > INTERVAL_NS;
    if (!is_due && moment != MOMENT_START && moment != MOMENT_STOPPED)
        return;
    const struct counters counters = system_counters_read(readings->context->host);
    if (moment == MOMENT_START) {
        readings->first = counters;
        readings->first_own_time = own_time();
    }
    readings->last_time = counters.time;
    if (readings->context->output)
        writer_add_extension(readings->context->writer, EXTENSION_COUNTERS, &counters,
                             sizeof counters);
}

// Stores the CPU time of the recorded tasks, or with -a of the whole machine. `diff` needs it,
// since hardware samples do not show the time that is spent computing.
static void add_cpu_time(const struct counter_readings *readings)
{
    const struct job_context *context = readings->context;
    const struct plan_request *request = &context->setup->request;
    if (context->request->delay || request->cpus || host_is_simulated(context->host))
        return;
    const struct counters now = system_counters_read(context->host);
    const uint64_t time = request->scope == SCOPE_CPUS
                              ? system_counters_busy_time(&readings->first, &now)
                              : events_read_task_time(context->events);
    g_autoptr(GBytes) attachment = g_bytes_new(&time, sizeof time);
    if (time)
        writer_add_attachment(context->writer, ATTACHMENT_CPU_TIME, attachment);
}

static void finish(void *self)
{
    const struct counter_readings *readings = self;
    const struct job_context *context = readings->context;
    add_cpu_time(readings);
    // Only a recording of whole CPUs has our own samples. A simulated machine has other pids.
    if (context->setup->request.scope != SCOPE_CPUS || host_is_simulated(context->host))
        return;
    const struct recorder_usage usage = {(uint64_t)getpid(), own_time() - readings->first_own_time};
    g_autoptr(GBytes) attachment = g_bytes_new(&usage, sizeof usage);
    writer_add_attachment(context->writer, ATTACHMENT_RECORDER, attachment);
}

const struct side_job counters_job = {
    .create = create,
    .destroy = g_free,
    .see_moment = see_moment,
    .finish = finish,
};
