#include "aggregate/profile.h"

#include "base/text.h"

void collections_add(struct collections *collections, const struct collector *collector,
                     const void *options)
{
    struct collection *each = collections->list;
    while (each->collector && each->collector != collector)
        each++;
    g_assert(each < collections->list + COLLECTORS_MAX);
    if (!each->collector)
        *each = (struct collection){collector, options};
}

void collections_merge(struct collections *collections, struct collections *from)
{
    for (size_t i = 0; collections->list[i].collector; i++) {
        const struct collection *own = &collections->list[i];
        if (own->result && own->collector->merge)
            own->collector->merge(own->result, from->list[i].result);
    }
}

void collections_init(struct collections *collections, const struct collections *wanted,
                      bool spanning)
{
    *collections = *wanted;
    for (struct collection *each = collections->list; each->collector; each++)
        each->result = each->collector->spans_profiles == spanning
                           ? each->collector->create(each->options)
                           : NULL;
}

void collections_clear(struct collections *collections)
{
    for (struct collection *each = collections->list; each->collector; each++)
        g_clear_pointer(&each->result, each->collector->destroy);
}

void *collections_result(const struct collections *collections, const struct collector *collector)
{
    const struct collection *each = collections->list;
    while (each->collector && each->collector != collector)
        each++;
    return each->result;
}

struct profile *profile_create(const struct traits *traits, const struct collections *wanted)
{
    struct profile *profile = g_new(struct profile, 1);
    *profile = (struct profile){*traits, g_ptr_array_new(), g_ptr_array_new(),
                                g_ptr_array_new_with_free_func(g_free), .least_weight = UINT32_MAX};
    collections_init(&profile->collections, wanted, false);
    profile->cells = profile->collections.list->result;
    return profile;
}

static void clear_totals(struct profile *profile)
{
    tally_clear(&profile->total);
    for (unsigned level = 0; level < LEVEL_COUNT; level++)
        tally_clear(&profile->levels[level]);
}

void profile_destroy(struct profile *profile)
{
    g_ptr_array_unref(profile->events);
    g_ptr_array_unref(profile->units);
    g_ptr_array_unref(profile->notes);
    clear_totals(profile);
    collections_clear(&profile->collections);
    g_free(profile);
}

static gboolean same_settings(const void *left, const void *right)
{
    const struct event *a = left, *b = right;
    return g_str_equal(a->name, b->name) && a->attr.sample_period == b->attr.sample_period;
}

void profile_take_timing(struct profile *profile, const struct traits *traits)
{
    if (profile->traits.miss_threshold || !traits->miss_threshold)
        return;
    profile->traits.miss_threshold = traits->miss_threshold;
    profile->traits.latency = traits->latency;
    profile->traits.can_have |= traits->can_have;
}

void profile_absorb(struct profile *profile, struct profile *from)
{
    profile_take_timing(profile, &from->traits);
    collections_merge(&profile->collections, &from->collections);
    for (guint i = 0; i < from->events->len; i++) {
        if (g_ptr_array_find_with_equal_func(profile->events, from->events->pdata[i], same_settings,
                                             NULL))
            continue;
        g_ptr_array_add(profile->events, from->events->pdata[i]);
        g_ptr_array_add(profile->units, from->units->pdata[i]);
    }
    for (unsigned outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        profile->outcomes[outcome] += from->outcomes[outcome];
    memset(from->outcomes, 0, sizeof from->outcomes);
    profile->sampled_time += from->sampled_time;
    from->sampled_time = 0;
    profile->least_weight = MIN(profile->least_weight, from->least_weight);
    profile->greatest_weight = MAX(profile->greatest_weight, from->greatest_weight);
    sentences_add_all(profile->notes, from->notes);
}

void profile_total(struct profile *profile)
{
    clear_totals(profile);
    uint64_t hidden = 0;
    FOR_EACH_CELL (cell, profile->cells) {
        if (cells_at(profile->cells, cells_count(profile->cells)) - cell > PREFETCH_CELLS)
            __builtin_prefetch(cell[PREFETCH_CELLS].tally.log);
        if (cell->hidden)
            hidden += cell->tally.sums.samples;
        else
            tally_add_packed(&profile->levels[cell->level], &cell->tally);
    }
    for (unsigned level = 0; level < LEVEL_COUNT; level++)
        tally_merge(&profile->total, &profile->levels[level]);
    profile->outcomes[OUTCOME_FILTERED] += hidden - profile->hidden;
    profile->outcomes[OUTCOME_USED] -= hidden - profile->hidden;
    profile->hidden = hidden;
}
