// Drops the records that the user did not ask for, where the kernel could not be told to: those of
// other tasks when whole CPUs are sampled, and those of the other mode.
#pragma once

#include "record/events/setup.h"
#include "record/system/ring.h"

struct task_filter;

// `tasks`, of struct task, are the workload at the start.
struct task_filter *task_filter_create(const struct setup *setup, const GArray *tasks);
void task_filter_destroy(struct task_filter *task_filter);
DEFINE_CLEANUP(task_filter)

// Learns which threads belong to the workload. Call it before filtering the round's records.
void task_filter_begin_round(struct task_filter *task_filter, const struct round *round);

bool task_filter_keeps(const struct task_filter *task_filter, const uint8_t *record);
