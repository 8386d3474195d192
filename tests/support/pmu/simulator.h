// A simulated machine behind memlens/host.h. Its rules are those of the kernel's perf_event_open,
// arch/x86/events/amd/ibs.c and intel/core.c, and it shares nothing with arch/.
//
// $MEMLENS_SIMULATE holds NAME=VALUE words:
//
//   cpu       zen2 zen3 zen4 zen5 ivybridge broadwell skylake sapphire alderlake granite
//             lunarlake vm
//   kernel    a release from 6.1 on, such as 6.15 or 6.18.33 (6.12)
//   root      1 or 0                 paranoid  kernel.perf_event_paranoid (2)
//   cpus      how many (4)           threads   of a running process (1)
//   files     the hard limit on descriptors    locked    KB that other profilers have locked
//   seccomp   1 for a container's filter       bios      0 if the firmware hides IBS
//   running   the percentage of the time that a hardware event gets its counter (100)
//   pid       the one process that is running  kptr      kernel.kptr_restrict (0)
//   evicted   1 if another profiler has the counters that pinned events need
//   burst     how many accesses happen before the recorder first gets to run
//   crash     0 if a kernel with the faults of Linux 6.14 survives a raw IBS sample (1)
//   backport  1 if an older kernel has been given the IBS driver of 6.14
//   max_rate  kernel.perf_event_max_sample_rate (100000)
//   mhz       the real clock rate (3000); E-cores run at two thirds of it, and the TSC at 2000
//   aperf     0 if the msr PMU has only the TSC, as in most virtual machines (1)
//   privileged  1 if the workload runs as root (as `root`); a stranger never does
//   binary    the program that the workload runs
//   done      a FIFO to open and close after the last access
//   stack     a file of hexadecimal numbers for all samples: the offset in the binary where the
//             interrupt comes, how many bytes the stack has grown since the access, and then the
//             stack's words, each an offset in the binary or 0
//   script    a file of lines: COUNT WHO OP SOURCE OFFSET LATENCY TLB REQUESTS ADDRESS
//
// WHO is user, kernel, child or stranger. OP is load, store or other. SOURCE is l1, l2, l3 or dram.
// OFFSET in the binary and ADDRESS are hexadecimal. TLB is a refill's latency, or 0 for a hit.
//
// A plain script gives exact counts: access number N runs on CPU N % cpus, and is sampled by each
// event that can see it, whatever its period.
//
// A timed script is made of phases. Each begins with a line "phase MILLISECONDS", and the COUNT of
// its lines is how many of them one thread makes in a second. Events then count, overflow and
// are throttled as in the kernel. These settings apply:
//
//   seed      of the choice of the sampled access, and of its latency (1)
//   spread    latencies lie evenly within this percentage of LATENCY (0)
//   busy      how many threads run the script, each on a CPU of its own (1)
//   strangers 1 if another process runs it on all the other CPUs
//   tracked   PEBS follows one load in this many (16). The true ratio is not known. With this one,
//             a chase through DRAM counts the 0.6 million a second of a real Broadwell recording.
#pragma once

#include "memlens/host.h"

#define TYPE_IBS_OP 11
#define TYPE_ATOM 10
#define TYPE_MSR 12
#define FIRST_DESCRIPTOR 1000000
#define FIRST_THREAD 3000000
#define BINARY_BASE UINT64_C(0x550000000000)
#define RUN_TIME 1000000000 // In ns: how long events say that a plain script took.
#define PAGE 4096U
#define MLOCK_KB 516
#define STRANGER 2900001
#define STATUS_PANIC 70 // The exit status when the simulated kernel crashes.

struct model {
    const char *name, *vendor;
    uint32_t family, model;
    uint32_t ibs_caps;
    const char *pmu_name;
    uint32_t stores; // The event that samples them.
    bool needs_aux, golden_cove, hybrid;
};

struct access {
    uint64_t count;
    char who[16], op[16], source[16];
    uint64_t offset, address;
    uint32_t latency, tlb, requests;
};

struct phase {
    uint64_t length;   // In ns.
    guint first, last; // Its lines of the script, without `last`.
};

struct moment {
    uint32_t pid, tid;
    int cpu;
};

// What the kernel keeps in struct hw_perf_event.
struct sim_counter {
    double left; // Events until the next overflow.
    double counted;
    uint64_t enabled, running; // In ns.
    unsigned interrupts;       // Since the last tick.
    bool throttled;
};

struct buffer {
    struct perf_event_mmap_page *control;
    size_t size;
    uint64_t lost;    // Not yet told of.
    uint32_t samples; // Since it last woke the recorder.
};

struct sim_event {
    struct perf_event_attr attr;
    uint64_t id;
    pid_t pid;
    int cpu;
    struct sim_event *leader;
    struct buffer *buffer;
    bool mapped, enabled;
    struct sim_counter counter;
    uint64_t lost;
};

struct host {
    GHashTable *settings;
    const struct model *model;
    unsigned kernel, patch; // 618 and 33 for 6.18.33.
    unsigned cpus, threads, max_rate;
    bool root;
    int paranoid;
    GHashTable *files; // Text by path.
    uint64_t file_limit, open_count, locked;

    GPtrArray *events; // By descriptor. NULL where it is closed.
    GPtrArray **by_cpu;
    pid_t workload;
    GArray *script;
    GArray *phases; // Empty for a plain script.
    guint line, phase;
    uint64_t elapsed; // Since the phase began.
    GRand *random;
    uint64_t played, clock;
    bool begun, finished;
    bool woken; // An event has written as many samples as it wakes the recorder for.
};

const char *sim_setting(const struct host *host, const char *name);
unsigned sim_number(const struct host *host, const char *name, unsigned otherwise);

// The errno with which the kernel refuses an event, or 0.
int sim_verdict(const struct host *host, const struct sim_event *event, unsigned long flags);

// A pinned event that cannot have a counter is put in the error state, and stays there.
bool sim_is_stopped(const struct host *host, const struct sim_event *event);

// On a hybrid, the upper half of the CPUs are E-cores.
bool sim_is_atom(const struct host *host, int cpu);

// Runs the workload for a while, with a timeout in ns. False once it has nothing left to do.
bool sim_play(struct host *host, uint64_t timeout);

// Runs a timed script until the recorder would wake up. False once that has ended.
bool sim_play_phases(struct host *host, uint64_t timeout);

// Whether an event is on while that task runs.
bool sim_sees(const struct host *host, const struct sim_event *event, struct moment moment);

// Whether an event leaves out the mode, user or kernel, that an access is made in.
bool sim_excludes(const struct sim_event *event, const struct access *access);

// Writes a sample to the event's ring, unless a filter drops it.
void sim_sample(struct host *host, struct sim_event *event, struct moment moment,
                const struct access *access);

// Writes PERF_RECORD_THROTTLE or _UNTHROTTLE.
void sim_log_throttle(struct host *host, struct sim_event *event, struct moment moment,
                      uint32_t type);

// Whether the kernel has the faults in raw IBS samples that came with Linux 6.14.
bool sim_has_raw_faults(const struct host *host);

// Whether an Intel event counts such an access.
bool sim_pebs_counts(const struct host *host, const struct sim_event *event,
                     const struct access *access);

// What the hardware and its driver make of an access. False if the event does not sample it.
struct measurement {
    uint64_t address, weight, data_src;
    uint64_t registers[8];
};
bool sim_measure(const struct host *host, const struct sim_event *event,
                 const struct access *access, uint64_t ip, struct measurement *result);
