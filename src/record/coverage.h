// Compares the time that a timer sampled with the CPU time that its tasks used, to notice threads
// that were too short to be sampled.
#pragma once

#include "perfdata/writer.h"
#include "record/events.h"

struct coverage;

// `tasks`, of struct task, are those that events follow. NULL unless the event is such a timer.
struct coverage *coverage_create(const struct setup *setup, const GArray *tasks);
void coverage_destroy(struct coverage *coverage);
DEFINE_CLEANUP(coverage)

// For each record of the tasks, before any sample is dropped.
void coverage_see(struct coverage *coverage, const uint8_t *record);

// Call it when sampling begins, and then after each round, before the command is reaped.
void coverage_poll(struct coverage *coverage);

// After the stop. If much was missed, it adds a line to `messages`, and ATTACHMENT_SHORTFALL.
void coverage_finish(const struct coverage *coverage, const struct events *events, uint64_t lost,
                     struct writer *writer, GPtrArray *messages);
