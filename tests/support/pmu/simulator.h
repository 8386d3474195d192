// A simulated machine behind memlens/host.h. Its rules are those of the kernel's perf_event_open,
// arch/x86/events/amd/ibs.c and intel/core.c, and it shares nothing with arch/.
//
// $MEMLENS_SIMULATE holds NAME=VALUE words:
//
//   cpu       zen2 zen3 zen4 zen5 ivybridge skylake sapphire alderlake granite vm
//   kernel    6.1, 6.12 or 6.15
//   root      1 or 0                 paranoid  kernel.perf_event_paranoid (2)
//   cpus      how many (4)           threads   of a running process (1)
//   files     the hard limit on descriptors    locked    KB that other profilers have locked
//   seccomp   1 for a container's filter       bios      0 if the firmware hides IBS
//   running   the percentage of the time that a hardware event gets its counter (100)
//   pid       the one process that is running  kptr      kernel.kptr_restrict (0)
//   evicted   1 if another profiler has the counters that pinned events need
//   burst     how many accesses happen before the recorder first gets to run
//   binary    the program that the workload runs
//   done      a FIFO to open and close after the last access
//   script    a file of lines: COUNT WHO OP SOURCE OFFSET LATENCY TLB REQUESTS ADDRESS
//
// WHO is user, kernel, child or stranger. OP is load, store or other. SOURCE is l1, l2, l3 or dram.
// OFFSET in the binary and ADDRESS are hexadecimal. TLB is a refill's latency, or 0 for a hit.
// Access number N runs on CPU N % cpus, and is sampled by each event that can see it.
#pragma once

#include "memlens/host.h"

#define TYPE_IBS_OP 11
#define TYPE_ATOM 10
#define FIRST_DESCRIPTOR 1000000
#define FIRST_THREAD 3000000
#define BINARY_BASE UINT64_C(0x550000000000)
#define PAGE 4096U
#define MLOCK_KB 516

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

struct buffer {
    struct perf_event_mmap_page *control;
    size_t size;
    uint64_t lost; // Not yet told of.
};

struct sim_event {
    struct perf_event_attr attr;
    uint64_t id;
    pid_t pid;
    int cpu;
    struct sim_event *leader;
    struct buffer *buffer;
    bool mapped, enabled;
    uint64_t lost;
};

struct host {
    GHashTable *settings;
    const struct model *model;
    unsigned kernel; // 601, 612 or 615.
    unsigned cpus, threads;
    bool root;
    int paranoid;
    GHashTable *files; // Text by path.
    uint64_t file_limit, open_count, locked;

    GPtrArray *events; // By descriptor. NULL where it is closed.
    GPtrArray **by_cpu;
    pid_t workload;
    GArray *script;
    guint line;
    uint64_t played, clock;
    bool begun, finished;
};

const char *sim_setting(const struct host *host, const char *name);
unsigned sim_number(const struct host *host, const char *name, unsigned otherwise);

// The errno with which the kernel refuses an event, or 0.
int sim_verdict(const struct host *host, const struct sim_event *event, unsigned long flags);

// A pinned event that cannot have a counter is put in the error state, and stays there.
bool sim_is_stopped(const struct host *host, const struct sim_event *event);

// On a hybrid, the upper half of the CPUs are E-cores.
bool sim_is_atom(const struct host *host, int cpu);

// Runs the workload for a while. False once it has nothing left to do.
bool sim_play(struct host *host);

// What the hardware and its driver make of an access. False if the event does not sample it.
struct measurement {
    uint64_t address, weight, data_src;
    uint64_t registers[8];
};
bool sim_measure(const struct host *host, const struct sim_event *event,
                 const struct access *access, uint64_t ip, struct measurement *result);
