// What the user asks to record, and the events that a back end answers with.
#pragma once

#include "memlens/event.h"
#include "memlens/host.h"

#define CPU_MAX 8191 // The highest number that Linux gives a CPU.

enum scope {
    SCOPE_COMMAND, // A command that we start, with its threads and children.
    SCOPE_PIDS,    // Running processes, likewise.
    SCOPE_CPUS,    // Whatever runs on some or all CPUs.
    SCOPE_CGROUP,
};

// Whether IBS samples hold the registers.
enum raw_data {
    RAW_IF_SAFE,
    RAW_ALWAYS,
    RAW_NEVER,
};

// For `stack_size` below. A whole sample must stay under 64 KB.
#define STACK_SIZE_DEFAULT (16 << 10)
#define STACK_SIZE_MAX (60 << 10)

struct plan_request {
    // How often to sample. Each is 0 if it is not given, and the first that applies counts.
    uint64_t load_period, store_period; // For a back end with an event for each.
    uint64_t period;                    // In the back end's own unit.
    uint64_t frequency;                 // Samples a second, of each event on each busy CPU.

    uint32_t ldlat; // In cycles. 0 for the back end's default.
    bool l3_miss_only;
    enum raw_data raw;

    // The code to sample. A back end always sees at least one of them set. Where the user named
    // neither, it is asked for both, and after ERROR_PERMISSION once more for user code alone.
    bool user, kernel;

    bool times_loads; // The recorder will time loads at the timer's ticks.
    bool call_graph;
    uint32_t stack_size; // Copied with each sample, to unwind by tables. 0 for frame pointers.
    enum scope scope;
    GArray *cpus;   // Of struct range: the only CPUs to sample. NULL for all.
    bool may_probe; // False for another machine's PMU directory: plan_try() then opens nothing.
};

struct plan_event {
    struct perf_event_attr attr;
    char *name;
    char *terms; // As perf takes them between the slashes.
    char *pmu;
    char **caps;                     // "name=value" for each file in the PMU's caps/.
    GArray *cpus;                    // Of int, ascending: those to open it on.
    const struct plan_event *leader; // An earlier event, whose group it joins. NULL for none.
    bool per_cpu_only;    // It cannot follow a task, so the recorder drops other tasks' samples.
    enum average average; // What it counts for. Of such events, a divisor follows its dividend.
    bool divisor;
    uint32_t clock_of; // For AVERAGE_CLOCK_GHZ: the type of the PMU whose cores it times.

    // For an event with a frequency, and otherwise 0 and NULL. The recorder switches between these
    // periods, of uint64_t and ascending. It begins with attr.sample_period, which is one of them.
    GArray *periods;
    uint64_t frequency;   // The samples a second to aim for.
    double frequency_max; // The most, on average.
    double throttle_rate; // The kernel throttles the event above this many interrupts a second.
};

// What the periods of an event with a frequency must cover.
struct period_range {
    double least_rate, usual_rate, most_rate; // Events a second, on a busy CPU.
    uint64_t least_period;
    uint64_t step;         // Each period is a multiple of this.
    unsigned extra_events; // By this many, two samples are further apart than the period says.
    // Of each period to the one before. The frequency is met within the square root of this. Each
    // period costs an event for each CPU and thread.
    unsigned ratio;
};

struct plan {
    GPtrArray *events; // Of struct plan_event, in the order of opening.
    GPtrArray *notes;  // One line for each way in which the plan was adapted to this machine.
};

struct plan *plan_create(void);
void plan_destroy(struct plan *plan);
DEFINE_CLEANUP(plan)

// Appends an event of the PMU with that folder name ("software" for the kernel's own), and takes
// its type, caps and CPUs from there. The caller has seen that the PMU exists.
//
// With a `period`, it samples IDENTIFIER, IP, TID, TIME, CPU, PERIOD and, on request, CALLCHAIN.
// plan_set_frequency() may then replace that period. With 0 it only counts. The request sets
// exclude_user and exclude_kernel: a back end whose PMU refuses them may clear them, and the
// recorder then drops those samples itself. The back end adds config, precise_ip and further sample
// bits. The recorder adds disabled, inherit, enable_on_exec and the bits that ask for mappings and
// tasks.
struct plan_event *plan_add_event(struct plan *plan, struct host *host,
                                  const struct plan_request *request, const char *pmu,
                                  uint64_t period);

// Makes a sampling event take about `frequency` samples a second, whatever its rate in `range`.
void plan_set_frequency(struct host *host, const struct plan_request *request,
                        struct plan_event *event, uint64_t frequency,
                        const struct period_range *range);

// For an event with a frequency: how many samples wake the recorder, so that it can choose a longer
// period before the kernel throttles. That many take a millisecond at the kernel's limit.
static inline uint32_t plan_burst_samples(const struct plan_event *event)
{
    return MAX((uint32_t)(event->throttle_rate / 1000), 16);
}

// How many times the event is opened on each CPU and target: once for each of its periods.
static inline unsigned plan_period_count(const struct plan_event *event)
{
    return event->periods ? event->periods->len : 1;
}

// Each event needs this once. For a software event, `terms` is its name.
void plan_name_event(struct plan_event *event, const char *terms);

// How many samples a second each of `events` is to take on a busy CPU: the request's frequency, or
// else `usual`, lowered where the kernel or the recorder could not keep up with that.
uint64_t plan_frequency(struct host *host, const struct plan_request *request, uint64_t usual,
                        unsigned events);

// The interrupts a second above which the kernel now throttles an event. It lowers that limit by
// itself when interrupts take long.
double plan_throttle_rate(struct host *host);

// Whether the user has said how often to sample. The recorder then keeps every sample.
bool plan_rate_is_given(const struct plan_request *request);

// Fails if the request's frequency is more than the kernel allows.
bool plan_check_frequency(struct host *host, const struct plan_request *request, GError **error);

// For a back end with one event for loads and stores: fails if the request has a period for either.
bool plan_check_one_period(const struct plan_request *request, GError **error);

// kernel.perf_event_paranoid, or -1 if it cannot be read.
int plan_paranoid_level(struct host *host);

// Whether it is opened for each task, rather than for all that runs on a CPU.
bool plan_follows_tasks(const struct plan_request *request, const struct plan_event *event);

void plan_note(struct plan *plan, const char *format, ...) G_GNUC_PRINTF(2, 3);

// Opens the event on one of its CPUs as the recorder would, after its leader, and closes it again.
// Returns 0 or the errno. A back end tries each event that it plans.
int plan_try(struct host *host, const struct plan_request *request, const struct plan_event *event);

// Adds a bit of sample_type to an event that opens, if it then still does.
void plan_try_field(struct host *host, const struct plan_request *request, struct plan_event *event,
                    uint64_t field);

// Sets the error for an errno from opening `event`, and returns false. Where it was forbidden, that
// is ERROR_PERMISSION, with the cause that is in force and its fix.
bool plan_refused(struct host *host, const struct plan_request *request,
                  const struct plan_event *event, int failure, GError **error);

// The text of a file in a PMU's folder, such as "format/ldlat". NULL if there is none.
char *plan_read_pmu(struct host *host, const char *pmu, const char *file);

// The caller frees the machine's strings.
void plan_describe_machine(struct host *host, const struct plan_request *request,
                           struct machine *machine);

// Whether the kernel is that of x86-64, whose registers and stacks we know how to sample.
bool plan_is_x86_64(struct host *host);

// CPUID's vendor string, which the caller frees, or NULL.
char *plan_cpu_vendor(struct host *host);

// The CPUs that are online, as int. A `pmu` narrows them to its own, and `only_wanted` to those of
// the request.
GArray *plan_cpus(struct host *host, const struct plan_request *request, const char *pmu,
                  bool only_wanted);
