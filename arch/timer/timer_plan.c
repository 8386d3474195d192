#include "arch/timer/timer.h"

#include "memlens/error.h"
#include "memlens/plan.h"
#include "x86/operand.h"

enum {
    PERIOD_MIN = 10000, // The kernel raises a shorter one silently.
    FREQUENCY = 4000,
    // In a virtual machine a tick costs up to 20 us. Fewer leave room for the cost of timing loads.
    FREQUENCY_WITH_TIMED_LOADS = 1000,
    RETURN_ADDRESS_SIZE = 8,
};

bool timer_plan(struct host *host, const struct plan_request *request, struct plan *plan,
                GError **error)
{
    if (request->ldlat || request->l3_miss_only)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "the timer measures no latency, so it has no --ldlat or --l3-miss-only");
    if (request->period && request->period < PERIOD_MIN)
        return FAIL(error, ERROR_USAGE, "the timer needs a --period of %d ns or more", PERIOD_MIN);
    if (!plan_check_one_period(request, error))
        return false;
    const uint64_t rate = plan_frequency(
        host, request, request->times_loads ? FREQUENCY_WITH_TIMED_LOADS : FREQUENCY, 1);
    struct plan_event *event =
        plan_add_event(plan, host, request, "software", request->period ?: 1000000000 / rate);
    event->attr.config = PERF_COUNT_SW_CPU_CLOCK;
    event->attr.exclude_idle = 1; // An idle CPU waits for no memory.
    plan_name_event(event, "cpu-clock");
    if (plan_is_x86_64(host)) {
        event->attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        event->attr.sample_regs_user = TIMER_REGISTERS;
        event->attr.sample_stack_user = RETURN_ADDRESS_SIZE;
        if (request->kernel) {
            event->attr.sample_type |= PERF_SAMPLE_REGS_INTR;
            event->attr.sample_regs_intr = 1U << REGISTER_FLAGS;
        }
    }
    const int failure = plan_try(host, request, event);
    return !failure || plan_refused(host, request, event, failure, error);
}
