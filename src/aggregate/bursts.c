#include "aggregate/bursts.h"

#include <glib.h>
#include <math.h>

G_STATIC_ASSERT(BURST_NUMBERS == 64 * BURST_GROUPS);

void bursts_add(struct bursts *bursts, unsigned burst, uint32_t loads, uint32_t misses)
{
    struct burst_group *group = &bursts->groups[burst % BURST_GROUPS];
    group->loads += loads;
    group->misses += misses;
    group->members |= UINT64_C(1) << burst % BURST_NUMBERS / BURST_GROUPS;
}

void bursts_merge(struct bursts *into, const struct bursts *from)
{
    for (unsigned i = 0; i < BURST_GROUPS; i++) {
        into->groups[i].loads += from->groups[i].loads;
        into->groups[i].misses += from->groups[i].misses;
        into->groups[i].members |= from->groups[i].members;
    }
}

uint32_t bursts_loads(const struct bursts *bursts)
{
    uint32_t loads = 0;
    for (unsigned i = 0; i < BURST_GROUPS; i++)
        loads += bursts->groups[i].loads;
    return loads;
}

unsigned bursts_count(const struct bursts *bursts)
{
    unsigned count = 0;
    for (unsigned i = 0; i < BURST_GROUPS; i++)
        count += (unsigned)__builtin_popcountll(bursts->groups[i].members);
    return count;
}

static double miss_rate_of(const struct bursts *bursts)
{
    double misses = 0;
    for (unsigned i = 0; i < BURST_GROUPS; i++)
        misses += bursts->groups[i].misses;
    return misses / bursts_loads(bursts);
}

// Student's t for 95%. From 4 degrees of freedom on, this is within 0.01 of it.
static double quantile_for(unsigned freedom)
{
    return 1.96 + (2.4 + 3.4 / freedom) / freedom;
}

// The variance of a rate, and the quantile that goes with it.
struct spread {
    double variance, quantile;
};

// That of a ratio estimator, from how much the groups differ. With too few groups to tell, it
// assumes the worst: that each burst is all hits or all misses.
static struct spread spread_of(const struct bursts *bursts, double rate, unsigned count)
{
    const double loads = bursts_loads(bursts);
    unsigned groups = 0;
    double squares = 0;
    for (unsigned i = 0; i < BURST_GROUPS; i++) {
        const struct burst_group *group = &bursts->groups[i];
        const double residual = (group->misses - rate * group->loads) / loads;
        groups += group->loads > 0;
        squares += residual * residual;
    }
    if (groups < BURSTS_MIN)
        return (struct spread){rate * (1 - rate) / count, quantile_for(count - 1)};
    return (struct spread){squares * groups / (groups - 1), quantile_for(groups - 1)};
}

// It spans two intervals, since neither is enough alone. Wilson's, with a burst as one trial and
// the measured variance, stays wide when a few bursts happen to agree. But it leans towards 50%,
// and where loads are independent, its other end is too near the rate. Student's covers that end.
struct rate_interval bursts_interval(const struct bursts *bursts)
{
    const unsigned count = bursts_count(bursts);
    if (count < BURSTS_MIN)
        return (struct rate_interval){NAN, NAN};
    const double rate = miss_rate_of(bursts);
    const struct spread spread = spread_of(bursts, rate, count);
    const double student = spread.quantile * sqrt(spread.variance);
    const double shift = spread.quantile * spread.quantile / (2 * count);
    const double middle = (rate + shift) / (1 + 2 * shift),
                 wilson = hypot(student, shift) / (1 + 2 * shift);
    return (struct rate_interval){fmax(fmin(middle - wilson, rate - student), 0),
                                  fmin(fmax(middle + wilson, rate + student), 1)};
}
