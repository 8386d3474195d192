#include "analyze/profile.h"

#include <string.h>

#define CACHE_LINE 64
// Cells lie far apart in memory. Taking this many samples a step at a time lets their misses
// overlap.
#define AT_ONCE 32

static void cell_clear(void *cell)
{
    tally_clear(&((struct cell *)cell)->tally);
}

struct profile *profile_create(const struct traits *traits, unsigned extra)
{
    struct profile *profile = g_new(struct profile, 1);
    *profile = (struct profile){
        .traits = *traits,
        .events = g_ptr_array_new(),
        .units = g_ptr_array_new(),
        .notes = g_ptr_array_new_with_free_func(g_free),
        .least_period = UINT64_MAX,
        .cells = g_array_new(false, false, sizeof(struct cell)),
        .tuples = tuples_create(PROFILE_WORDS + extra),
    };
    g_array_set_clear_func(profile->cells, cell_clear);
    return profile;
}

void profile_destroy(struct profile *profile)
{
    g_ptr_array_unref(profile->events);
    g_ptr_array_unref(profile->units);
    g_ptr_array_unref(profile->notes);
    tally_clear(&profile->total);
    for (unsigned level = 0; level < LEVEL_COUNT; level++)
        tally_clear(&profile->levels[level]);
    g_array_unref(profile->cells);
    tuples_destroy(profile->tuples);
    g_free(profile);
}

static struct cell *cell_at(const GArray *cells, uint64_t index)
{
    return &g_array_index(cells, struct cell, index);
}

static bool add_some(const struct entry *entries, size_t count)
{
    uint64_t words[AT_ONCE][PROFILE_WORDS + SAMPLE_KEYS_MAX], found[AT_ONCE];
    struct profile *profile = entries[0].profile;
    struct tuples *tuples = profile->tuples;
    GArray *cells = profile->cells;
    for (size_t i = 0; i < count; i++) {
        const struct sample *sample = &entries[i].sample;
        words[i][0] = entries[i].site.offset;
        words[i][1] = (uint64_t)entries[i].site.image->id << 24 | sample->precision << 16 |
                      sample->op << 8 | sample->level;
        memcpy(&words[i][PROFILE_WORDS], entries[i].words, sizeof entries[i].words);
        found[i] = tuples_prefetch_slot(tuples, words[i]);
    }
    for (size_t i = 0; i < count; i++) {
        const uint32_t likely = tuples_prefetch_tuple(tuples, found[i]);
        for (size_t at = 0; likely != UINT32_MAX && at < sizeof(struct tally) + CACHE_LINE - 1;
             at += CACHE_LINE)
            __builtin_prefetch((const char *)&cell_at(cells, likely)->tally +
                               MIN(at, sizeof(struct tally) - 1));
    }
    for (size_t i = 0; i < count; i++) {
        const struct sample *sample = &entries[i].sample;
        const uint32_t index = tuples_intern(tuples, words[i]);
        if (G_UNLIKELY(index == cells->len)) {
            const struct cell cell = {entries[i].site, sample->precision, sample->op, sample->level,
                                      .index = index};
            g_array_append_val(cells, cell);
        }
        tally_prefetch(&cell_at(cells, found[i] = index)->tally, sample);
    }
    for (size_t i = 0; i < count; i++)
        tally_add(&cell_at(cells, found[i])->tally, &entries[i].sample, entries[i].weight);
    return cells->len <= CELLS_MAX;
}

bool profiles_add(const struct entry *entries, size_t count)
{
    bool fitted = true;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < MIN(count, first + AT_ONCE) && entries[end].profile == entries[first].profile)
            end++;
        for (size_t i = end; i < MIN(count, end + AT_ONCE); i++) {
            __builtin_prefetch(&entries[i]);
            __builtin_prefetch(&entries[i].weight);
        }
        fitted &= add_some(entries + first, end - first);
    }
    return fitted;
}
