#include "record/periods/period_choice.h"

#include "base/quantity.h"

#include <math.h>

#define MEAN_NS 100e6 // A count fades to 1/e in this time.
// Early on it fades in this part of the time so far, so that a short program's start-up does not
// set the period for all of it.
#define YOUNG_MEAN_SHARE 0.1
#define CREDIT_NS 250e6 // The unused interrupts of this much time are saved for a burst.
#define BURST_SHARE 0.8 // Of the rate of interrupts at which the kernel throttles.
// A throttled period is avoided for this many times the time that it lost.
#define HOLD_FACTOR 200
// A shorter period must have this much room, so that a rate near the limit causes no flapping.
#define STEP_DOWN_MARGIN 1.1

static double period_at(const struct period_choice *choice, unsigned index)
{
    return (double)g_array_index(choice->periods, uint64_t, index);
}

void period_choice_set_limit(struct period_choice *choice, double throttle_rate)
{
    choice->burst_max = BURST_SHARE * throttle_rate / NS_PER_SECOND;
}

struct period_choice period_choice_start(const struct plan_event *event)
{
    struct period_choice choice = {.periods = event->periods,
                                   .interrupts_max = event->frequency_max / NS_PER_SECOND};
    period_choice_set_limit(&choice, event->throttle_rate);
    while (g_array_index(event->periods, uint64_t, choice.index) != event->attr.sample_period)
        choice.index++;
    return choice;
}

double period_choice_period(const struct period_choice *choice)
{
    return period_at(choice, choice->index);
}

static double unused_interrupts(const struct period_choice *choice, struct period_usage usage)
{
    return choice->interrupts_max * (double)usage.time -
           (double)usage.events / period_choice_period(choice);
}

bool period_choice_is_exceeded(const struct period_choice *choice, struct period_usage usage)
{
    return unused_interrupts(choice, usage) < 0;
}

bool period_choice_is_burst(const struct period_choice *choice, double rate)
{
    return rate > choice->burst_max * period_choice_period(choice);
}

static void avoid_throttled_periods(struct period_choice *choice, struct period_usage usage)
{
    choice->held = fmax(choice->held - (double)usage.time, 0);
    if (usage.throttled) {
        choice->least_index = MIN(choice->index + 1, choice->periods->len - 1);
        choice->held += HOLD_FACTOR * (double)usage.throttled;
    } else if (choice->held <= 0) {
        choice->least_index = 0;
    }
}

void period_choice_update(struct period_choice *choice, struct period_usage usage)
{
    const double time = (double)usage.time, credit_max = choice->interrupts_max * CREDIT_NS;
    choice->credit =
        CLAMP(choice->credit + unused_interrupts(choice, usage), -credit_max, credit_max);
    avoid_throttled_periods(choice, usage);

    // A throttled event counts nothing. Its time is only an estimate, so believe at most 90%.
    const double rate = (double)usage.events / fmax(time - (double)usage.throttled, time / 10);
    choice->age += time;
    const double fading = exp(-time / fmin(MEAN_NS, choice->age * YOUNG_MEAN_SHARE));
    choice->events = choice->events * fading + rate * time;
    choice->time = choice->time * fading + time;
    const double mean = choice->events / choice->time;
    const double latest = fmax(rate, usage.latest_rate);
    const double needed =
        fmax((choice->credit < 0 ? 2 * fmax(mean, rate) : mean) / choice->interrupts_max,
             latest / choice->burst_max);

    unsigned index = choice->least_index;
    while (index + 1 < choice->periods->len &&
           period_at(choice, index) < needed * (index < choice->index ? STEP_DOWN_MARGIN : 1))
        index++;
    choice->index = index;
}
