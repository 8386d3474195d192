#include "arch/amd/ibs.h"

#include "arch/common/pmu.h"
#include "memlens/error.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

#define CPUID_EXTENDED_FEATURES 0x80000001
#define FEATURE_IBS (1U << 10)

enum {
    PERIOD_STEP = 16,
    PERIOD_MIN = 144, // Linux 6.15 refuses less.
    LDLAT_STEP = 128,
    LDLAT_MAX = 2048,
    // Most ops are no memory accesses, so it is higher than that of PEBS.
    FREQUENCY_MAX = 15600,
    // Each new thread gets an event for each period and CPU, at 2 us each. Above this many CPUs,
    // do with half of the periods.
    MANY_CPUS = 64,
};

// A period is not exactly the program's ops. It includes the end of the interrupt handler, which is
// 900 ops in tests/guest, and lacks those between the tagging and the interrupt. So a shorter
// period than the least would give too much weight to the code that it is used for.
static const struct period_range all_ops = {.least_rate = 45e6,
                                            .usual_rate = 2e9,
                                            .most_rate = 16e9,
                                            .least_period = 8192,
                                            .step = PERIOD_STEP,
                                            .ratio = 2};

// With a filter, the hardware interrupts only for the ops that pass, and only those are counted.
static const struct period_range slow_ops = {.least_rate = 45e6,
                                             .usual_rate = 100e6,
                                             .most_rate = 1e9,
                                             .least_period = 4096,
                                             .step = PERIOD_STEP,
                                             .ratio = 2};

#define RELEASE(major, minor, patch) ((uint64_t)(major) << 40 | (uint64_t)(minor) << 20 | (patch))

static bool explain_absence(struct host *host, GError **error)
{
    struct cpuid_leaf leaf;
    g_autofree char *vendor = plan_cpu_vendor(host);
    if (!vendor || !host_cpuid(host, CPUID_EXTENDED_FEATURES, &leaf))
        return FAIL(error, ERROR_ABSENT, "there is no IBS: the kernel has no ibs_op PMU");
    if (!g_str_equal(vendor, ibs_backend.vendor))
        return FAIL(error, ERROR_ABSENT, "there is no IBS: this is no AMD CPU");
    if (pmu_is_virtual(host))
        return FAIL(error, ERROR_ABSENT,
                    "there is no IBS: the hypervisor hides it from this virtual "
                    "machine" PMU_VIRTUAL_FIX);
    if (!(leaf.ecx & FEATURE_IBS))
        return FAIL(error, ERROR_ABSENT,
                    "there is no IBS: the firmware has switched it off\n"
                    "  enable IBS in the BIOS, often under AMD CBS > Zen Common Options");
    return FAIL(error, ERROR_ABSENT,
                "there is no IBS: the CPU has it, but the kernel has no ibs_op PMU\n"
                "  look for IBS in dmesg, and boot a kernel with CONFIG_PERF_EVENTS and "
                "CONFIG_CPU_SUP_AMD");
}

// `period` stays 0 unless the user has given one.
static bool choose_period(const struct plan_request *request, struct plan *plan, uint64_t *period,
                          GError **error)
{
    if (!plan_check_one_period(request, error))
        return false;
    if (!request->period)
        return true;
    if (request->period < PERIOD_MIN)
        return FAIL(error, ERROR_USAGE, "IBS needs a --period of %d ops or more", PERIOD_MIN);
    *period = request->period / PERIOD_STEP * PERIOD_STEP;
    if (*period != request->period)
        plan_note(plan, "IBS counts in steps of 16, so the period is %" PRIu64 ".", *period);
    return true;
}

static void set_frequency(struct host *host, const struct plan_request *request,
                          struct plan_event *event)
{
    struct period_range range = request->l3_miss_only || request->ldlat ? slow_ops : all_ops;
    if (plan_follows_tasks(request, event) && event->cpus->len > MANY_CPUS)
        range.ratio *= range.ratio;
    const uint64_t usual = (uint64_t)(FREQUENCY_MAX / sqrt(range.ratio)) / 100 * 100;
    plan_set_frequency(host, request, event, plan_frequency(host, request, usual, 1), &range);
}

static uint64_t kernel_release(struct host *host)
{
    struct utsname names;
    host_uname(host, &names);
    g_auto(GStrv) parts = g_strsplit(names.release, ".", 3);
    uint64_t numbers[3] = {0};
    for (size_t i = 0; parts[i]; i++)
        numbers[i] = g_ascii_strtoull(parts[i], NULL, 10);
    return RELEASE(numbers[0], numbers[1], numbers[2]);
}

// Since commit 50a53b60e141 (Linux 6.14), each raw sample runs a permission check in the NMI
// handler. That can crash the machine (fixed by b0a09142622a), and erases the bit that the TLB
// fields depend on (fixed by 723a290326e0). No probe is safe, so the release has to tell. swfilt
// came with the same release, and gives away an older kernel that was given this driver.
static bool has_raw_faults(struct host *host, const struct plan_request *request)
{
    const bool has_swfilt = pmu_has(host, IBS_PMU, "format/swfilt");
    if (!request->may_probe) // Another machine's release is not known.
        return has_swfilt;
    const uint64_t release = kernel_release(host);
    const bool fixed = release >= RELEASE(7, 0, 10) ||
                       (release >= RELEASE(6, 18, 33) && release < RELEASE(6, 19, 0));
    return !fixed && (has_swfilt || release >= RELEASE(6, 14, 0));
}

static bool choose_raw(struct host *host, const struct plan_request *request, struct plan *plan)
{
    if (request->raw == RAW_NEVER || !has_raw_faults(host, request))
        return request->raw != RAW_NEVER;
    if (request->raw == RAW_IF_SAFE) {
        plan_note(plan, "TLB refill latency and outstanding requests are not recorded, because raw "
                        "IBS data may crash this kernel (a fault of Linux 6.14, fixed in 6.18.33, "
                        "7.0.10 and 7.1); --raw overrides this.");
        return false;
    }
    plan_note(plan, "Raw IBS data may crash this kernel, and is recorded because of --raw.");
    if (request->may_probe && plan_paranoid_level(host) >= 2)
        plan_note(plan, "This kernel will erase the TLB fields of unprivileged processes, even "
                        "under sudo; to keep them: sudo sysctl kernel.perf_event_paranoid=1");
    return true;
}

// A kernel that does not know config1 ignores it, so only sysfs can tell.
static bool set_filters(struct host *host, const struct plan_request *request,
                        struct perf_event_attr *attr, GError **error)
{
    if (request->l3_miss_only && !pmu_set_term(host, IBS_PMU, "l3missonly", 1, attr))
        return FAIL(error, ERROR_UNSUPPORTED,
                    "--l3-miss-only needs Zen 4 or later, and Linux 5.19 or later\n"
                    "  record without it, and narrow the report with --level");
    if (!request->ldlat)
        return true;
    if (!pmu_has(host, IBS_PMU, "format/ldlat"))
        return FAIL(error, ERROR_UNSUPPORTED,
                    "--ldlat with IBS needs Zen 5 or later, and Linux 6.15 or later: this kernel "
                    "would ignore it\n  record without it, and narrow the report with --level");
    if (request->ldlat % LDLAT_STEP || request->ldlat > LDLAT_MAX ||
        !pmu_set_term(host, IBS_PMU, "ldlat", request->ldlat, attr))
        return FAIL(error, ERROR_USAGE, "--ldlat with IBS must be a multiple of %d, up to %d",
                    LDLAT_STEP, LDLAT_MAX);
    return true;
}

// The hardware tells no modes apart, so the kernel refuses exclude_* unless it filters in software.
static void set_modes(struct host *host, struct plan *plan, struct perf_event_attr *attr)
{
    if (!attr->exclude_user && !attr->exclude_kernel)
        return;
    const char *wanted = attr->exclude_kernel ? "user" : "kernel";
    if (pmu_set_term(host, IBS_PMU, "swfilt", 1, attr)) {
        plan_note(plan, "The kernel keeps IBS to %s code, with swfilt.", wanted);
        return;
    }
    attr->exclude_user = attr->exclude_kernel = 0;
    plan_note(plan, "This kernel's IBS has no swfilt, so memlens keeps the %s samples.", wanted);
}

static bool try_event(struct host *host, const struct plan_request *request, struct plan *plan,
                      struct plan_event *event, GError **error)
{
    int failure = plan_try(host, request, event);
    if (failure == EINVAL && (request->scope == SCOPE_COMMAND || request->scope == SCOPE_PIDS)) {
        event->per_cpu_only = true;
        plan_note(plan, "This kernel's IBS cannot follow a process, so memlens samples each CPU "
                        "and keeps the workload's samples.");
        failure = plan_try(host, request, event);
    }
    if (!failure) {
        plan_try_field(host, request, event, PERF_SAMPLE_DATA_PAGE_SIZE);
        if (!(event->attr.sample_type & PERF_SAMPLE_RAW))
            plan_try_field(host, request, event, PERF_SAMPLE_PHYS_ADDR);
        return true;
    }
    // The kernel checks the privilege first, so whether it could follow a process is not known.
    struct plan_event as_needed = *event;
    const bool filters = pmu_has(host, IBS_PMU, "format/swfilt");
    as_needed.per_cpu_only |= failure == EACCES && !filters;
    g_autoptr(GError) cause = NULL;
    plan_refused(host, request, &as_needed, failure, &cause);
    if (failure == EACCES && !filters && plan_follows_tasks(request, event))
        g_prefix_error(&cause, "IBS needs privilege before Linux 6.14, and so ");
    g_propagate_error(error, g_steal_pointer(&cause));
    return false;
}

bool ibs_plan(struct host *host, const struct plan_request *request, struct plan *plan,
              GError **error)
{
    uint64_t period = 0;
    if (!pmu_has(host, IBS_PMU, "type"))
        return explain_absence(host, error);
    if (!choose_period(request, plan, &period, error))
        return false;
    struct plan_event *event = plan_add_event(plan, host, request, IBS_PMU, period ?: 1);
    if (!period)
        set_frequency(host, request, event);
    // With the raw registers we read only those, and the rest is for perf. Without them, the
    // weight's second field still gives a missing load's time from tagging to retirement.
    event->attr.sample_type |=
        PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC |
        (choose_raw(host, request, plan) ? PERF_SAMPLE_RAW | PERF_SAMPLE_WEIGHT
                                         : PERF_SAMPLE_WEIGHT_STRUCT);
    g_autoptr(GString) terms = g_string_new(NULL);
    if (pmu_set_term(host, IBS_PMU, "cnt_ctl", 1, &event->attr))
        g_string_append(terms, ",cnt_ctl=1");
    if (!set_filters(host, request, &event->attr, error))
        return false;
    set_modes(host, plan, &event->attr);
    if (request->l3_miss_only)
        g_string_append(terms, ",l3missonly=1");
    if (request->ldlat)
        g_string_append_printf(terms, ",ldlat=%u", request->ldlat);
    if (event->attr.config2)
        g_string_append(terms, ",swfilt=1");
    plan_name_event(event, terms->str + (terms->len > 0));
    return try_event(host, request, plan, event, error);
}
