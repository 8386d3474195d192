// Turns readings of the time-stamp counter into CLOCK_MONOTONIC, by interpolating between moments
// at which both were read. A later reading never gives an earlier time.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TICK_ANCHORS 256

struct tick_anchor {
    uint64_t ticks, time;
    double rate; // In ns a tick, since the anchor before.
};

// Begin with all zeros.
struct tick_clock {
    uint64_t count;
    struct tick_anchor anchors[TICK_ANCHORS];
};

// Whether the kernel keeps time by that counter, and so knows that all CPUs agree on it.
bool tick_clock_is_usable(void);

// Call it before the first reading is taken, and between taking any reading and converting it.
void tick_clock_update(struct tick_clock *clock);

static inline uint64_t tick_clock_convert(const struct tick_clock *clock, uint64_t ticks)
{
    uint64_t index = clock->count - 1;
    while (index > 0 && clock->count - index < TICK_ANCHORS &&
           clock->anchors[(index - 1) % TICK_ANCHORS].ticks >= ticks)
        index--;
    const struct tick_anchor *after = &clock->anchors[index % TICK_ANCHORS];
    const double before = (double)(int64_t)(after->ticks - ticks) * after->rate;
    return before > 0 && before < 1e18 ? after->time - (uint64_t)(int64_t)before : after->time;
}
