#include "aggregate/distribution.h"

#include <glib.h>
#include <math.h>
#include <string.h>

static unsigned shift_of(unsigned bucket)
{
    return bucket < BUCKETS_PER_OCTAVE ? 0 : bucket / BUCKETS_PER_OCTAVE - 1;
}

uint32_t bucket_low(unsigned bucket)
{
    return (bucket - shift_of(bucket) * BUCKETS_PER_OCTAVE) << shift_of(bucket);
}

uint32_t bucket_high(unsigned bucket)
{
    return bucket_low(bucket) + ((1U << shift_of(bucket)) - 1);
}

void distribution_clear(struct distribution *distribution)
{
    g_free(distribution->list);
    *distribution = (struct distribution){0};
}

static unsigned dense_size(uint32_t max)
{
    return (bucket_of(max) / BUCKETS_PER_OCTAVE + 1) * BUCKETS_PER_OCTAVE;
}

static void add_weights(uint64_t *restrict weights, const struct distribution *from)
{
    if (from->count > LIST_MAX) {
        for (unsigned i = 0, size = dense_size(from->max); i < size; i++)
            weights[i] += from->dense[i];
    } else {
        for (uint32_t i = 0; i < from->count; i++)
            weights[from->list[i].bucket] += from->list[i].weight;
    }
}

static uint32_t list_room(uint32_t count)
{
    return count ? 1U << g_bit_storage(count - 1) : 0;
}

void distribution_make_room(struct distribution *distribution, uint32_t count, uint32_t max)
{
    if (count <= LIST_MAX) {
        if (count > list_room(distribution->count))
            distribution->list =
                g_renew(struct weighted_bucket, distribution->list, list_room(count));
    } else if (distribution->count <= LIST_MAX || dense_size(max) > dense_size(distribution->max)) {
        uint64_t *dense = g_new0(uint64_t, dense_size(max));
        add_weights(dense, distribution);
        g_free(distribution->list);
        distribution->dense = dense;
    }
}

void distribution_merge(struct distribution *into, const struct distribution *from)
{
    if (!from->count)
        return;
    const uint32_t count = into->count + from->count, max = MAX(into->max, from->max);
    if (distribution_has_only_sums(into) || distribution_has_only_sums(from)) {
        g_clear_pointer(&into->list, g_free);
    } else {
        distribution_make_room(into, count, max);
        if (count > LIST_MAX)
            add_weights(into->dense, from);
        else
            memcpy(into->list + into->count, from->list, from->count * sizeof *from->list);
    }
    into->count = count;
    into->max = max;
    into->sum += from->sum;
    into->weight += from->weight;
    wide_add(&into->weighted_sum, from->weighted_sum);
}

unsigned distribution_buckets(const struct distribution *distribution,
                              const struct distribution *whole, double counts[BUCKET_COUNT])
{
    g_assert(!distribution_has_only_sums(distribution));
    uint64_t weights[BUCKET_COUNT];
    memset(weights, 0, dense_size(distribution->max) * sizeof *weights);
    add_weights(weights, distribution);
    const double mean_weight = whole->weight ? (double)whole->weight / whole->count : 1;
    const unsigned used = bucket_of(distribution->max) + 1;
    for (unsigned bucket = 0; bucket < used; bucket++)
        counts[bucket] = (double)weights[bucket] / mean_weight;
    return used;
}

double distribution_mean(const struct distribution *distribution)
{
    return distribution->count
               ? wide_value(distribution->weighted_sum) / (double)distribution->weight
               : NAN;
}

uint32_t distribution_percentile(const struct distribution *distribution, double percent)
{
    double counts[BUCKET_COUNT] = {0};
    const unsigned last = distribution_buckets(distribution, distribution, counts) - 1;
    const double rank = distribution->count * percent / 100;
    unsigned bucket = 0;
    for (double seen = counts[0]; bucket < last && (seen < rank || seen == 0);)
        seen += counts[++bucket];
    // The greatest value is known exactly.
    if (percent >= 100 || (bucket == last && rank > distribution->count - 1))
        return distribution->max;
    const uint32_t middle = bucket_low(bucket) + (bucket_high(bucket) - bucket_low(bucket)) / 2;
    return MIN(middle, distribution->max);
}
