// A plan's events, open on each of their CPUs and tasks, with one ring for each CPU.
#pragma once

#include "perfdata/recording.h"
#include "record/events/setup.h"
#include "record/periods/period_control.h"
#include "record/system/ring.h"

// With its control page, this is what kernel.perf_event_mlock_kb allows for each CPU by default.
#define RING_SIZE (512 << 10)

struct events;

// `tasks`, of struct task, are those that events follow, if any do.
// Adds the events that write records to `recording`, and may add a note to the plan.
struct events *events_open(struct host *host, const struct setup *setup, const GArray *tasks,
                           struct recording *recording, GError **error);
void events_destroy(struct events *events);
DEFINE_CLEANUP(events)

// With `tracker`, enables only the tracker, and without it all other events. Those that the
// command's exec will enable are left alone.
void events_start(struct events *events, bool tracker);
void events_stop(struct events *events);

// Waits until a ring has filled up to its watermark, or `other` can be read, or the time is up.
void events_wait(struct events *events, int other, int timeout_ms);

// Of struct ring.
const GArray *events_rings(const struct events *events);

// What switches the periods of the events that have a frequency.
struct period_control *events_periods(const struct events *events);

// What an event has counted, on all its CPUs and tasks.
uint64_t events_read_count(const struct events *events, const struct plan_event *event);

// The ns that their tasks have run. 0 where events belong to CPUs, and not to tasks.
uint64_t events_read_task_time(const struct events *events);

// After the stop: adds the counted averages, and a note on any event that was kept from running.
// Returns how many records the kernel says that it lost.
uint64_t events_read_totals(struct events *events, GArray *averages, GPtrArray *notes);
