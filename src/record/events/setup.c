#include "record/events/setup.h"

#include "arch/common/pmu.h"
#include "base/quantity.h"
#include "memlens/error.h"
#include "record/latency/burst_program.h"
#include "record/system/ring.h"
#include "record/system/tasks.h"
#include "symbolize/unwind/unwinder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

// Past this, opening events for each thread takes longer than most recordings, and locks the
// workload's contexts as it goes.
#define TASK_EVENTS_MAX 16384
#define SPARE_DESCRIPTORS 64
#define MSR_PMU "msr"
// Samples with stacks fill a ring fast. Waking early leaves most of it for when we are kept
// waiting.
#define WAKEUP_BYTES_WITH_STACKS (256 << 10)

static const struct backend *backend_for_any_cpu(void)
{
    const struct backend *const *each = backends;
    while ((*each)->vendor)
        each++;
    return *each;
}

void setup_destroy(struct setup *setup)
{
    g_clear_pointer(&setup->burst_program, burst_program_destroy);
    g_free(setup->no_timing);
    g_clear_pointer(&setup->plan, plan_destroy);
    g_clear_pointer(&setup->tasks, g_array_unref);
    if (setup->cgroup >= 0)
        close(setup->cgroup);
    g_free(setup->fallback);
    g_free(setup);
}

static bool plan_afresh(struct host *host, struct setup *setup, GError **error)
{
    g_clear_pointer(&setup->plan, plan_destroy);
    setup->plan = plan_create();
    return setup->backend->plan(host, &setup->request, setup->plan, error);
}

static bool try_backend(struct host *host, const struct record_request *request,
                        struct setup *setup, GError **error)
{
    setup->request = request->plan;
    if (request->plan.user || request->plan.kernel)
        return plan_afresh(host, setup, error);
    g_autoptr(GError) refusal = NULL;
    setup->request.user = setup->request.kernel = true;
    if (plan_afresh(host, setup, &refusal))
        return true;
    if (refusal->code != ERROR_PERMISSION) {
        g_propagate_error(error, g_steal_pointer(&refusal));
        return false;
    }
    setup->request.kernel = false;
    if (!plan_afresh(host, setup, error))
        return false;
    plan_note(setup->plan, "Only user code is sampled. For the kernel too, run with sudo, or set "
                           "kernel.perf_event_paranoid to 1.");
    return true;
}

// If every hardware back end fails, report the failure of the one for this CPU's vendor.
static bool choose_backend(struct host *host, const struct record_request *request,
                           struct setup *setup, GError **error)
{
    g_autofree char *vendor = plan_cpu_vendor(host);
    g_autoptr(GError) reason = NULL;
    const struct backend *const *each = backends;
    for (; (*each)->vendor; each++) {
        g_autoptr(GError) failure = NULL;
        setup->backend = *each;
        if (try_backend(host, request, setup, &failure))
            return true;
        const bool present = failure->code != ERROR_ABSENT;
        if (present || (!reason && g_strcmp0(vendor, (*each)->vendor) == 0)) {
            g_clear_error(&reason);
            reason = g_steal_pointer(&failure);
        }
        if (present)
            break;
    }
    g_autofree char *none = backend_names(" nor ", true), *any = backend_names(" or ", true);
    if (!reason)
        reason = g_error_new(MEMLENS_ERROR, ERROR_ABSENT, "this machine has neither %s", none);
    if (reason->code == ERROR_USAGE || request->plan.ldlat || request->plan.l3_miss_only) {
        if (reason->code == ERROR_ABSENT)
            g_prefix_error(&reason, "--ldlat and --l3-miss-only need %s, and ", any);
        g_propagate_error(error, g_steal_pointer(&reason));
        return false;
    }
    setup->fallback = g_strdup(reason->message);
    setup->backend = backend_for_any_cpu();
    return try_backend(host, request, setup, error);
}

// Older kernels reject these attribute bits, so try each one.
static void probe_features(struct host *host, struct setup *setup, struct plan_event *tracker)
{
    struct perf_event_attr *attr = &tracker->attr;
    attr->ksymbol = setup->request.kernel;
    if (plan_try(host, &setup->request, tracker))
        attr->ksymbol = 0;
    attr->build_id = 1;
    if (plan_try(host, &setup->request, tracker))
        attr->build_id = 0;
    attr->read_format |= FORMAT_LOST;
    if (plan_try(host, &setup->request, tracker))
        attr->read_format &= ~FORMAT_LOST;
}

// It runs on every CPU, and from the start, since a mapping is reported only where it is made.
static void add_tracker(struct host *host, struct setup *setup)
{
    struct plan_request everywhere = setup->request;
    everywhere.cpus = NULL;
    everywhere.user = true;
    everywhere.kernel = false;
    struct plan_event *tracker = plan_add_event(setup->plan, host, &everywhere, "software", 0);
    struct perf_event_attr *attr = &tracker->attr;
    attr->config = PERF_COUNT_SW_DUMMY;
    attr->mmap = attr->mmap_data = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = 1;
    plan_name_event(tracker, "dummy");
    probe_features(host, setup, tracker);
    setup->tracker = tracker;
}

// The kernel's own user chain stays on, since only it says where the interrupt came.
static void add_stack_copies(struct host *host, struct setup *setup)
{
    if (!plan_is_x86_64(host))
        setup->request.stack_size = 0;
    for (guint i = 0; setup->request.stack_size && i < setup->plan->events->len; i++) {
        struct perf_event_attr *attr = &((struct plan_event *)setup->plan->events->pdata[i])->attr;
        attr->watermark = 1;
        attr->wakeup_watermark = WAKEUP_BYTES_WITH_STACKS;
        if (!(attr->sample_type & PERF_SAMPLE_CALLCHAIN))
            continue;
        attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr->sample_regs_user = attr->sample_regs_user ?: UNWIND_SAMPLED_REGISTERS;
        attr->sample_stack_user = setup->request.stack_size;
    }
}

bool setup_opens_for_any_cpu(const struct setup *setup, const struct plan_event *event)
{
    return event->average && plan_follows_tasks(&setup->request, event) &&
           event->cpus->len == setup->tracker->cpus->len;
}

static uint64_t count_descriptors(const struct setup *setup)
{
    uint64_t count = SPARE_DESCRIPTORS;
    for (guint i = 0; i < setup->plan->events->len; i++) {
        const struct plan_event *event = setup->plan->events->pdata[i];
        const bool each_task = setup->tasks && plan_follows_tasks(&setup->request, event);
        const uint64_t cpus = setup_opens_for_any_cpu(setup, event) ? 1 : event->cpus->len;
        count += cpus * plan_period_count(event) * (each_task ? setup->tasks->len : 1);
    }
    return count;
}

static bool go_per_cpu(struct host *host, struct setup *setup)
{
    struct plan_event probe = *setup->tracker;
    probe.per_cpu_only = true;
    if (plan_try(host, &setup->request, &probe))
        return false;
    GPtrArray *events = setup->plan->events;
    for (guint i = events->len; i-- > 0;) {
        struct plan_event *event = events->pdata[i];
        event->per_cpu_only = true;
        if (event->average) // A count cannot be told apart by task.
            g_ptr_array_remove_index(events, i);
    }
    return true;
}

static char *find_cgroup(const char *name)
{
    static const char *const roots[] = {"/sys/fs/cgroup/perf_event", "/sys/fs/cgroup", ""};
    for (size_t i = 0; i < G_N_ELEMENTS(roots); i++) {
        g_autofree char *path = g_build_filename(roots[i], name, NULL);
        g_autofree char *members = g_build_filename(path, "cgroup.procs", NULL);
        if (access(members, F_OK) == 0)
            return g_steal_pointer(&path);
    }
    return NULL;
}

// Before Linux 6.2 IBS cannot follow a cgroup, and nothing can where the perf_event controller is
// not enabled for it.
static bool aim_at_cgroup(struct host *host, const char *name, struct setup *setup, GError **error)
{
    g_autofree char *path = find_cgroup(name);
    if (!path)
        return FAIL(error, ERROR_SYSTEM, "there is no cgroup %s in /sys/fs/cgroup", name);
    if (!setup->request.may_probe)
        return true;
    setup->cgroup = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (setup->cgroup < 0)
        return FAIL(error, ERROR_SYSTEM, "cannot open %s: %s", path, g_strerror(errno));
    const struct plan_event *first = setup->plan->events->pdata[0];
    const int fd = host_event_open(host, &first->attr, setup->cgroup,
                                   g_array_index(first->cpus, int, 0), -1, PERF_FLAG_PID_CGROUP);
    if (fd >= 0) {
        host_event_close(host, fd);
        return true;
    }
    close(setup->cgroup);
    setup->cgroup = -1;
    setup->tasks = list_tasks_in_cgroup(host, path);
    if (!setup->tasks->len || !go_per_cpu(host, setup))
        return FAIL(error, ERROR_UNSUPPORTED,
                    "the kernel cannot keep %s to that cgroup, and it has no process to follow "
                    "instead\n  start its processes first",
                    first->name);
    plan_note(setup->plan,
              "The kernel cannot keep %s to that cgroup, so memlens follows the processes that are "
              "in it now, and their children.",
              first->name);
    return true;
}

// Takes every other period from each event with a frequency, but never the longest, which the
// kernel does not throttle. False if none could be taken.
static bool halve_periods(struct plan *plan)
{
    bool any = false;
    for (guint i = 0; i < plan->events->len; i++) {
        struct plan_event *event = plan->events->pdata[i];
        for (guint after = plan_period_count(event); after >= 2; after -= 2) {
            const uint64_t *pair = &g_array_index(event->periods, uint64_t, after - 2);
            if (event->attr.sample_period == pair[0])
                event->attr.sample_period = pair[1];
            g_array_remove_index(event->periods, after - 2);
            any = true;
        }
    }
    return any;
}

static bool fit_descriptors(struct host *host, struct setup *setup, GError **error)
{
    const uint64_t soft = host_limit(host, RLIMIT_NOFILE);
    host_raise_limit(host, RLIMIT_NOFILE);
    const uint64_t hard = host_limit(host, RLIMIT_NOFILE);
    if (setup->request.scope == SCOPE_PIDS &&
        count_descriptors(setup) > MIN(hard, TASK_EVENTS_MAX) && go_per_cpu(host, setup))
        plan_note(setup->plan,
                  "%u threads on %u CPUs would take too many events, so memlens samples each CPU "
                  "and keeps their samples.",
                  setup->tasks->len, setup->tracker->cpus->len);
    while (count_descriptors(setup) > hard && setup->request.may_probe &&
           halve_periods(setup->plan))
        plan_note(setup->plan, "The limit on open files leaves fewer periods to choose from, so "
                               "there may be few samples. For more, raise ulimit -Hn.");
    const uint64_t needed = count_descriptors(setup);
    if (needed > hard && setup->request.may_probe)
        return FAIL(error, ERROR_LIMIT,
                    "cannot sample: it takes %" PRIu64
                    " file descriptors, and the limit is %" PRIu64
                    "\n  run with sudo, raise the hard limit (ulimit -Hn), or choose CPUs with -C",
                    needed, hard);
    if (needed > soft)
        plan_note(setup->plan, "The limit on open files was raised for %" PRIu64 " events.",
                  needed - SPARE_DESCRIPTORS);
    return true;
}

// Adds events that measure the rate of the cores' clock, for --unit ns.
//
// They count three registers of the kernel's msr PMU. TSC ticks at a fixed rate. MPERF ticks at
// that rate too, but only while the core is not idle, and APERF ticks with the core's real clock.
// So the rate is APERF / MPERF * TSC / time. Unlike cycles / time, that is right on a CPU that is
// partly idle. And it takes no performance counter, so the events that sample never have to take
// turns.
static bool add_clock_events(struct host *host, const struct plan_request *request,
                             struct plan *plan, const struct plan_event *sampler)
{
    static const char *const names[CLOCK_EVENTS] = {"tsc", "aperf", "mperf"};
    struct plan_request all_modes = *request; // This PMU cannot leave out either.
    all_modes.user = all_modes.kernel = true;
    for (size_t i = 0; i < CLOCK_EVENTS; i++) {
        struct plan_event *event = plan_add_event(plan, host, &all_modes, MSR_PMU, 0);
        g_array_unref(event->cpus);
        event->cpus = g_array_copy(sampler->cpus);
        event->average = AVERAGE_CLOCK_GHZ;
        event->divisor = i + 1 == CLOCK_EVENTS;
        event->clock_of = sampler->attr.type;
        if (!pmu_set_alias(host, MSR_PMU, names[i], &event->attr) || plan_try(host, request, event))
            return false;
        plan_name_event(event, names[i]);
    }
    return true;
}

// Each PMU that samples gets them, so that a hybrid has a rate for each kind of core. The rate is
// an extra, so it must never change how the samples are taken.
static void add_clock(struct host *host, struct setup *setup)
{
    GPtrArray *events = setup->plan->events;
    if (setup->tracker->per_cpu_only) // A count cannot be told apart by task.
        return;
    const guint before = events->len;
    uint32_t last_type = PERF_TYPE_SOFTWARE;
    bool added = true;
    for (guint i = 0; added && i < before; i++) {
        const struct plan_event *event = events->pdata[i];
        if (!event->attr.sample_period || event->attr.type == last_type)
            continue;
        last_type = event->attr.type;
        added = add_clock_events(host, &setup->request, setup->plan, event);
    }
    if (!added || count_descriptors(setup) > MIN(host_limit(host, RLIMIT_NOFILE), TASK_EVENTS_MAX))
        g_ptr_array_set_size(events, (gint)before);
}

static void complete_attrs(const struct record_request *request, struct setup *setup)
{
    bool has_address = false;
    for (guint i = 0; i < setup->plan->events->len; i++) {
        struct plan_event *event = setup->plan->events->pdata[i];
        has_address |= (event->attr.sample_type & PERF_SAMPLE_ADDR) != 0;
        const bool follows = plan_follows_tasks(&setup->request, event);
        event->attr.read_format = setup->tracker->attr.read_format;
        event->attr.inherit = follows;
        event->attr.disabled = !event->leader;
        event->attr.enable_on_exec = follows && setup->request.scope == SCOPE_COMMAND &&
                                     !event->leader && (event == setup->tracker || !request->delay);
    }
    // The data address and the CPU lie between a sample's first fields and its period.
    setup->period_offset = sizeof(struct sample_start) + sizeof(uint64_t) * (has_address ? 2 : 1);
}

static bool check_cpus(struct host *host, const struct plan_request *request, GError **error)
{
    g_autoptr(GArray) cpus = plan_cpus(host, request, NULL, true);
    for (guint i = 0; request->cpus && i < request->cpus->len; i++) {
        const struct range *range = &g_array_index(request->cpus, struct range, i);
        bool any = false;
        for (guint k = 0; k < cpus->len; k++)
            any |=
                (uint64_t)g_array_index(cpus, int, k) - range->first <= range->last - range->first;
        if (!any)
            return FAIL(error, ERROR_USAGE, "CPU %" PRIu64 " is not online", range->first);
    }
    return cpus->len || FAIL(error, ERROR_UNSUPPORTED, "no CPU is listed as online");
}

static bool prepare_timing(struct host *host, struct setup *setup, GError **error)
{
    if (host_is_simulated(host))
        return FAIL(error, ERROR_UNSUPPORTED, "this machine is simulated");
    setup->burst_program = burst_program_create(error);
    if (setup->burst_program && !calibration_measure(&setup->scale, &setup->speed, error))
        g_clear_pointer(&setup->burst_program, burst_program_destroy);
    return setup->burst_program;
}

static bool add_timing(struct host *host, struct record_request request, struct setup *setup,
                       GError **error)
{
    const enum load_timing timing = request.load_timing;
    g_autoptr(GError) reason = NULL;
    if (timing == TIMING_OFF || (timing == TIMING_IF_POSSIBLE && setup->backend->vendor))
        return true;
    if (setup->backend->vendor)
        return FAIL(error, ERROR_USAGE, "--latency is for the timer: %s measures latencies itself",
                    setup->backend->name);
    request.plan.times_loads = true;
    if (prepare_timing(host, setup, &reason))
        return try_backend(host, &request, setup, error);
    if (timing == TIMING_REQUIRED)
        return FAIL(error, reason->code, "cannot time loads, because %s", reason->message);
    setup->no_timing = g_strconcat("no loads are timed, because ", reason->message, NULL);
    return true;
}

struct setup *setup_create(struct host *host, const struct record_request *request, GError **error)
{
    g_autoptr(setup_t) setup = g_new0(struct setup, 1);
    setup->backend = request->backend
                         ?: request->load_timing == TIMING_REQUIRED ? backend_for_any_cpu()
                                                                    : NULL;
    setup->cgroup = -1;
    if (!check_cpus(host, &request->plan, error) ||
        !plan_check_frequency(host, &request->plan, error))
        return NULL;
    if (request->pids && !(setup->tasks = list_tasks(host, request->pids, error)))
        return NULL;
    if (!(setup->backend ? try_backend : choose_backend)(host, request, setup, error) ||
        !add_timing(host, *request, setup, error))
        return NULL;
    add_tracker(host, setup);
    add_stack_copies(host, setup);
    if ((request->cgroup && !aim_at_cgroup(host, request->cgroup, setup, error)) ||
        !fit_descriptors(host, setup, error))
        return NULL;
    add_clock(host, setup);
    complete_attrs(request, setup);
    return g_steal_pointer(&setup);
}
