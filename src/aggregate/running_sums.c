#include "aggregate/running_sums.h"

#define KEY_WIDTH (offsetof(struct running_sums, cell) / sizeof(uint64_t))
#define ENTRIES_MAX 65000

// With a weight of 32 bits, these two keep a weighted sum within 64.
#define VALUE_LIMIT (1U << 20)
#define COUNT_LIMIT (1U << 12)

// Most samples have no more than this, and so touch only the first cache line of their entry.
G_STATIC_ASSERT(METRIC_LOAD_LATENCY == 0);
#define HAS_MORE (HAS_COST | HAS_CPU_TIME | (HAS_METRIC(METRIC_COUNT) - 2))

union key {
    uint64_t words[KEY_WIDTH];
    struct {
        uint64_t offset, kind;
        uint32_t image, words;
    } as;
};

struct intern_table *running_sums_create(void)
{
    return intern_table_create_with_values(KEY_WIDTH,
                                           sizeof(struct running_sums) - sizeof(union key));
}

static inline bool has_small_values(const struct sample *sample)
{
    uint64_t pairs[METRIC_COUNT / 2], all = sample->cost;
    G_STATIC_ASSERT(sizeof pairs == sizeof sample->metrics);
    memcpy(pairs, sample->metrics, sizeof pairs);
    const uint64_t small = VALUE_LIMIT - 1;
#pragma GCC unroll 8
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        all |= pairs[i] & ~(small << 32);
    return all <= small;
}

// What a sample lacks is 0.
static inline void add_more(struct running_sums *restrict sums,
                            const struct sample *restrict sample)
{
#pragma GCC unroll 16
    for (unsigned metric = 1; metric < METRIC_COUNT; metric++)
        sums->weighted[metric] += (uint64_t)sample->metrics[metric] * sample->weight;
    const uint64_t weighted_cost = sample->cost * sample->weight;
    sums->cost += sample->cost;
    sums->exposed += sample->exposed;
    sums->weighted_cost += weighted_cost;
    wide_add_product(&sums->squares, weighted_cost, weighted_cost);
}

unsigned running_sums_add_all(const struct intern_table *table, const struct batch *batch,
                              const uint32_t *words, uint8_t *restrict left)
{
    const unsigned count = batch->count;
    g_assert(count);
    const struct sample *const samples = batch->samples;
    union key keys[BATCH_SIZE];
    uint32_t indices[BATCH_SIZE];
    for (unsigned i = 0; i < count; i++)
        keys[i].as = (typeof(keys->as)){batch->sites[i].offset, samples[i].kind,
                                        batch->sites[i].image->id, words[i]};
    intern_table_find_all(table, keys->words, count, indices);

    // Whether a sample has more cannot be predicted, so those that do are listed without a branch.
    struct running_sums *const entries = (void *)table->words;
    unsigned with_more[BATCH_SIZE], more_count = 0, left_count = 0;
    for (unsigned i = 0; i < count; i++) {
        const struct sample *sample = &samples[i];
        if (indices[i] == INTERN_NONE || entries[indices[i]].count == COUNT_LIMIT ||
            !has_small_values(sample)) {
            left[left_count++] = (uint8_t)i;
            continue;
        }
        struct running_sums *sums = &entries[indices[i]];
        sums->count++;
        sums->weight += sample->weight;
        sums->weighted[0] += (uint64_t)sample->metrics[0] * sample->weight;
        with_more[more_count] = i;
        more_count += sample_has(sample, HAS_MORE);
    }
    for (unsigned i = 0; i < more_count; i++)
        __builtin_prefetch(&entries[indices[with_more[i]]].squares, 1);
    for (unsigned i = 0; i < more_count; i++)
        add_more(&entries[indices[with_more[i]]], &samples[with_more[i]]);
    return left_count;
}

struct running_sums *running_sums_for(struct intern_table *table, struct site site, uint64_t kind,
                                      uint32_t words)
{
    const union key key = {.as = {site.offset, kind, site.image->id, words}};
    const uint32_t index = table->count < ENTRIES_MAX ? intern_table_add(table, key.words)
                                                      : intern_table_find(table, key.words);
    return index == INTERN_NONE ? NULL : (void *)intern_table_get(table, index);
}

void running_sums_reset(struct running_sums *sums)
{
    *sums = (struct running_sums){sums->offset, sums->kind, sums->image, sums->words, sums->cell};
}
