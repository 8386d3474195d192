#include "memlens/host.h"

#include "base/quantity.h"

#include "base/files.h"

#include <linux/capability.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

#define SETTING_SIZE_MAX (16 << 20)

struct host {
    char *pmu_directory; // NULL for this machine.
};

struct host *host_create(const char *pmu_directory)
{
    struct host *host = g_new(struct host, 1);
    host->pmu_directory = g_strdup(pmu_directory);
    return host;
}

void host_destroy(struct host *host)
{
    g_free(host->pmu_directory);
    g_free(host);
}

bool host_is_simulated(G_GNUC_UNUSED const struct host *host)
{
    return false;
}

const char *host_pmu_directory(const struct host *host)
{
    return host->pmu_directory ?: HOST_PMU_DIRECTORY;
}

char *host_read(G_GNUC_UNUSED struct host *host, const char *path)
{
    g_autoptr(GBytes) bytes = file_read_regular(path, 0, SETTING_SIZE_MAX);
    return bytes ? g_strchomp(g_strdup(g_bytes_get_data(bytes, NULL))) : NULL;
}

char **host_list(G_GNUC_UNUSED struct host *host, const char *path)
{
    return file_list(path);
}

bool host_cpuid(struct host *host, uint32_t leaf, struct cpuid_leaf *result)
{
    *result = (struct cpuid_leaf){.eax = leaf};
#if defined(__x86_64__) || defined(__i386__)
    return !host->pmu_directory &&
           __get_cpuid_count(leaf, 0, &result->eax, &result->ebx, &result->ecx, &result->edx);
#else
    (void)host;
    return false;
#endif
}

void host_uname(G_GNUC_UNUSED struct host *host, struct utsname *names)
{
    uname(names);
}

uint64_t host_time(G_GNUC_UNUSED const struct host *host)
{
    return now_in_ns();
}

bool host_capable(struct host *host, unsigned capability)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    // Only the first user namespace maps every id.
    g_autofree char *ids = host_read(host, "/proc/self/uid_map");
    return (!ids || g_str_has_suffix(ids, "4294967295")) &&
           syscall(SYS_capget, &header, sets) == 0 &&
           sets[CAP_TO_INDEX(capability)].effective & 1U << capability % 32;
}

uint64_t host_limit(G_GNUC_UNUSED struct host *host, int resource)
{
    struct rlimit limit = {0};
    getrlimit((unsigned)resource, &limit);
    return limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur;
}

void host_raise_limit(G_GNUC_UNUSED struct host *host, int resource)
{
    struct rlimit limit;
    if (getrlimit((unsigned)resource, &limit) == 0)
        setrlimit((unsigned)resource, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

int host_event_open(G_GNUC_UNUSED struct host *host, const struct perf_event_attr *attr, pid_t pid,
                    int cpu, int group, unsigned long flags)
{
    struct perf_event_attr copy = *attr; // The kernel writes to it when it refuses its size.
    return (int)syscall(SYS_perf_event_open, &copy, pid, cpu, group, flags | PERF_FLAG_FD_CLOEXEC);
}

void host_event_close(G_GNUC_UNUSED struct host *host, int fd)
{
    close(fd);
}

int host_event_id(G_GNUC_UNUSED struct host *host, int event, uint64_t *id)
{
    return ioctl(event, PERF_EVENT_IOC_ID, id);
}

int host_event_set_output(G_GNUC_UNUSED struct host *host, int event, int output)
{
    return ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, output);
}

int host_event_set_program(G_GNUC_UNUSED struct host *host, int event, int program)
{
    return ioctl(event, PERF_EVENT_IOC_SET_BPF, program);
}

int host_event_enable(G_GNUC_UNUSED struct host *host, int event, bool enable)
{
    return ioctl(event, enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

ssize_t host_event_read(G_GNUC_UNUSED struct host *host, int fd, void *buffer, size_t size)
{
    return read(fd, buffer, size);
}

void *host_event_map(G_GNUC_UNUSED struct host *host, int fd, size_t size)
{
    void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return mapping == MAP_FAILED ? NULL : mapping;
}

void host_event_unmap(G_GNUC_UNUSED struct host *host, void *mapping, size_t size)
{
    munmap(mapping, size);
}

int host_poll(G_GNUC_UNUSED struct host *host, struct pollfd *descriptors, size_t count,
              int timeout_ms)
{
    return poll(descriptors, count, timeout_ms);
}
