#include "record/latency/quotas.h"

#include "base/intern_table.h"

#define SITES_MAX 1000000
#define EARNED_MAX 256
// The last of what an instruction has earned is spent only a little in each burst. Loads from many
// bursts tell more than as many from one.
#define RESERVE 32
#define RESERVE_PER_BURST 2
#define UNEARNED_LOADS 16 // These are kept of a burst in which no load has earned anything.

struct account {
    double earned;
    // Of the present burst. `wanted` of the instruction's `count` loads are kept, from number
    // `first` on and around the end.
    uint32_t count, wanted, first, seen;
};

struct quotas {
    struct intern_table *accounts; // By the low half of a sampled address.
    GRand *random;
};

struct quotas *quotas_create(void)
{
    struct quotas *quotas = g_new(struct quotas, 1);
    *quotas = (struct quotas){intern_table_create_with_values(1, sizeof(struct account)),
                              g_rand_new_with_seed(1)};
    return quotas;
}

void quotas_destroy(struct quotas *quotas)
{
    intern_table_destroy(quotas->accounts);
    g_rand_free(quotas->random);
    g_free(quotas);
}

void quotas_earn(struct quotas *quotas, uint64_t ip, double loads)
{
    if (quotas->accounts->count == SITES_MAX)
        intern_table_empty(quotas->accounts);
    struct account *account = intern_table_at(quotas->accounts, &(uint64_t){(uint32_t)ip});
    account->earned = MIN(account->earned + loads, EARNED_MAX);
}

// NULL if the load has earned nothing.
static struct account *account_of(const struct quotas *quotas, const struct trace_entry *entry)
{
    for (size_t i = 0; entry->kind == TRACE_LOAD && i < G_N_ELEMENTS(entry->successors); i++) {
        const uint32_t index =
            intern_table_find(quotas->accounts, &(uint64_t){entry->successors[i]});
        struct account *account =
            index == INTERN_NONE ? NULL : intern_table_value(quotas->accounts, index);
        if (account && account->earned >= 1)
            return account;
    }
    return NULL;
}

// Each of an instruction's loads has the same chance. Taking the first would favour the first
// rounds of a loop, which often hit where later ones miss.
static bool keeps_next(const struct quotas *quotas, struct account *account)
{
    if (!account->seen) {
        const double allowed =
            MAX(account->earned - RESERVE, MIN(account->earned, RESERVE_PER_BURST));
        account->wanted = MIN((uint32_t)allowed, account->count);
        account->first = (uint32_t)g_rand_int_range(quotas->random, 0, (int32_t)account->count);
        account->earned -= account->wanted;
    }
    const bool keeps =
        (account->seen + account->count - account->first) % account->count < account->wanted;
    if (++account->seen == account->count)
        account->seen = account->count = 0;
    return keeps;
}

void quotas_choose(struct quotas *quotas, const struct burst *burst, bool *chosen)
{
    struct account *accounts[TRACE_MAX];
    bool any = false;
    for (uint32_t i = 0; i < burst->count; i++) {
        if ((accounts[i] = account_of(quotas, &burst->trace[i]))) {
            accounts[i]->count++;
            any = true;
        }
    }
    for (uint32_t i = 0; i < burst->count; i++)
        chosen[i] = accounts[i] ? keeps_next(quotas, accounts[i]) : !any && i < UNEARNED_LOADS;
}
