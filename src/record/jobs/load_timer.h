// The recorder's part of timing loads. It joins each burst to the timer's sample at which it began,
// decodes the code that the burst lacked, and turns some of its loads into samples.
#pragma once

#include "arch/timer/timed_loads.h"
#include "memlens/plan.h"
#include "perfdata/writer.h"

struct bursts;
struct load_timer;

// NULL if `bursts` is. Adds the events of timed loads to the recording, whose first event is the
// timer's. Both outlive it. `whole_cpus` is whether the timer also ticks in processes that are not
// being recorded.
struct load_timer *load_timer_create(struct bursts *bursts, struct timing_scale scale,
                                     const struct plan_request *request, bool whole_cpus,
                                     struct recording *recording);
void load_timer_destroy(struct load_timer *timer);
DEFINE_CLEANUP(load_timer)

// Call it in each round, after the rings' heads are noted and before any sample is taken.
void load_timer_begin_round(struct load_timer *timer);

// Whether a burst has lately ended at code that was not decoded. The next round should then come
// soon, since more such code may be right behind it.
bool load_timer_lacks_code(const struct load_timer *timer);

void load_timer_see_mapping(struct load_timer *timer, const struct sideband *map);

// Shows it a timer sample as it is written. Returns the records of the loads that were timed at
// that tick, if any. They are valid until the next call.
const GByteArray *load_timer_take_sample(struct load_timer *timer, const uint8_t *record);

// How many loads those records have held, without those that only measure page walks.
uint64_t load_timer_count(const struct load_timer *timer);

// Attaches the code that a report needs and cannot find in a file. Adds a note if most bursts
// ended too soon to time anything.
void load_timer_finish(struct load_timer *timer, struct writer *writer, GPtrArray *notes);
