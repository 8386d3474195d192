#include "record/latency/quotas.h"

#include "base/intern_table.h"

#define SITES_MAX 1000000
#define EARNED_MAX 256
// The last RESERVE loads of a quota are spent at only RESERVE_PER_BURST a burst, since loads from
// many bursts are better evidence than the same number from one.
#define RESERVE 32
#define RESERVE_PER_BURST 2
#define UNEARNED_LOADS 16 // These are kept of a burst in which no load has earned anything.

struct quota {
    double earned;
    // Of the present burst. `wanted` of the instruction's `count` loads are kept, from number
    // `first` on and around the end.
    uint32_t count, wanted, first, seen;
};

struct quotas {
    struct intern_table *by_ip; // By the low half of a sampled address.
    GRand *random;
};

struct quotas *quotas_create(void)
{
    struct quotas *quotas = g_new(struct quotas, 1);
    *quotas = (struct quotas){intern_table_create_with_values(1, sizeof(struct quota)),
                              g_rand_new_with_seed(1)};
    return quotas;
}

void quotas_destroy(struct quotas *quotas)
{
    intern_table_destroy(quotas->by_ip);
    g_rand_free(quotas->random);
    g_free(quotas);
}

void quotas_earn(struct quotas *quotas, uint64_t ip, double loads)
{
    if (quotas->by_ip->count == SITES_MAX)
        intern_table_empty(quotas->by_ip);
    struct quota *quota = intern_table_at(quotas->by_ip, &(uint64_t){(uint32_t)ip});
    quota->earned = MIN(quota->earned + loads, EARNED_MAX);
}

// NULL if the load has earned nothing.
static struct quota *quota_of(const struct quotas *quotas, const struct trace_entry *entry)
{
    for (size_t i = 0; entry->kind == TRACE_LOAD && i < G_N_ELEMENTS(entry->successors); i++) {
        const uint32_t index = intern_table_find(quotas->by_ip, &(uint64_t){entry->successors[i]});
        struct quota *quota =
            index == INTERN_NONE ? NULL : intern_table_value(quotas->by_ip, index);
        if (quota && quota->earned >= 1)
            return quota;
    }
    return NULL;
}

// Each of an instruction's loads has the same chance. Taking the first would favour the first
// rounds of a loop, which often hit where later ones miss.
static bool keeps_next(const struct quotas *quotas, struct quota *quota)
{
    if (!quota->seen) {
        const double allowed = MAX(quota->earned - RESERVE, MIN(quota->earned, RESERVE_PER_BURST));
        quota->wanted = MIN((uint32_t)allowed, quota->count);
        quota->first = (uint32_t)g_rand_int_range(quotas->random, 0, (int32_t)quota->count);
        quota->earned -= quota->wanted;
    }
    const bool keeps = (quota->seen + quota->count - quota->first) % quota->count < quota->wanted;
    if (++quota->seen == quota->count)
        quota->seen = quota->count = 0;
    return keeps;
}

void quotas_choose(struct quotas *quotas, const struct burst *burst, bool *chosen)
{
    struct quota *by_entry[TRACE_MAX];
    bool any = false;
    for (uint32_t i = 0; i < burst->count; i++) {
        if ((by_entry[i] = quota_of(quotas, &burst->trace[i]))) {
            by_entry[i]->count++;
            any = true;
        }
    }
    for (uint32_t i = 0; i < burst->count; i++)
        chosen[i] = by_entry[i] ? keeps_next(quotas, by_entry[i]) : !any && i < UNEARNED_LOADS;
}
