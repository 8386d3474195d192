#include "arch/intel/pebs.h"

#include "arch/common/pmu.h"
#include "arch/intel/cores.h"
#include "memlens/error.h"

#include <errno.h>

#define MEMORY_FIELDS (PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT_STRUCT)

enum {
    // 1 names the next instruction, and 3 needs a counter that loads cannot use from Golden Cove
    // on.
    PRECISE_IP = 2,
    LDLAT_MIN = 3,
    LDLAT_DEFAULT = 30,
    FREQUENCY = 4000, // Of loads, and of stores. `perf mem` takes as many.
};

// The hardware follows only some loads, and counts the slow ones among those: under a million a
// second in real recordings, and many more with a low threshold. The kernel lengthens periods
// under 32 on some cores.
static const struct period_range slow_loads = {.least_rate = 150e3,
                                               .usual_rate = 1e6,
                                               .most_rate = 200e6,
                                               .least_period = 37,
                                               .step = 1,
                                               .ratio = 4};

// Any code may suddenly make a billion stores a second, so shorter periods would be throttled.
static const struct period_range all_stores = {.least_rate = 32e6,
                                               .usual_rate = 500e6,
                                               .most_rate = 10e9,
                                               .least_period = 37,
                                               .step = 1,
                                               .ratio = 4};

static const char *const core_pmus[] = {"cpu", "cpu_core", "cpu_atom", "cpu_lowpower"};

struct planner {
    struct host *host;
    const struct plan_request *request;
    struct plan *plan;
    uint32_t ldlat;
    uint64_t frequency;
};

static bool explain_absence(struct host *host, bool has_pmu, GError **error)
{
    g_autofree char *vendor = plan_cpu_vendor(host);
    if (vendor && !g_str_equal(vendor, pebs_backend.vendor))
        return FAIL(error, ERROR_ABSENT, "there is no PEBS: this is no Intel CPU");
    if (pmu_is_virtual(host))
        return FAIL(error, ERROR_ABSENT,
                    "there is no PEBS load latency: the hypervisor hides it from this virtual "
                    "machine" PMU_VIRTUAL_FIX);
    if (!has_pmu)
        return FAIL(error, ERROR_ABSENT,
                    "there is no PEBS: the kernel has no core PMU\n"
                    "  look for 'Performance Events' in dmesg");
    return FAIL(error, ERROR_ABSENT,
                "there is no PEBS load latency: this core has none, or the kernel is older than "
                "the CPU\n  look for 'PEBS' in dmesg; a newer kernel or microcode may have it");
}

static bool is_precise(struct host *host, const char *pmu)
{
    g_autofree char *most = plan_read_pmu(host, pmu, "caps/max_precise");
    return !most || g_ascii_strtoull(most, NULL, 10) >= PRECISE_IP;
}

// Finds an event's config. sysfs wins over libpfm4.
static bool encode(struct host *host, const char *pmu, const char *alias, const char *pfm_name,
                   struct perf_event_attr *attr)
{
    return pmu_set_alias(host, pmu, alias, attr) || core_encode(pfm_name, attr);
}

// With a `period` of 0, it samples at a frequency, with periods from `range`.
static bool add_sampler(const struct planner *planner, const char *pmu, const char *terms,
                        const struct perf_event_attr *encoding, uint64_t period,
                        struct period_range range, const struct plan_event *leader, GError **error)
{
    struct plan_event *event =
        plan_add_event(planner->plan, planner->host, planner->request, pmu, period ?: 1);
    // On a P-core, an overflow only arms PEBS, and the next event makes the sample.
    range.extra_events = encoding->config != E_CORE_LOADS && encoding->config != E_CORE_STORES;
    if (!period)
        plan_set_frequency(planner->host, planner->request, event, planner->frequency, &range);
    event->leader = leader;
    event->attr.config = encoding->config;
    event->attr.config1 = encoding->config1;
    event->attr.precise_ip = PRECISE_IP;
    // Our own counting events must not take turns with it. But of two pinned events that need one
    // counter, the kernel stops the second for good.
    event->attr.pinned = !leader && !core_of_pmu(planner->host, pmu)->one_counter;
    event->attr.sample_type |= MEMORY_FIELDS;
    plan_name_event(event, terms);
    int failure = plan_try(planner->host, planner->request, event);
    if (failure == EINVAL) { // Before Linux 5.12.
        event->attr.sample_type ^= PERF_SAMPLE_WEIGHT_STRUCT | PERF_SAMPLE_WEIGHT;
        failure = plan_try(planner->host, planner->request, event);
    }
    if ((failure == ENXIO || failure == EOPNOTSUPP) && pmu_is_virtual(planner->host))
        return explain_absence(planner->host, true, error);
    if (failure)
        return plan_refused(planner->host, planner->request, event, failure, error);
    plan_try_field(planner->host, planner->request, event, PERF_SAMPLE_DATA_PAGE_SIZE);
    plan_try_field(planner->host, planner->request, event, PERF_SAMPLE_PHYS_ADDR);
    return true;
}

// On Golden Cove the data source is right only while this event runs in the same group.
static const struct plan_event *add_leader(const struct planner *planner, const char *pmu)
{
    if (!pmu_has(planner->host, pmu, "events/mem-loads-aux"))
        return NULL;
    struct plan_event *event =
        plan_add_event(planner->plan, planner->host, planner->request, pmu, 0);
    pmu_set_alias(planner->host, pmu, "mem-loads-aux", &event->attr);
    event->attr.pinned = 1;
    // It takes no samples, but perf script prints only the fields that every event has.
    event->attr.sample_type |= MEMORY_FIELDS;
    plan_name_event(event, "mem-loads-aux");
    plan_note(planner->plan, "On %s, mem-loads-aux leads the loads, as this core requires.", pmu);
    return event;
}

// The two are one group, so that they count during the same times when events take turns. That
// fails before Skylake, where the pending events need one and the same counter.
static void add_average(const struct planner *planner, const char *pmu, enum average average,
                        uint32_t dividend, uint32_t divisor)
{
    struct plan *plan = planner->plan;
    const guint before = plan->events->len;
    bool opens = dividend != 0;
    for (unsigned i = 0; i < 2 && opens; i++) {
        struct plan_event *event = plan_add_event(plan, planner->host, planner->request, pmu, 0);
        event->attr.config = i ? divisor : dividend;
        event->average = average;
        event->divisor = i;
        g_autofree char *terms = g_strdup_printf("config=0x%llx", event->attr.config);
        plan_name_event(event, terms);
        event->leader = i ? plan->events->pdata[before] : NULL;
        if (event->leader && plan_try(planner->host, planner->request, event))
            event->leader = NULL;
        opens = plan_try(planner->host, planner->request, event) == 0;
    }
    if (!opens)
        g_ptr_array_set_size(plan->events, (gint)before);
}

// The kernel gives out counters down its list of events, stops at the first that gets none, and
// then moves the head of the list to its end. Loads and stores want one counter, and the two
// pending events another, so only if the kinds alternate does each run for half of the time.
static void alternate_counters(struct plan *plan)
{
    void **last = plan->events->pdata + plan->events->len - 1;
    if (((const struct plan_event *)*last)->divisor) {
        void *stores = last[-2];
        last[-2] = last[-1];
        last[-1] = stores;
    }
}

static bool add_events(const struct planner *planner, const char *pmu, const struct core *core,
                       struct perf_event_attr *loads, GError **error)
{
    if (planner->ldlat < LDLAT_MIN ||
        !pmu_set_term(planner->host, pmu, "ldlat", planner->ldlat, loads))
        return FAIL(error, ERROR_USAGE, "--ldlat with PEBS must be from %d to 65535", LDLAT_MIN);
    g_autofree char *terms = g_strdup_printf("mem-loads,ldlat=%u", planner->ldlat);
    const struct plan_request *request = planner->request;
    const struct plan_event *leader = add_leader(planner, pmu);
    if (!add_sampler(planner, pmu, terms, loads, request->load_period ?: request->period,
                     slow_loads, leader, error))
        return false;
    struct perf_event_attr stores = {0};
    if (!encode(planner->host, pmu, "mem-stores", core->stores, &stores))
        plan_note(planner->plan, "%s cannot sample stores.", pmu);
    else if (!add_sampler(planner, pmu, "mem-stores", &stores,
                          request->store_period ?: request->period, all_stores, NULL, error))
        return false;
    add_average(planner, pmu, AVERAGE_WALK_CYCLES, core->walk_cycles, core->walks);
    add_average(planner, pmu, AVERAGE_MISSES_IN_FLIGHT, core->pending_misses, core->pending_cycles);
    if (core->one_counter) {
        plan_note(planner->plan, "On this core, loads and stores take turns on one counter.");
        alternate_counters(planner->plan);
    }
    add_average(planner, pmu, AVERAGE_L1_MISS_RATE, core->l1_misses, core->retired_loads);
    return true;
}

bool pebs_plan(struct host *host, const struct plan_request *request, struct plan *plan,
               GError **error)
{
    const struct planner planner = {
        .host = host,
        .request = request,
        .plan = plan,
        .ldlat = request->ldlat ?: LDLAT_DEFAULT,
        .frequency = plan_frequency(host, request, FREQUENCY, 2),
    };
    unsigned present = 0, sampled = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(core_pmus); i++) {
        const char *pmu = core_pmus[i];
        g_autoptr(GArray) cpus = plan_cpus(host, request, pmu, true);
        if (!pmu_has(host, pmu, "type") || !cpus->len)
            continue;
        present++;
        const struct core *core = core_of_pmu(host, pmu);
        struct perf_event_attr loads = {0};
        if (!is_precise(host, pmu) || !pmu_has(host, pmu, "format/ldlat") ||
            !encode(host, pmu, "mem-loads", core->loads, &loads)) {
            plan_note(plan, "%s has no load latency, so its CPUs are not sampled.", pmu);
            continue;
        }
        if (request->l3_miss_only)
            return FAIL(error, ERROR_UNSUPPORTED,
                        "PEBS has no --l3-miss-only\n  raise --ldlat, to 100 or so, instead");
        if (!add_events(&planner, pmu, core, &loads, error))
            return false;
        sampled++;
    }
    if (sampled > 1)
        plan_note(plan,
                  "This CPU is a hybrid: each PMU samples its own CPUs, and is reported apart.");
    if (sampled && !request->ldlat)
        plan_note(plan, "PEBS keeps loads slower than %d cycles; --ldlat changes that.",
                  LDLAT_DEFAULT);
    return sampled || explain_absence(host, present, error);
}
