// Which events the kernel refuses, and with which errno. The checks are in the kernel's order.
#include "tests/support/pmu/simulator.h"

#include <errno.h>
#include <time.h>

#define LOADS 0x01cd
#define AUX 0x8203
#define PENDING 0x0148

static int ibs_verdict(const struct host *host, const struct sim_event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    const uint32_t caps = host->model->ibs_caps;
    const uint64_t count_bits = 0xffff | 0x7f << 20;
    if (attr->config & ~(count_bits | 1 << 19 | (caps & 1 << 11 ? 1 << 16 : 0)))
        return EINVAL;
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK && host->kernel > 601)
        return EOPNOTSUPP;
    if (attr->exclude_host || attr->exclude_guest || attr->exclude_idle)
        return EINVAL;
    const bool software_filter =
        attr->config2 & 1 &&
        g_hash_table_contains(host->files, HOST_PMU_DIRECTORY "/ibs_op/format/swfilt");
    if ((attr->exclude_user || attr->exclude_kernel || attr->exclude_hv) && !software_filter)
        return EINVAL;
    if (host->kernel > 601 && event->leader && event->leader->attr.type == attr->type)
        return EINVAL;
    if (attr->sample_period ? attr->config & count_bits : !(attr->config & count_bits))
        return EINVAL;
    if (host->kernel >= 615 && !attr->freq && attr->sample_period &&
        (attr->sample_period & ~15ULL) < 0x90)
        return EINVAL;
    const uint64_t ldlat = attr->config1 & 0xfff;
    if (host->kernel >= 615 && caps & 1 << 12 && ldlat && (ldlat < 128 || ldlat > 2048))
        return EINVAL;
    return host->kernel == 601 && event->pid >= 0 ? EINVAL : 0;
}

static int intel_verdict(const struct host *host, const struct sim_event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    const bool atom = attr->type == TYPE_ATOM;
    const uint64_t code = attr->config & 0xffff;
    const uint64_t leader = event->leader ? event->leader->attr.config & 0xffff : 0;
    if (event->cpu >= 0 && sim_is_atom(host, event->cpu) != atom)
        return ENOENT;
    if (attr->precise_ip && !attr->sample_period)
        return EINVAL;
    if (code == (atom ? 0x05d0 : LOADS) && attr->config1 > 0xffff)
        return EINVAL;
    if (!atom && code == LOADS && host->model->needs_aux &&
        attr->sample_type & PERF_SAMPLE_DATA_SRC && leader != AUX)
        return ENODATA;
    // The most precise sampling has counter 0 alone, which load latency cannot use.
    if (!atom && code == LOADS && host->model->golden_cove && attr->precise_ip == 3)
        return EINVAL;
    if (((code == PENDING && leader == PENDING) || (attr->precise_ip && leader == LOADS)) &&
        g_str_equal(host->model->name, "ivybridge"))
        return EINVAL;
    return 0;
}

static int msr_verdict(const struct host *host, const struct perf_event_attr *attr)
{
    const bool excludes = attr->exclude_user || attr->exclude_kernel || attr->exclude_hv ||
                          attr->exclude_idle || attr->exclude_host || attr->exclude_guest;
    return attr->sample_period || excludes || attr->config > 2 * sim_number(host, "aperf", 1)
               ? EINVAL
               : 0;
}

static int driver_verdict(const struct host *host, const struct sim_event *event)
{
    const uint32_t type = event->attr.type;
    if (type == PERF_TYPE_SOFTWARE)
        return event->attr.config <= PERF_COUNT_SW_DUMMY ? 0 : ENOENT;
    if (type == TYPE_MSR)
        return msr_verdict(host, &event->attr);
    if (type == TYPE_IBS_OP &&
        g_hash_table_contains(host->files, HOST_PMU_DIRECTORY "/ibs_op/type"))
        return ibs_verdict(host, event);
    if (host->model->pmu_name &&
        (type == PERF_TYPE_RAW || (type == TYPE_ATOM && host->model->hybrid)))
        return intel_verdict(host, event);
    return ENOENT;
}

static int attr_verdict(const struct perf_event_attr *attr)
{
    const uint64_t type = attr->sample_type;
    if (attr->size && attr->size < PERF_ATTR_SIZE_VER0)
        return E2BIG;
    if (type >= 1 << 25 || attr->read_format >= 1 << 5 ||
        (type & PERF_SAMPLE_WEIGHT && type & PERF_SAMPLE_WEIGHT_STRUCT))
        return EINVAL;
    // x86-64 gives no DS, ES, FS or GS.
    if (type & PERF_SAMPLE_REGS_USER &&
        (!attr->sample_regs_user || attr->sample_regs_user & ~0xff0fffULL))
        return EINVAL;
    return type & PERF_SAMPLE_STACK_USER && attr->sample_stack_user % 8 ? EINVAL : 0;
}

int sim_verdict(const struct host *host, const struct sim_event *event, unsigned long flags)
{
    const struct perf_event_attr *attr = &event->attr;
    const struct sim_event *leader = event->leader;
    const int paranoid = host->root ? -1 : host->paranoid;
    const bool per_cpu = event->pid == -1 || flags & PERF_FLAG_PID_CGROUP;
    if (sim_number(host, "seccomp", 0))
        return EPERM;
    if (attr_verdict(attr))
        return attr_verdict(attr);
    const bool sees_kernel =
        !attr->exclude_kernel || attr->sample_type & PERF_SAMPLE_PHYS_ADDR ||
        (attr->sample_type & PERF_SAMPLE_CALLCHAIN && !attr->exclude_callchain_kernel);
    if (paranoid > 2 || (paranoid > 1 && sees_kernel))
        return EACCES;
    if (attr->freq ? attr->sample_freq > host->max_rate : attr->sample_period >> 63)
        return EINVAL;
    if (host->open_count + 8 >= host->file_limit)
        return EMFILE;
    if ((leader && !per_cpu && leader->attr.inherit != attr->inherit) ||
        event->cpu >= (int)host->cpus || (event->cpu < 0 && per_cpu))
        return EINVAL;
    if (driver_verdict(host, event))
        return driver_verdict(host, event);
    if (attr->use_clockid && attr->clockid != CLOCK_MONOTONIC &&
        attr->clockid != CLOCK_MONOTONIC_RAW && attr->type != PERF_TYPE_SOFTWARE)
        return EINVAL;
    if (per_cpu && paranoid > 0)
        return EACCES;
    if (leader &&
        (leader->leader || leader->attr.use_clockid != attr->use_clockid ||
         leader->cpu != event->cpu || leader->pid != event->pid || attr->pinned || attr->exclusive))
        return EINVAL;
    return 0;
}

// On Ivy Bridge, load latency and precise stores both need counter 3.
bool sim_is_stopped(const struct host *host, const struct sim_event *event)
{
    const struct sim_event *leader = event->leader ?: event;
    bool taken = sim_number(host, "evicted", 0);
    for (guint i = 0;
         i < host->by_cpu[event->cpu]->len && g_str_equal(host->model->name, "ivybridge"); i++) {
        const struct sim_event *other = host->by_cpu[event->cpu]->pdata[i];
        taken |= other != event && other->pid == event->pid && other->attr.pinned &&
                 other->attr.precise_ip && event->attr.precise_ip &&
                 (other->id < event->id || !event->attr.pinned);
    }
    return taken && (leader->attr.pinned || event->attr.precise_ip);
}
