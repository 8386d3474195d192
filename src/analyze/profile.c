#include "analyze/profile.h"

#include "base/text.h"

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
    g_clear_pointer(&profile->timeline, timeline_destroy);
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
        words[i][1] = (uint64_t)entries[i].path << 32 | entries[i].site.image->id << 8 |
                      sample->precision << 6 | sample->op << 4 | sample->level;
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
            const struct cell cell = {entries[i].site, sample->precision,       sample->op,
                                      sample->level,   .path = entries[i].path, .index = index};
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

// Leaves `cell` empty.
static void take_cell(GArray *cells, struct tuples *tuples, struct cell *cell,
                      const uint64_t *words)
{
    const uint32_t index = tuples_intern(tuples, words);
    if (index < cells->len) {
        tally_merge(&cell_at(cells, index)->tally, &cell->tally);
        tally_clear(&cell->tally);
        return;
    }
    g_array_append_vals(cells, cell, 1);
    cell_at(cells, index)->index = index;
    cell->tally = (struct tally){0};
}

static gboolean same_settings(const void *left, const void *right)
{
    const struct event *a = left, *b = right;
    return g_str_equal(a->name, b->name) && a->attr.sample_period == b->attr.sample_period;
}

bool profile_absorb(struct profile *profile, struct profile *from)
{
    for (guint i = 0; i < from->cells->len; i++)
        take_cell(profile->cells, profile->tuples, cell_at(from->cells, i),
                  tuples_get(from->tuples, i));
    for (guint i = 0; i < from->events->len; i++) {
        if (g_ptr_array_find_with_equal_func(profile->events, from->events->pdata[i], same_settings,
                                             NULL))
            continue;
        g_ptr_array_add(profile->events, from->events->pdata[i]);
        g_ptr_array_add(profile->units, from->units->pdata[i]);
    }
    for (unsigned outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        profile->outcomes[outcome] += from->outcomes[outcome];
    profile->least_period = MIN(profile->least_period, from->least_period);
    profile->greatest_period = MAX(profile->greatest_period, from->greatest_period);
    sentences_add_all(profile->notes, from->notes);
    if (profile->timeline)
        timeline_absorb(profile->timeline, from->timeline);
    return profile->cells->len <= CELLS_MAX;
}

void profile_sift(struct profile *profile,
                  bool (*keeps)(void *context, const struct profile *profile, struct cell *cell),
                  void *context)
{
    GArray *cells = g_array_new(false, false, sizeof(struct cell));
    struct tuples *tuples = tuples_create(tuples_width(profile->tuples));
    g_array_set_clear_func(cells, cell_clear);
    for (guint i = 0; i < profile->cells->len; i++) {
        if (keeps(context, profile, cell_at(profile->cells, i)))
            take_cell(cells, tuples, cell_at(profile->cells, i), tuples_get(profile->tuples, i));
    }
    g_array_unref(profile->cells);
    tuples_destroy(profile->tuples);
    profile->cells = cells;
    profile->tuples = tuples;
}
