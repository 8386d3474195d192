// Decides which of an event's fixed periods to sample with next, from what the event has counted.
//
// It aims at the period that suits the mean rate of the last tenth of a second. The kernel's own
// frequency mode instead follows the rate from one sample to the next. Code with a high rate then
// drives the period up within a few samples, and code with a low rate, which gets few samples,
// never brings it down again. With IBS, that is the code that waits for memory.
//
// Three rules make the period longer than the mean rate asks for:
// - During a burst of events, it keeps the interrupts under the limit at which the kernel
// throttles.
// - While there have been more interrupts than the frequency allows, it samples half as often.
// - A period that was throttled all the same is avoided until the lost time is negligible.
#pragma once

#include "memlens/plan.h"

// What an event has done since the last choice.
struct period_usage {
    uint64_t events;
    uint64_t time;      // In ns, while the sampled tasks ran.
    uint64_t throttled; // The part of `time` in which the kernel had stopped the event.
    double latest_rate; // Events for each ns during the last few samples, or 0 if it is not known.
};

struct period_choice {
    const GArray *periods; // Of uint64_t, ascending.
    unsigned index;        // Of the one in use.
    double interrupts_max; // For each ns, on average.
    double burst_max;      // The same during a burst.
    double events, time;   // Sums in which the past fades.
    double age;            // The sum of all times.
    double credit;         // How many more interrupts there could have been. It may be negative.
    unsigned least_index;  // Shorter periods were throttled.
    double held;           // For how many more ns `least_index` applies.
};

// `event` has a frequency, and must outlive the result.
struct period_choice period_choice_start(const struct plan_event *event);

// `throttle_rate` is as in struct plan_event.
void period_choice_set_limit(struct period_choice *choice, double throttle_rate);

// The one in use.
double period_choice_period(const struct period_choice *choice);

// Whether `usage` has more interrupts than the frequency allows.
bool period_choice_is_exceeded(const struct period_choice *choice, struct period_usage usage);

// Whether this many events for each ns come close to being throttled.
bool period_choice_is_burst(const struct period_choice *choice, double rate);

// Sets `index`. `usage.time` is not 0.
void period_choice_update(struct period_choice *choice, struct period_usage usage);
