#include "analyze/distribution.h"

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
    if (distribution->count > FEW_MAX)
        g_free(distribution->list);
    *distribution = (struct distribution){0};
}

static const uint16_t *list_of(const struct distribution *distribution)
{
    return distribution->count <= FEW_MAX ? distribution->few : distribution->list;
}

static void count_into(uint32_t *restrict counts, const struct distribution *from)
{
    if (from->count > LIST_MAX) {
        const uint32_t *restrict dense = from->dense;
        for (size_t first = 0; first <= bucket_of(from->max); first += BUCKETS_PER_OCTAVE) {
            for (size_t i = 0; i < BUCKETS_PER_OCTAVE; i++) // A fixed count is done in vectors.
                counts[first + i] += dense[first + i];
        }
        return;
    }
    for (uint32_t i = 0; i < from->count; i++)
        counts[list_of(from)[i]]++;
}

static unsigned dense_size(uint32_t max)
{
    return (bucket_of(max) / BUCKETS_PER_OCTAVE + 1) * BUCKETS_PER_OCTAVE;
}

// Leaves room for `count` values up to `max`, in the form that so many values have.
static void make_room(struct distribution *distribution, uint32_t count, uint32_t max)
{
    struct distribution old = *distribution;
    if (count > LIST_MAX) {
        if (old.count > LIST_MAX && dense_size(max) == dense_size(old.max))
            return;
        distribution->dense = g_new0(uint32_t, dense_size(max));
        count_into(distribution->dense, &old);
        distribution_clear(&old);
    } else if (count > FEW_MAX && count > (old.count ? 1U << g_bit_storage(old.count - 1) : 0)) {
        distribution->list = g_new(uint16_t, 1U << g_bit_storage(count - 1));
        memcpy(distribution->list, list_of(&old), old.count * sizeof(uint16_t));
        distribution_clear(&old);
    }
}

void distribution_grow(struct distribution *distribution, uint32_t value)
{
    const struct distribution one = {value, 1, value, .few = {(uint16_t)bucket_of(value)}};
    distribution_merge(distribution, &one);
}

void distribution_merge(struct distribution *into, const struct distribution *from)
{
    if (!from->count)
        return;
    const uint32_t count = into->count + from->count, max = MAX(into->max, from->max);
    make_room(into, count, max);
    if (count > LIST_MAX)
        count_into(into->dense, from);
    else
        memcpy((count <= FEW_MAX ? into->few : into->list) + into->count, list_of(from),
               from->count * sizeof(uint16_t));
    into->count = count;
    into->max = max;
    into->sum += from->sum;
}

unsigned distribution_buckets(const struct distribution *distribution,
                              uint32_t counts[BUCKET_COUNT])
{
    const unsigned used = bucket_of(distribution->max) + 1;
    memset(counts, 0, dense_size(distribution->max) * sizeof *counts);
    count_into(counts, distribution);
    return used;
}

uint32_t distribution_percentile(const struct distribution *distribution, double percent)
{
    const uint32_t rank = (uint32_t)MAX(ceil(distribution->count * percent / 100), 1);
    if (rank >= distribution->count)
        return distribution->max;
    uint32_t counts[BUCKET_COUNT];
    distribution_buckets(distribution, counts);
    unsigned bucket = 0;
    for (uint32_t seen = counts[0]; seen < rank;)
        seen += counts[++bucket];
    const uint32_t middle = bucket_low(bucket) + (bucket_high(bucket) - bucket_low(bucket)) / 2;
    return MIN(middle, distribution->max);
}
