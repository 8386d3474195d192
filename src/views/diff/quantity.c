#include "views/diff/quantity.h"

#include "memlens/error.h"

static bool is(struct column column, const char *name)
{
    return g_str_equal(column.measure->name, name);
}

bool quantity_parse(const char *name, struct column *column, GError **error)
{
    if (!column_parse(name, column, error))
        return false;
    g_autofree char *lower = g_ascii_strdown(name, -1);
    if (is(*column, "mean") && !g_str_has_suffix(lower, "mean"))
        *column = column_of(column->metric, "sum");
    if (is(*column, "share") || is(*column, "cpu_time"))
        *column = column_named("cost");
    return column->measure->additive ||
           FAIL(error, ERROR_USAGE,
                "%s does not add up, so it cannot be compared\n"
                "  choose a count or a sum, such as misses, tlb_misses or tlb_refill",
                name);
}

bool quantity_check(struct column column, const struct profile *profile, GError **error)
{
    g_autofree char *name = column_name(column);
    if (!column_possible(column, profile))
        return FAIL(error, ERROR_FORMAT, "the recordings have no %s to compare", name);
    if (column_is_of_timed_loads(column, profile))
        return FAIL(error, ERROR_FORMAT,
                    "%s cannot be compared: only some loads are timed, so they give no totals",
                    name);
    return !profile->traits.breaks_totals ||
           FAIL(error, ERROR_FORMAT,
                "%s cannot be compared: a hardware filter dropped samples, so there are no totals",
                name);
}

bool quantity_is_cost(struct column column)
{
    return is(column, "cost");
}

// Samples arrive at random, so each adds the square of its weight to the variance.
static struct estimate of_count(uint64_t weight, uint32_t samples)
{
    return (struct estimate){(double)weight, (double)weight * (double)weight / MAX(samples, 1)};
}

static struct estimate of_sum(const struct distribution *values)
{
    if (!values->count)
        return (struct estimate){0};
    double counts[BUCKET_COUNT], squares = 0;
    const unsigned buckets = distribution_buckets(values, values, counts);
    const double weight = (double)values->weight / values->count;
    for (unsigned i = 0; i < buckets; i++)
        squares += counts[i] * (weight * bucket_high(i)) * (weight * bucket_high(i));
    return (struct estimate){wide_value(values->weighted_sum), squares};
}

struct estimate quantity_estimate(struct column column, const struct tally *tally)
{
    const struct sums *sums = &tally->sums;
    if (is(column, "cost") || is(column, "exposed")) {
        const double part = is(column, "cost") || !sums->cost
                                ? 1
                                : (double)sums->exposed / EXPOSED_SCALE / (double)sums->cost;
        return (struct estimate){part * wide_value(sums->weighted_cost),
                                 part * part * wide_value(sums->squares)};
    }
    const struct distribution *values = &tally->metrics[column.metric];
    if (is(column, "sum"))
        return of_sum(values);
    const struct op_weights *loads = &tally->loads, *stores = &tally->stores;
    const struct {
        const char *name;
        uint64_t weight;
        uint32_t samples;
    } counts[] = {
        {"count", values->weight, values->count},
        {"loads", loads->all, tally->counts[COUNT_LOADS]},
        {"stores", stores->all, tally->counts[COUNT_STORES]},
        {"load_misses", loads->missed[CACHE_L1], tally->counts[COUNT_LOAD_MISSES]},
        {"store_misses", stores->missed[CACHE_L1], tally->counts[COUNT_STORE_MISSES]},
        {"misses", loads->missed[CACHE_L1] + stores->missed[CACHE_L1], sums->misses},
        {"tlb_misses", loads->missed[CACHE_TLB] + stores->missed[CACHE_TLB],
         tally->counts[COUNT_TLB_MISSES]},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
        if (is(column, counts[i].name))
            return of_count(counts[i].weight, counts[i].samples);
    }
    return of_count(sums->weight, sums->samples);
}
