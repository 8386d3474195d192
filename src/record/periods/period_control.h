// Keeps hardware events near their frequency, by switching between fixed periods.
//
// A period cannot simply be changed: PERF_EVENT_IOC_PERIOD does not reach the copies of an event
// that running threads have inherited. Enabling and disabling do reach them. So an event is opened
// once for each of its periods, and only one of those is enabled at a time. Each keeps its count
// while it is disabled, so every sample stands for a whole period of events.
#pragma once

#include "memlens/plan.h"
#include "perfdata/writer.h"

// One of those events, as it was opened.
struct period_event {
    int fd;
    uint64_t id;
};

struct period_control;

struct period_control *period_control_create(struct host *host);
void period_control_destroy(struct period_control *control);

// Takes over an event on one CPU and target. `opened` has an entry for each of its periods.
// `leader_id` is that of its group's leader, or 0. `whole_cpu` is the CPU if the event stays on
// while that is idle, and otherwise -1. The descriptors stay the caller's.
void period_control_add(struct period_control *control, const struct plan_event *event,
                        const struct period_event *opened, uint64_t leader_id, int whole_cpu);

// Whether any event has been added.
bool period_control_is_in_use(const struct period_control *control);

// The most ns that the next round should wait, or UINT64_MAX.
uint64_t period_control_interval(const struct period_control *control);

// For each record of the rings, whether it is kept or not.
void period_control_see(struct period_control *control, const uint8_t *record);

// Reads the events' counts, and switches periods where that is due. Call it after each round, and
// only while the events are meant to sample. Where a switch ends throttling, it writes that.
void period_control_adjust(struct period_control *control, struct writer *writer);
