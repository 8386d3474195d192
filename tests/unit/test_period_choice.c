// The choice of periods, on seeded random programs whose event rate jumps about.
#include "record/periods/period_choice.h"
#include "tests/unit/unit.h"

#include <math.h>

#define FREQUENCY 11000
#define ROUND_NS 10e6
#define SAMPLES_TO_WAKE 100

static const struct period_range ops = {.least_rate = 45e6,
                                        .usual_rate = 2e9,
                                        .most_rate = 16e9,
                                        .least_period = 4096,
                                        .step = 16,
                                        .ratio = 2};

static struct plan_event *add_event(struct plan *plan)
{
    const struct plan_request request = {.user = true};
    g_setenv("MEMLENS_SIMULATE", "cpu=zen4", true);
    g_autoptr(host_t) host = host_create(NULL);
    struct plan_event *event = plan_add_event(plan, host, &request, "ibs_op", 1);
    plan_set_frequency(host, &request, event, FREQUENCY, &ops);
    return event;
}

// Runs for `length` ns at `rate` events for each ns. Returns the number of interrupts.
static double run(struct period_choice *choice, double rate, double length)
{
    double interrupts = 0;
    while (length >= 1) {
        const double period = period_choice_period(choice);
        const double time = fmin(fmin(length, ROUND_NS), SAMPLES_TO_WAKE * period / rate);
        interrupts += rate * time / period;
        length -= time;
        period_choice_update(choice,
                             (struct period_usage){(uint64_t)(rate * time), (uint64_t)time});
    }
    return interrupts;
}

static double random_rate(GRand *random)
{
    return exp(g_rand_double_range(random, log(ops.least_rate), log(ops.most_rate))) / 1e9;
}

TEST(a_steady_rate_settles_near_the_frequency)
{
    g_autoptr(plan_t) plan = plan_create();
    const struct plan_event *event = add_event(plan);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct period_choice choice = period_choice_start(event);
    for (unsigned i = 0; i < 200; i++) {
        const double rate = random_rate(random);
        run(&choice, rate, 1e9);
        const double interrupts = run(&choice, rate, 1e9);
        CU_ASSERT(interrupts > 7000 && interrupts < 15600);
    }
}

TEST(no_program_gets_more_interrupts_than_the_limit)
{
    g_autoptr(plan_t) plan = plan_create();
    const struct plan_event *event = add_event(plan);
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (unsigned program = 0; program < 300; program++) {
        struct period_choice choice = period_choice_start(event);
        const double rates[] = {random_rate(random), random_rate(random), random_rate(random)};
        const double longest = exp(g_rand_double_range(random, log(1e6), log(1e9)));
        double time = 0, interrupts = 0;
        for (unsigned phase = 0; time < 2e9; phase++) {
            const double length = g_rand_double_range(random, 0.01, 1) * longest;
            interrupts += run(&choice, rates[phase % G_N_ELEMENTS(rates)], length);
            time += length;
        }
        CU_ASSERT(interrupts / time * 1e9 < 16000);
    }
}

TEST(a_throttled_period_is_avoided_for_a_while)
{
    g_autoptr(plan_t) plan = plan_create();
    struct period_choice choice = period_choice_start(add_event(plan));
    const double slow = ops.least_rate / 1e9;
    run(&choice, slow, 1e9);
    CHECK_NUMBER(choice.index, 0);
    period_choice_update(&choice, (struct period_usage){400000, 10000000, .throttled = 2000000});
    run(&choice, slow, 0.35e9);
    CHECK_NUMBER(choice.index, 1);
    run(&choice, slow, 0.1e9);
    CHECK_NUMBER(choice.index, 0);
}
