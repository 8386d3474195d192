#include "analyze/tally.h"

void tally_clear(struct tally *tally)
{
    for (unsigned metric = 0; metric < METRIC_COUNT; metric++)
        distribution_clear(&tally->metrics[metric]);
    *tally = (struct tally){0};
}

void tally_add(struct tally *tally, const struct addend *addend)
{
    tally_add_sums(tally, addend);
    for (unsigned left = addend->measured; left; left &= left - 1)
        distribution_add(&tally->metrics[__builtin_ctz(left)],
                         addend->metrics[__builtin_ctz(left)]);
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
