#include "aggregate/tally.h"

#include <math.h>

void tally_clear(struct tally *tally)
{
    for (unsigned metric = 0; metric < METRIC_COUNT; metric++)
        distribution_clear(&tally->metrics[metric]);
    for (size_t i = 0; i < G_N_ELEMENTS(tally->joined); i++) {
        if (tally->joined[i])
            tally_clear(tally->joined[i]);
        g_free(tally->joined[i]);
    }
    g_free(tally->bursts);
    *tally = (struct tally){0};
}

const struct tally *tally_joined(const struct tally *tally, enum profile_kind kind)
{
    static const struct tally empty;
    return kind == PROFILE_SAMPLED ? tally : tally->joined[kind - 1] ?: &empty;
}

struct tally *tally_join(struct tally *tally, enum profile_kind kind)
{
    if (kind == PROFILE_SAMPLED)
        return tally;
    return tally->joined[kind - 1] = tally->joined[kind - 1] ?: g_new0(struct tally, 1);
}

struct bursts *tally_make_bursts(struct tally *tally)
{
    return tally->bursts = tally->bursts ?: g_new0(struct bursts, 1);
}

const struct bursts *tally_bursts(const struct tally *tally)
{
    return tally->bursts && bursts_loads(tally->bursts) == tally->sums.samples ? tally->bursts
                                                                               : NULL;
}

static void add_op_weights(struct op_weights *into, const struct op_weights *from)
{
    into->all += from->all;
    for (enum cache cache = 0; cache < CACHE_COUNT; cache++) {
        into->known[cache] += from->known[cache];
        into->missed[cache] += from->missed[cache];
    }
}

void sums_merge(struct sums *into, const struct sums *from)
{
    into->samples += from->samples;
    into->misses += from->misses;
    into->costly += from->costly;
    into->weight += from->weight;
    into->costly_weight += from->costly_weight;
    into->cost += from->cost;
    into->exposed += from->exposed;
    into->gain += from->gain;
    wide_add(&into->weighted_cost, from->weighted_cost);
    wide_add(&into->squares, from->squares);
}

void tally_merge(struct tally *into, const struct tally *from)
{
    sums_merge(&into->sums, &from->sums);
    for (unsigned kind = 0; kind < COUNT_KINDS; kind++)
        into->counts[kind] += from->counts[kind];
    wide_add(&into->hit_latency, from->hit_latency);
    add_op_weights(&into->loads, &from->loads);
    add_op_weights(&into->stores, &from->stores);
    for (unsigned metric = 0; metric < METRIC_COUNT; metric++)
        distribution_merge(&into->metrics[metric], &from->metrics[metric]);
    if (from->bursts)
        bursts_merge(tally_make_bursts(into), from->bursts);
    for (unsigned kind = PROFILE_TIMED; kind < PROFILE_KINDS; kind++) {
        if (from->joined[kind - 1])
            tally_merge(tally_join(into, (enum profile_kind)kind), from->joined[kind - 1]);
    }
}

double tally_miss_rate(const struct tally *tally, enum cache cache, bool apart)
{
    const struct op_weights *loads = &tally->loads, *stores = &tally->stores;
    const double store_scale = apart && loads->all && stores->all
                                   ? (double)loads->all / tally->counts[COUNT_LOADS] /
                                         ((double)stores->all / tally->counts[COUNT_STORES])
                                   : 1;
    const double known = (double)loads->known[cache] + store_scale * (double)stores->known[cache];
    const double missed =
        (double)loads->missed[cache] + store_scale * (double)stores->missed[cache];
    return known > 0 ? missed / known : NAN;
}

double tally_hit_latency_share(const struct tally *tally, const struct tally *total)
{
    const double latency = wide_value(total->metrics[METRIC_LOAD_LATENCY].weighted_sum);
    return latency > 0 ? wide_value(tally->hit_latency) / latency : 0;
}

double sums_share(const struct sums *sums, const struct sums *total)
{
    const double cost = wide_value(total->weighted_cost);
    if (cost > 0)
        return wide_value(sums->weighted_cost) / cost;
    return total->weight ? (double)sums->weight / (double)total->weight : 0;
}
