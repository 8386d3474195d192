// The part of memlens/plan.h that turns an errno into its cause and its fix.
#include "memlens/plan.h"

#include "memlens/error.h"

#include <errno.h>
#include <linux/capability.h>
#include <string.h>

#define PARANOID_SETTING "/proc/sys/kernel/perf_event_paranoid"

int plan_paranoid_level(struct host *host)
{
    g_autofree char *setting = host_read(host, PARANOID_SETTING);
    return setting ? (int)g_ascii_strtoll(setting, NULL, 10) : -1;
}

static bool in_seccomp_filter(struct host *host)
{
    g_autofree char *status = host_read(host, "/proc/self/status");
    return status && strstr(status, "\nSeccomp:\t2");
}

static bool forbidden(struct host *host, const struct plan_request *request,
                      const struct plan_event *event, int failure, GError **error)
{
    if (failure != EACCES && in_seccomp_filter(host))
        return FAIL(error, ERROR_PERMISSION,
                    "cannot sample: a seccomp filter forbids perf_event_open, as in a container\n"
                    "  start the container with --cap-add PERFMON, or with --security-opt "
                    "seccomp=unconfined");
    const int level = plan_paranoid_level(host);
    const bool per_cpu = !plan_follows_tasks(request, event), kernel = !event->attr.exclude_kernel;
    const int needed = per_cpu ? 0 : kernel ? 1 : 2;
    // Debian's and Ubuntu's levels above 2 yield only to CAP_SYS_ADMIN.
    const bool exempt =
        host_capable(host, CAP_SYS_ADMIN) || (level <= 2 && host_capable(host, CAP_PERFMON));
    if (level > needed && !exempt)
        return FAIL(error, ERROR_PERMISSION,
                    "cannot sample%s: kernel.perf_event_paranoid is %d\n"
                    "  run with sudo, or: sudo sysctl kernel.perf_event_paranoid=%d%s",
                    level > 2 ? ""
                    : per_cpu ? " whole CPUs"
                              : " the kernel",
                    level, needed,
                    level == 2 && !per_cpu && request->kernel
                        ? "\n  or pass --user to sample user code only"
                        : "");
    return FAIL(error, ERROR_PERMISSION,
                "cannot sample: a security module such as SELinux or AppArmor forbids %s\n"
                "  look for a denial of perf_event in the audit log",
                event->name);
}

bool plan_refused(struct host *host, const struct plan_request *request,
                  const struct plan_event *event, int failure, GError **error)
{
    switch (failure) {
    case EACCES:
    case EPERM:
        return forbidden(host, request, event, failure, error);
    case ENOSYS:
        if (in_seccomp_filter(host))
            return forbidden(host, request, event, failure, error);
        return FAIL(error, ERROR_UNSUPPORTED,
                    "cannot sample: this kernel or sandbox has no perf_event_open\n"
                    "  use a kernel with CONFIG_PERF_EVENTS");
    case EMFILE:
    case ENFILE:
        return FAIL(error, ERROR_SYSTEM,
                    "cannot open %s: there are no file descriptors left\n"
                    "  raise the hard limit (ulimit -Hn), or choose fewer CPUs with -C",
                    event->name);
    case EBUSY:
        return FAIL(error, ERROR_UNSUPPORTED,
                    "cannot open %s: another profiler holds the PMU for itself\n"
                    "  stop that one, such as VTune, uProf or an Intel PT trace",
                    event->name);
    default:
        return FAIL(error, ERROR_UNSUPPORTED,
                    "the kernel refuses %s: %s\n"
                    "  please report this, with the output of memlens doctor and of memlens record "
                    "--dry-run --sysfs " HOST_PMU_DIRECTORY,
                    event->name, g_strerror(failure));
    }
}
