// Encodes events as a PMU's folder in sysfs describes them, and tells what holds for all events of
// a PMU, whichever back end reads them.
#pragma once

#include "memlens/plan.h"

bool pmu_has(struct host *host, const char *pmu, const char *file);

// Sets the bits that format/TERM names. False if there is no such term, or the value does not fit.
bool pmu_set_term(struct host *host, const char *pmu, const char *term, uint64_t value,
                  struct perf_event_attr *attr);

// Sets the terms of events/ALIAS. False if there is no such alias.
bool pmu_set_alias(struct host *host, const char *pmu, const char *alias,
                   struct perf_event_attr *attr);

// Whether the event is of one kind of core, on a CPU that has several kinds.
static inline bool pmu_is_hybrid(const struct event *event)
{
    return event->pmu && g_str_has_prefix(event->pmu, "cpu_");
}

// With IBS and PEBS, the instruction pointer is that of the sampled instruction, but the stack is
// copied at the interrupt that follows. perf does not record where that interrupt came.
static inline bool pmu_copies_stack_late(const struct event *event)
{
    return event->attr.type != PERF_TYPE_SOFTWARE &&
           (event->attr.precise_ip || (event->pmu && g_str_has_prefix(event->pmu, "ibs_")));
}

// Whether CPUID says that this is a virtual machine.
bool pmu_is_virtual(struct host *host);

#define PMU_VIRTUAL_FIX "\n  use a bare-metal machine or instance for hardware samples"
