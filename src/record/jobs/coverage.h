// Compares the time that was sampled with the CPU time that the tasks used, and finds out why any
// is missing. perfdata/shortfall.h lists the causes.
#pragma once

#include "perfdata/writer.h"
#include "record/events/events.h"

struct coverage;

// `tasks`, of struct task, are those that events follow. NULL if events belong to CPUs.
struct coverage *coverage_create(const struct setup *setup, const GArray *tasks);
void coverage_destroy(struct coverage *coverage);
DEFINE_CLEANUP(coverage)

// For each record of the tasks, before any sample is dropped.
void coverage_see(struct coverage *coverage, const uint8_t *record);

// Call it when sampling begins, after each round, and before the command is reaped. The last call
// comes just before the events are stopped.
void coverage_poll(struct coverage *coverage, bool is_last);

// After the stop. If much was missed, it adds a line to `messages`, and ATTACHMENT_SHORTFALL.
void coverage_finish(const struct coverage *coverage, const struct events *events, uint64_t lost,
                     struct writer *writer, GPtrArray *messages);
