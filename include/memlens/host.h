// The one seam through which the recorder and the back ends reach the machine's settings and its
// performance events. It is bound at link time: src/record/host_linux.c asks the kernel, and a test
// program links a simulated PMU in its place. So it holds no policy, only what the system says.
#pragma once

#include "memlens/cleanup.h"

#include <linux/perf_event.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/utsname.h>

#define HOST_PMU_DIRECTORY "/sys/bus/event_source/devices"

struct host;

// `pmu_directory` is NULL for this machine. Otherwise it is a copy of another machine's
// HOST_PMU_DIRECTORY: then host_cpuid() knows nothing, and the caller must open no event.
struct host *host_create(const char *pmu_directory);
void host_destroy(struct host *host);
DEFINE_CLEANUP(host)

// Whether its samples are made up.
bool host_is_simulated(const struct host *host);

// The folder that holds a folder for each PMU.
const char *host_pmu_directory(const struct host *host);

// The text of a sysfs or procfs file, without space at its end. NULL if it cannot be read.
char *host_read(struct host *host, const char *path);

// The names in such a folder, sorted, for g_strfreev(). Empty if it cannot be read.
char **host_list(struct host *host, const char *path);

struct cpuid_leaf {
    uint32_t eax, ebx, ecx, edx;
};

// Subleaf 0. False where the CPU has no such leaf, or no CPUID.
bool host_cpuid(struct host *host, uint32_t leaf, struct cpuid_leaf *result);

void host_uname(struct host *host, struct utsname *names);

// In ns, on the clock that stamps the records of events.
uint64_t host_time(const struct host *host);

// Whether this process has a CAP_* capability, in effect and over the whole machine.
bool host_capable(struct host *host, unsigned capability);

// The soft value of an RLIMIT_* resource. UINT64_MAX for no limit.
uint64_t host_limit(struct host *host, int resource);

// Lifts the soft value to the hard one.
void host_raise_limit(struct host *host, int resource);

// Each function below is the system call of that name, and fails as it does: with -1 and errno.
// An event's descriptor is closed on exec, and means something only to these functions.

int host_event_open(struct host *host, const struct perf_event_attr *attr, pid_t pid, int cpu,
                    int group, unsigned long flags);
void host_event_close(struct host *host, int fd);

// The ioctls PERF_EVENT_IOC_ID, _SET_OUTPUT, _SET_BPF, and _ENABLE or _DISABLE.
int host_event_id(struct host *host, int event, uint64_t *id);
int host_event_set_output(struct host *host, int event, int output);
int host_event_set_program(struct host *host, int event, int program);
int host_event_enable(struct host *host, int event, bool enable);

ssize_t host_event_read(struct host *host, int fd, void *buffer, size_t size);

// Shared and writable. `size` includes the control page. Fails with NULL and errno.
void *host_event_map(struct host *host, int fd, size_t size);
void host_event_unmap(struct host *host, void *mapping, size_t size);

// `descriptors` may mix events with ordinary descriptors.
int host_poll(struct host *host, struct pollfd *descriptors, size_t count, int timeout_ms);
