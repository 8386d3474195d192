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
    for (size_t i = 0; i < G_N_ELEMENTS(profile->joined); i++)
        g_clear_pointer(&profile->joined[i], profile_destroy);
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

struct profile *profile_join(struct profile *profile, const struct traits *traits)
{
    struct profile **joined = &profile->joined[traits->kind - 1];
    *joined = *joined ?: profile_create(traits, &profile->collections);
    (*joined)->traits.can_have |= traits->can_have;
    return *joined;
}

void profile_finish(struct profile *profile)
{
    FOR_EACH_JOINED (each, profile) {
        cells_sort(each->cells);
        for (size_t i = 0; each != profile && each->collections.list[i].collector; i++) {
            const struct collection *own = &profile->collections.list[i];
            if (own->collector->align && collector_takes(own->collector, each->traits.kind))
                own->collector->align(own->result, each->collections.list[i].result);
        }
    }
}

uint32_t profile_cell_count(const struct profile *profile)
{
    uint32_t count = 0;
    FOR_EACH_JOINED (each, profile)
        count += cells_count(each->cells);
    return count;
}

uint32_t profile_cell_index(const struct profile *profile, const struct cell *cell)
{
    uint32_t index = (uint32_t)(cell - cells_at(profile_cells_of(profile, cell), 0));
    FOR_EACH_JOINED (each, profile)
        index += each->traits.kind < cell->kind ? cells_count(each->cells) : 0;
    return index;
}

uint64_t profile_loads_read(const struct profile *profile)
{
    uint64_t loads = 0;
    FOR_EACH_JOINED (each, profile)
        loads += each == profile ? 0 : profile_samples_read(each);
    return loads;
}

void profile_absorb(struct profile *profile, struct profile *from)
{
    for (size_t i = 0; i < G_N_ELEMENTS(from->joined); i++) {
        if (from->joined[i])
            profile_absorb(profile_join(profile, &from->joined[i]->traits), from->joined[i]);
    }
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
    for (unsigned level = 0; level < LEVEL_COUNT; level++) {
        for (unsigned metric = 0; profile->cells->by_level && metric < METRIC_COUNT; metric++) {
            struct distribution *values = &profile->levels[level].metrics[metric];
            if (!profile->cells->by_level[level][metric].count)
                continue;
            distribution_clear(values);
            distribution_merge(values, &profile->cells->by_level[level][metric]);
        }
        tally_merge(&profile->total, &profile->levels[level]);
    }
    profile->outcomes[OUTCOME_FILTERED] += hidden - profile->hidden;
    profile->outcomes[OUTCOME_USED] -= hidden - profile->hidden;
    profile->hidden = hidden;
    for (size_t i = 0; i < G_N_ELEMENTS(profile->joined); i++) {
        struct profile *joined = profile->joined[i];
        if (!joined)
            continue;
        profile_total(joined);
        tally_merge(tally_join(&profile->total, joined->traits.kind), &joined->total);
    }
}
