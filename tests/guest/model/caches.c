#include "caches.h"

#include "random.h"

// A miss takes from one to one and a half times as many cycles as this.
static const unsigned least_latency[LEVEL_COUNT] = {
    [LEVEL_L2] = 12, [LEVEL_L3] = 45, [LEVEL_PEER] = 110, [LEVEL_DRAM] = 280};

enum {
    SECOND_TLB_LATENCY = 7,
    LEAST_WALK = 40,
    WALK_SPREAD = 80,
};

// Puts `tag` in its slot, and returns whether it was there already.
static bool fill(uint64_t *slots, unsigned count, uint64_t tag)
{
    const bool hit = slots[tag % count] == tag;
    slots[tag % count] = tag;
    return hit;
}

// Takes `tag` out of its slot, and returns whether it was there.
static bool evict(uint64_t *slots, unsigned count, uint64_t tag)
{
    const bool hit = slots[tag % count] == tag;
    if (hit)
        slots[tag % count] = 0;
    return hit;
}

static void translate(struct cpu_caches *own, uint64_t page, struct outcome *outcome)
{
    if (fill(own->tlb, TLB_ENTRIES, page))
        return;
    outcome->tlb_miss = true;
    outcome->second_tlb_miss = !fill(own->second_tlb, SECOND_TLB_ENTRIES, page);
    outcome->tlb_refill = outcome->second_tlb_miss
                              ? LEAST_WALK + random_below(&own->random, WALK_SPREAD)
                              : SECOND_TLB_LATENCY;
}

// Returns whether another CPU had modified the line. A store also takes away the others' copies.
static bool snoop(struct caches *caches, unsigned cpu, uint64_t line, bool store)
{
    bool was_modified = false;
    for (unsigned i = 0; i < caches->cpu_count; i++) {
        struct cpu_caches *other = &caches->cpus[i];
        if (i == cpu)
            continue;
        was_modified |= evict(other->modified, L2_LINES, line);
        if (store) {
            evict(other->l1, L1_LINES, line);
            evict(other->l2, L2_LINES, line);
        }
    }
    if (store)
        fill(caches->cpus[cpu].modified, L2_LINES, line);
    return was_modified;
}

static enum level fetch(struct caches *caches, unsigned cpu, uint64_t line, bool store)
{
    struct cpu_caches *own = &caches->cpus[cpu];
    const bool from_peer = caches->cpu_count > 1 && snoop(caches, cpu, line, store);
    if (fill(own->l1, L1_LINES, line))
        return LEVEL_L1;
    if (fill(own->l2, L2_LINES, line))
        return LEVEL_L2;
    const bool in_l3 = fill(caches->l3, L3_LINES, line);
    return from_peer ? LEVEL_PEER : in_l3 ? LEVEL_L3 : LEVEL_DRAM;
}

// The model cannot see which values an address was computed from. It takes a load whose misses are
// evenly spaced to be independent of earlier loads, as in a scan, and any other to be dependent.
static bool is_independent(struct cpu_caches *own, const struct access *access)
{
    struct stride *last = &own->strides[access->ip % STRIDE_ENTRIES];
    const uint64_t distance = access->address - last->address;
    const bool even = last->ip == access->ip && distance != 0 && last->distance == distance;
    *last = (struct stride){access->ip, access->address, distance};
    return even;
}

static unsigned requests_open_at(const struct cpu_caches *own, uint64_t cycle)
{
    unsigned count = 0;
    for (unsigned i = 0; i < FILL_BUFFERS; i++)
        count += own->fill_buffers[i].done > cycle;
    return count;
}

// A load of a line that is still on its way has the rest of that miss as its latency.
static void join_miss(const struct cpu_caches *own, uint64_t line, struct outcome *outcome)
{
    for (unsigned i = 0; i < FILL_BUFFERS; i++) {
        const struct fill_buffer *buffer = &own->fill_buffers[i];
        if (buffer->line == line && buffer->done > own->now) {
            outcome->in_flight = true;
            outcome->level = buffer->level;
            outcome->latency = (unsigned)(buffer->done - own->now);
            outcome->open_requests = requests_open_at(own, own->now);
        }
    }
}

// The CPU waits for the data of a dependent load, but only for a free buffer otherwise.
static void start_miss(struct cpu_caches *own, const struct access *access, struct outcome *outcome)
{
    struct fill_buffer *buffer = &own->fill_buffers[0];
    for (unsigned i = 1; i < FILL_BUFFERS; i++)
        if (own->fill_buffers[i].done < buffer->done)
            buffer = &own->fill_buffers[i];
    const uint64_t translated = own->now + outcome->tlb_refill;
    const uint64_t start = buffer->done > translated ? buffer->done : translated;
    const uint64_t done = start + outcome->latency;
    *buffer = (struct fill_buffer){access->physical >> LINE_LOG, done, outcome->level};
    outcome->open_requests = requests_open_at(own, start);
    outcome->stall = (unsigned)((is_independent(own, access) ? start : done) - own->now);
    if (done > own->busy_until) {
        const uint64_t alone_from = start > own->busy_until ? start : own->busy_until;
        outcome->newly_pending = (unsigned)(done - alone_from);
        own->busy_until = done;
    }
}

void caches_look_up(struct caches *caches, unsigned cpu, const struct access *access,
                    struct outcome *outcome)
{
    struct cpu_caches *own = &caches->cpus[cpu];
    const uint64_t line = access->physical >> LINE_LOG;
    translate(own, access->address >> access->page_log, outcome);
    outcome->level = fetch(caches, cpu, line, access->store);
    if (outcome->level != LEVEL_L1) {
        const unsigned least = least_latency[outcome->level];
        outcome->latency = least + random_below(&own->random, least / 2);
        outcome->open_requests = 1;
    }
    if (access->store)
        return; // Nothing waits for a store.
    outcome->stall = outcome->tlb_refill;
    if (outcome->level != LEVEL_L1)
        start_miss(own, access, outcome);
    else if (own->busy_until > own->now)
        join_miss(own, line, outcome);
}
