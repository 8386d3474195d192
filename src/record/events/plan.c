#include "memlens/plan.h"

#include "base/text.h"
#include "memlens/backend.h"
#include "memlens/error.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <time.h>

// What the recorder's one thread can take from the rings with time to spare.
#define DRAINED_PER_SECOND_MAX 1500000
#define USUAL_SAMPLE_RATE_MAX 100000
#define SAMPLE_RATE_SETTING "/proc/sys/kernel/perf_event_max_sample_rate"

static void event_destroy(void *pointer)
{
    struct plan_event *event = pointer;
    g_free(event->name);
    g_free(event->terms);
    g_free(event->pmu);
    g_strfreev(event->caps);
    g_array_unref(event->cpus);
    g_clear_pointer(&event->periods, g_array_unref);
    g_free(event);
}

struct plan *plan_create(void)
{
    struct plan *plan = g_new(struct plan, 1);
    *plan = (struct plan){g_ptr_array_new_with_free_func(event_destroy),
                          g_ptr_array_new_with_free_func(g_free)};
    return plan;
}

void plan_destroy(struct plan *plan)
{
    g_ptr_array_unref(plan->events);
    g_ptr_array_unref(plan->notes);
    g_free(plan);
}

static char **read_caps(struct host *host, const char *pmu)
{
    g_autofree char *directory = g_build_filename(host_pmu_directory(host), pmu, "caps", NULL);
    char **caps = host_list(host, directory);
    for (char **cap = caps; *cap; cap++) {
        g_autofree char *name = *cap;
        g_autofree char *path = g_build_filename(directory, name, NULL);
        g_autofree char *value = host_read(host, path);
        *cap = g_strconcat(name, "=", value, NULL);
    }
    return caps;
}

struct plan_event *plan_add_event(struct plan *plan, struct host *host,
                                  const struct plan_request *request, const char *pmu,
                                  uint64_t period)
{
    g_autofree char *type = plan_read_pmu(host, pmu, "type");
    const bool chains = period && request->call_graph;
    struct plan_event *event = g_new(struct plan_event, 1);
    *event = (struct plan_event){
        .attr = {.type = type ? (uint32_t)g_ascii_strtoull(type, NULL, 10) : PERF_TYPE_SOFTWARE,
                 .size = PERF_ATTR_SIZE_VER7,
                 .sample_period = period,
                 .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                                PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |
                                (chains ? PERF_SAMPLE_CALLCHAIN : 0),
                 .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
                 .disabled = 1,
                 .exclude_user = !request->user,
                 .exclude_kernel = !request->kernel,
                 .exclude_callchain_kernel = chains && !request->kernel,
                 .sample_id_all = 1,
                 .use_clockid = 1,
                 .clockid = CLOCK_MONOTONIC},
        .pmu = g_strdup(pmu),
        .caps = read_caps(host, pmu),
        .cpus = plan_cpus(host, request, pmu, true),
    };
    // The call chain skips the caller of a function with no frame. It is on top of the stack.
    if (chains && plan_is_x86_64(host)) {
        event->attr.sample_type |= PERF_SAMPLE_STACK_USER;
        event->attr.sample_stack_user = sizeof(uint64_t);
    }
    g_ptr_array_add(plan->events, event);
    return event;
}

void plan_name_event(struct plan_event *event, const char *terms)
{
    event->terms = g_strdup(terms);
    event->name = event->attr.type == PERF_TYPE_SOFTWARE
                      ? g_strdup(terms)
                      : g_strdup_printf("%s/%s/", event->pmu, terms);
}

void plan_note(struct plan *plan, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *note = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    sentences_add(plan->notes, "%s", note);
}

static uint64_t frequency_limit(struct host *host, const struct plan_request *request)
{
    g_autofree char *text = request->may_probe ? host_read(host, SAMPLE_RATE_SETTING) : NULL;
    return text ? g_ascii_strtoull(text, NULL, 10) : UINT64_MAX;
}

uint64_t plan_frequency(struct host *host, const struct plan_request *request, uint64_t usual,
                        unsigned events)
{
    if (request->frequency)
        return request->frequency;
    // Half of what the kernel allows leaves room for bursts, which it would throttle.
    uint64_t frequency = MIN(usual, frequency_limit(host, request) / 2);
    if (request->scope == SCOPE_CPUS) {
        g_autoptr(GArray) cpus = plan_cpus(host, request, NULL, true);
        frequency = MIN(frequency, DRAINED_PER_SECOND_MAX / events / MAX(cpus->len, 1));
    }
    return MAX(frequency, 1);
}

static uint64_t prime_from(uint64_t number)
{
    for (uint64_t divisor = 2; divisor * divisor <= number; divisor++) {
        if (number % divisor == 0) {
            number++;
            divisor = 1;
        }
    }
    return number;
}

double plan_throttle_rate(struct host *host)
{
    return (double)MIN(frequency_limit(host, &(struct plan_request){.may_probe = true}),
                       USUAL_SAMPLE_RATE_MAX);
}

// Samples that are a prime number of steps apart do not keep time with a loop.
void plan_set_frequency(struct host *host, const struct plan_request *request,
                        struct plan_event *event, uint64_t frequency,
                        const struct period_range *range)
{
    event->frequency = frequency;
    event->frequency_max = (double)frequency * sqrt(range->ratio);
    event->throttle_rate = request->may_probe ? plan_throttle_rate(host) : USUAL_SAMPLE_RATE_MAX;
    event->attr.wakeup_events = plan_burst_samples(event);
    event->periods = g_array_new(false, false, sizeof(uint64_t));
    event->attr.sample_period = 0;
    uint64_t wanted = MAX(range->least_period, (uint64_t)range->least_rate / frequency);
    for (double covered = 0; covered < range->most_rate; wanted *= range->ratio) {
        const uint64_t period =
            prime_from(wanted / range->step) * range->step - range->extra_events;
        g_array_append_val(event->periods, period);
        if (covered < range->usual_rate)
            event->attr.sample_period = period;
        covered = (double)period * event->frequency_max;
    }
}

bool plan_rate_is_given(const struct plan_request *request)
{
    return request->period || request->load_period || request->store_period || request->frequency;
}

bool plan_check_frequency(struct host *host, const struct plan_request *request, GError **error)
{
    const uint64_t limit = frequency_limit(host, request);
    return request->frequency <= limit ||
           FAIL(error, ERROR_LIMIT,
                "cannot sample that often: kernel.perf_event_max_sample_rate is %" PRIu64 "\n"
                "  use a lower --freq, or: sudo sysctl kernel.perf_event_max_sample_rate=%" PRIu64,
                limit, request->frequency);
}

bool plan_check_one_period(const struct plan_request *request, GError **error)
{
    if (!request->load_period && !request->store_period)
        return true;
    const struct backend *const *able = backends;
    while (able[1] && !(*able)->separate_periods)
        able++;
    g_autofree char *name = g_ascii_strup((*able)->name, -1);
    return FAIL(error, ERROR_USAGE,
                "--load-period and --store-period need %s, which samples loads and stores apart\n"
                "  use --period or --freq",
                name);
}

bool plan_follows_tasks(const struct plan_request *request, const struct plan_event *event)
{
    return (request->scope == SCOPE_COMMAND || request->scope == SCOPE_PIDS) &&
           !event->per_cpu_only;
}

int plan_try(struct host *host, const struct plan_request *request, const struct plan_event *event)
{
    if (!request->may_probe)
        return 0;
    const pid_t pid = plan_follows_tasks(request, event) ? 0 : -1;
    const int cpu = g_array_index(event->cpus, int, 0);
    const int group =
        event->leader ? host_event_open(host, &event->leader->attr, pid, cpu, -1, 0) : -1;
    const int fd =
        event->leader && group < 0 ? -1 : host_event_open(host, &event->attr, pid, cpu, group, 0);
    const int failure = fd < 0 ? errno : 0;
    if (fd >= 0)
        host_event_close(host, fd);
    if (group >= 0)
        host_event_close(host, group);
    return failure;
}

void plan_try_field(struct host *host, const struct plan_request *request, struct plan_event *event,
                    uint64_t field)
{
    event->attr.sample_type |= field;
    if (plan_try(host, request, event))
        event->attr.sample_type &= ~field;
}
