// Drops the records that the user did not ask for, where the kernel could not be told to: those of
// other tasks when whole CPUs are sampled, and those of the other mode.
#pragma once

#include "perfdata/sample_start.h"
#include "perfdata/sideband.h"
#include "record/events/setup.h"

struct task_filter;

// `tasks`, of struct task, are the workload at the start.
struct task_filter *task_filter_create(const struct setup *setup, const GArray *tasks);
void task_filter_destroy(struct task_filter *task_filter);
DEFINE_CLEANUP(task_filter)

// Whether it filters by task, and so must see the records first.
bool task_filter_follows_tasks(const struct task_filter *task_filter);

// Pass it every record in every ring, then call task_filter_settle(), and only then filter. Passing
// a record twice is harmless.
void task_filter_show(struct task_filter *task_filter, const uint8_t *record);
void task_filter_settle(struct task_filter *task_filter);

bool task_filter_keeps(const struct task_filter *task_filter, const uint8_t *record);

// The time of a side-band record from the kernel.
uint64_t task_filter_time_of(const uint8_t *record);
