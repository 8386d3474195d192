// Chooses which of a burst's loads to keep. Each timer sample earns its instruction some timed
// loads, which later bursts supply. So loads are kept in proportion to the time that is spent at
// them, however long each burst was, and whatever their latencies are.
#pragma once

#include "record/latency/bpf/protocol.h"

struct quotas;

struct quotas *quotas_create(void);
void quotas_destroy(struct quotas *quotas);

// For a timer sample at `ip`.
void quotas_earn(struct quotas *quotas, uint64_t ip, double loads);

// Sets `chosen[i]` for each entry `i` of the trace.
void quotas_choose(struct quotas *quotas, const struct burst *burst, bool *chosen);
