#include "record/events/clock_events.h"

#include "arch/common/pmu.h"

#define MSR_PMU "msr"

static bool add_for(struct host *host, const struct plan_request *request, struct plan *plan,
                    const struct plan_event *sampler)
{
    static const char *const names[CLOCK_EVENTS] = {"tsc", "aperf", "mperf"};
    struct plan_request all_modes = *request; // This PMU cannot leave out either.
    all_modes.user = all_modes.kernel = true;
    for (size_t i = 0; i < CLOCK_EVENTS; i++) {
        struct plan_event *event = plan_add_event(plan, host, &all_modes, MSR_PMU, 0);
        g_array_unref(event->cpus);
        event->cpus = g_array_copy(sampler->cpus);
        event->average = AVERAGE_CLOCK_GHZ;
        event->divisor = i + 1 == CLOCK_EVENTS;
        event->clock_of = sampler->attr.type;
        if (!pmu_set_alias(host, MSR_PMU, names[i], &event->attr) || plan_try(host, request, event))
            return false;
        plan_name_event(event, names[i]);
    }
    return true;
}

unsigned clock_events_add(struct host *host, const struct plan_request *request, struct plan *plan)
{
    const guint before = plan->events->len;
    uint32_t last_type = PERF_TYPE_SOFTWARE;
    for (guint i = 0; i < before; i++) {
        const struct plan_event *event = plan->events->pdata[i];
        if (!event->attr.sample_period || event->attr.type == last_type)
            continue;
        last_type = event->attr.type;
        if (!add_for(host, request, plan, event)) {
            g_ptr_array_set_size(plan->events, (gint)before);
            break;
        }
    }
    return plan->events->len - before;
}
