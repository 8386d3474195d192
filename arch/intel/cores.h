// What sysfs does not tell about each kind of Intel core.
#pragma once

#include "memlens/plan.h"

struct core {
    const char *name; // As in caps/pmu_name.
    const char *pmu;
    const char *loads, *stores;  // For libpfm4, or NULL.
    uint32_t walk_cycles, walks; // Configs of counting events, or 0.
    uint32_t pending_misses, pending_cycles;
    uint32_t l1_misses, retired_loads; // Retired loads that missed L1, and all of them.
    bool one_counter;                  // Loads and stores can be sampled only on one and the same.
};

// Never NULL: an unknown core has nothing.
const struct core *core_of_pmu(struct host *host, const char *pmu);

// Sets the config of one of a core's libpfm4 names, which may be NULL.
bool core_encode(const char *name, struct perf_event_attr *attr);
