// Times loads while a timer recording runs. It chooses a recent timer sample at random, opens a
// window on the load that the sample waited for, and pauses so that windows take a set share of the
// time. That happens on threads of its own.
#pragma once

#include "perfdata/writer.h"
#include "record/setup.h"

struct load_timer;

// `setup` has a probe. Adds the event of timed loads to the recording. Both outlive it.
struct load_timer *load_timer_create(const struct setup *setup, struct recording *recording);
void load_timer_destroy(struct load_timer *timer);
DEFINE_CLEANUP(load_timer)

// Shows it a timer sample. False for one that fell in a window, and so measures the probe.
bool load_timer_take_sample(struct load_timer *timer, const uint8_t *record);

// Writes the loads that have been timed since the last call, and returns their number. Call it at
// the start of each round.
unsigned load_timer_drain(struct load_timer *timer, struct writer *writer);

// Waits until the probe is out of the target, and keeps it out until load_timer_resume().
void load_timer_pause(struct load_timer *timer);
void load_timer_resume(struct load_timer *timer);

// Removes the probe for good, and says what could not be measured.
void load_timer_stop(struct load_timer *timer, GPtrArray *notes);
