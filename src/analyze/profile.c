#include "analyze/profile.h"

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
    g_array_unref(profile->cells);
    tuples_destroy(profile->tuples);
    g_free(profile);
}

struct cell *profile_cell(struct profile *profile, struct site site, const struct sample *sample,
                          uint64_t *words)
{
    words[0] = site.offset;
    words[1] = (uint64_t)site.image->id << 24 | sample->precision << 16 | sample->op << 8 |
               sample->level;
    const uint32_t index = tuples_intern(profile->tuples, words);
    if (G_UNLIKELY(index == profile->cells->len)) {
        const struct cell cell = {site, sample->precision, sample->op, sample->level,
                                  .index = index};
        g_array_append_val(profile->cells, cell);
    }
    return &g_array_index(profile->cells, struct cell, index);
}
