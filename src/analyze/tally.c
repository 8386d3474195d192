#include "analyze/tally.h"

void tally_clear(struct tally *tally)
{
    for (unsigned metric = 0; metric < METRIC_COUNT; metric++)
        distribution_clear(&tally->metrics[metric]);
    *tally = (struct tally){0};
}

void tally_prefetch(const struct tally *tally, const struct sample *sample)
{
    for (uint32_t left = sample->has & (HAS_METRIC(METRIC_COUNT) - 1); left; left &= left - 1) {
        const int metric = __builtin_ctz(left);
        distribution_prefetch(&tally->metrics[metric], sample->metrics[metric]);
    }
}

void tally_add(struct tally *tally, const struct sample *sample, uint64_t weight)
{
    const bool load = sample->op == OP_LOAD, store = sample->op == OP_STORE;
    uint32_t *counts = tally->counts;
    counts[COUNT_SAMPLES]++;
    counts[COUNT_LOADS] += load;
    counts[COUNT_STORES] += store;
    counts[COUNT_LOAD_MISSES] += load & sample->l1_miss;
    counts[COUNT_STORE_MISSES] += store & sample->l1_miss;
    counts[COUNT_L1_KNOWN] += sample_has(sample, HAS_L1_MISS);
    counts[COUNT_TLB_MISSES] += sample->tlb_miss;
    counts[COUNT_TLB_KNOWN] += sample_has(sample, HAS_TLB_MISS);
    counts[COUNT_PLAIN_HITS] += sample->level == LEVEL_L1 && !sample->tlb_miss;
    counts[COUNT_LOCKED] += sample->locked;
    counts[COUNT_MISALIGNED] += sample->misaligned;
    tally->weight += weight;
    if (sample_has(sample, HAS_COST)) {
        counts[COUNT_COSTLY]++;
        tally->cost += sample->cost;
        tally->exposed += sample->exposed;
        wide_add_product(&tally->weighted_cost, sample->cost, weight);
        wide_add_product(&tally->squares, sample->cost * weight, sample->cost * weight);
        tally->costly_weight += weight;
    }
    for (uint32_t left = sample->has & (HAS_METRIC(METRIC_COUNT) - 1); left; left &= left - 1) {
        const int metric = __builtin_ctz(left);
        distribution_add(&tally->metrics[metric], sample->metrics[metric]);
    }
}

void tally_merge(struct tally *into, const struct tally *from)
{
    for (unsigned kind = 0; kind < COUNT_KINDS; kind++)
        into->counts[kind] += from->counts[kind];
    into->cost += from->cost;
    into->exposed += from->exposed;
    into->weight += from->weight;
    wide_add(&into->weighted_cost, from->weighted_cost);
    wide_add(&into->squares, from->squares);
    into->costly_weight += from->costly_weight;
    for (unsigned metric = 0; metric < METRIC_COUNT; metric++)
        distribution_merge(&into->metrics[metric], &from->metrics[metric]);
}

double tally_share(const struct tally *tally, const struct tally *total)
{
    const double cost = wide_value(total->weighted_cost);
    if (cost > 0)
        return wide_value(tally->weighted_cost) / cost;
    return total->weight ? (double)tally->weight / (double)total->weight : 0;
}
