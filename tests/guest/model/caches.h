// A toy memory system: direct-mapped caches and TLBs with made-up latencies, and no prefetcher.
#pragma once

#include "access.h"

enum {
    MAX_CPUS = 8,
    LINE_LOG = 6,
    L1_LINES = 512,
    L2_LINES = 8192,
    L3_LINES = 1 << 18,
    TLB_ENTRIES = 64,
    SECOND_TLB_ENTRIES = 2048,
    FILL_BUFFERS = 8,
    STRIDE_ENTRIES = 64,
};

// A miss that is in flight until the cycle `done`.
struct fill_buffer {
    uint64_t line, done;
    enum level level;
};

// The last miss of a load instruction, and its distance from the miss before.
struct stride {
    uint64_t ip, address, distance;
};

// Each slot of a cache holds the number of a line, and each slot of a TLB that of a page.
struct cpu_caches {
    uint64_t now;        // The cycles that this CPU has run.
    uint64_t busy_until; // When the last miss in flight will be done.
    uint64_t random;
    uint64_t tlb[TLB_ENTRIES], l1[L1_LINES];
    uint64_t second_tlb[SECOND_TLB_ENTRIES], l2[L2_LINES];
    uint64_t modified[L2_LINES]; // Lines that this CPU wrote, and no other has used since.
    struct fill_buffer fill_buffers[FILL_BUFFERS];
    struct stride strides[STRIDE_ENTRIES];
};

struct caches {
    unsigned cpu_count;
    struct cpu_caches cpus[MAX_CPUS];
    uint64_t l3[L3_LINES];
};

// Updates the caches, and fills in `outcome`, which must be zero. Call caches_access() instead.
void caches_look_up(struct caches *caches, unsigned cpu, const struct access *access,
                    struct outcome *outcome);

// Likewise, and advances the CPU's cycles. Most accesses hit and change nothing, and need no call.
static inline void caches_access(struct caches *caches, unsigned cpu, const struct access *access,
                                 struct outcome *outcome)
{
    struct cpu_caches *own = &caches->cpus[cpu];
    const uint64_t line = access->physical >> LINE_LOG, page = access->address >> access->page_log;
    const bool invalidates =
        access->store && caches->cpu_count > 1 && own->modified[line % L2_LINES] != line;
    if (own->l1[line % L1_LINES] != line || own->tlb[page % TLB_ENTRIES] != page ||
        own->busy_until > own->now || invalidates)
        caches_look_up(caches, cpu, access, outcome);
    own->now += outcome_cycles(outcome);
}
