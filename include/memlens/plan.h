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

struct plan_request {
    uint64_t period; // In the back end's own unit. 0 for its default.
    uint32_t ldlat;  // In cycles. 0 for the back end's default.
    bool l3_miss_only;

    // The code to sample. A back end always sees at least one of them set. Where the user named
    // neither, it is asked for both, and after ERROR_PERMISSION once more for user code alone.
    bool user, kernel;

    bool call_graph;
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
    enum average average; // What it counts for. The divisor comes right after its dividend.
    bool divisor;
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
// With 0 it only counts. The request sets exclude_user and exclude_kernel: a back end whose PMU
// refuses them may clear them, and the recorder then drops those samples itself. The back end adds
// config, precise_ip and further sample bits. The recorder adds disabled, inherit, enable_on_exec
// and the bits that ask for mappings and tasks.
struct plan_event *plan_add_event(struct plan *plan, struct host *host,
                                  const struct plan_request *request, const char *pmu,
                                  uint64_t period);

// Each event needs this once. For a software event, `terms` is its name.
void plan_name_event(struct plan_event *event, const char *terms);

// How many samples a second each CPU may give, at most `most`, so that the whole machine writes no
// more than 20 MB a second and the kernel does not throttle.
uint64_t plan_sample_rate(struct host *host, const struct plan_request *request,
                          unsigned sample_size, uint64_t most);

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

// CPUID's vendor string, which the caller frees, or NULL.
char *plan_cpu_vendor(struct host *host);

// The CPUs that are online, as int. A `pmu` narrows them to its own, and `only_wanted` to those of
// the request.
GArray *plan_cpus(struct host *host, const struct plan_request *request, const char *pmu,
                  bool only_wanted);
