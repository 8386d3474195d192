// AMD's IBS op sampling on one CPU. Fetch sampling has registers, but takes no samples.
#pragma once

#include "access.h"
#include "processors.h"

enum {
    IBS_REGISTER_COUNT = 16
};

struct ibs {
    const struct processor *processor;
    uint64_t period; // Zero while nothing is counted.
    uint64_t count;  // Ops or cycles since the last op was tagged.
    bool counts_ops;
    uint64_t random;
    uint64_t registers[IBS_REGISTER_COUNT];
};

// Each returns false for a register that is not IBS's.
bool ibs_read_msr(const struct ibs *ibs, uint32_t msr, uint64_t *value);
bool ibs_write_msr(struct ibs *ibs, uint32_t msr, uint64_t value);

// Tags one of the access's ops, and raises an interrupt unless a filter drops it.
void ibs_tag(struct ibs *ibs, const struct access *access, const struct outcome *outcome);

static inline void ibs_count(struct ibs *ibs, const struct access *access,
                             const struct outcome *outcome)
{
    if (!ibs->period)
        return;
    ibs->count += ibs->counts_ops ? OPS_PER_ACCESS : outcome_cycles(outcome);
    if (ibs->count >= ibs->period)
        ibs_tag(ibs, access, outcome);
}
