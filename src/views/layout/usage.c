#include "views/layout/usage.h"

#include "base/order.h"
#include "query/accesses.h"

// Of the struct's cost or samples. It is low, since only the first access to a line waits for it.
#define HOT_SHARE 0.01
#define HOT_COVERAGE 0.95
#define HOT_SAMPLES_MIN 3

static guint hash_site(const void *site)
{
    return (guint)((const struct site *)site)->offset;
}

static gboolean same_site(const void *left, const void *right)
{
    return site_equal(*(const struct site *)left, *(const struct site *)right);
}

static struct type_usage *usage_create(const struct type_layout *layout, const struct cell *cell)
{
    struct type_usage *usage = g_new(struct type_usage, 1);
    *usage = (struct type_usage){layout,
                                 cell,
                                 .members = g_new0(struct member_usage, layout->count + 1),
                                 .spans = g_array_new(false, false, sizeof(struct member_span)),
                                 .span_keys = intern_table_create(2),
                                 .cells = g_ptr_array_new(),
                                 .sites = g_hash_table_new(hash_site, same_site)};
    return usage;
}

static void member_clear(struct member_usage *member)
{
    if (member->tally)
        tally_clear(member->tally);
    g_free(member->tally);
}

static void usage_destroy(void *pointer)
{
    struct type_usage *usage = pointer;
    for (uint32_t i = 0; i < usage->layout->count; i++)
        member_clear(&usage->members[i]);
    member_clear(&usage->unplaced);
    g_free(usage->members);
    g_array_unref(usage->spans);
    intern_table_destroy(usage->span_keys);
    g_ptr_array_unref(usage->cells);
    g_hash_table_unref(usage->sites);
    g_free(usage);
}

const struct layout_member *layout_member_of(const struct type_layout *layout,
                                             const struct typed_access *access)
{
    for (uint32_t i = 0; i < layout->count; i++) {
        if (layout_is_accessed(layout, &layout->members[i], access))
            return &layout->members[i];
    }
    return NULL;
}

static void add_span(struct type_usage *usage, uint32_t index, const struct typed_access *access,
                     const struct sums *sums)
{
    const struct layout_member *member = &usage->layout->members[index];
    struct member_span span = {index, 0, member->size};
    if (member->size > LINE_SIZE && strchr(access->member, '[')) {
        usage->members[index].indexed = true;
        return;
    }
    if (!strchr(access->member, '[') || !member->size) {
        span.offset = MAX(access->offset, member->offset) - member->offset;
        const uint64_t end = access->offset + MAX(access->width, 1) - member->offset;
        span.size = MIN(end, member->size ?: end) - span.offset;
    }
    const uint32_t at = intern_table_add(usage->span_keys, (uint64_t[]){index, span.offset});
    if (at == usage->spans->len)
        g_array_append_val(usage->spans, span);
    struct member_span *known = &g_array_index(usage->spans, struct member_span, at);
    known->size = MAX(known->size, span.size);
    sums_merge(&known->sums, sums);
}

static void count_access(struct member_usage *member, const struct typed_access *access,
                         const struct cell *cell, bool begins_here)
{
    member->reads += access->reads ? cell_sampled_sums(cell)->samples : 0;
    member->writes += access->writes ? cell_sampled_sums(cell)->samples : 0;
    if (begins_here)
        tally_add_cell(member->tally = member->tally ?: g_new0(struct tally, 1), cell);
}

static void add_cell(struct type_usage *usage, const struct profile *profile,
                     const struct cell *cell, const struct typed_access *access)
{
    const struct sums *sums = cell_sampled_sums(cell);
    sums_merge(&usage->sums, sums);
    g_ptr_array_add(usage->cells, UNCONST(cell));
    g_hash_table_add(usage->sites, UNCONST(&cell->site));
    if (profile_share(profile, sums) > profile_share(profile, cell_sampled_sums(usage->costliest)))
        usage->costliest = cell;
    bool placed = false;
    for (uint32_t i = 0; i < usage->layout->count; i++) {
        if (!layout_is_accessed(usage->layout, &usage->layout->members[i], access))
            continue;
        count_access(&usage->members[i], access, cell, !placed);
        add_span(usage, i, access, sums);
        placed = true;
    }
    if (!placed)
        count_access(&usage->unplaced, access, cell, true);
}

static int more_samples_first(const void *left, const void *right)
{
    return ORDER(((const struct member_span *)right)->sums.samples,
                 ((const struct member_span *)left)->sums.samples);
}

// A struct with a hundred members in use has few that reach HOT_SHARE. So the most used spans are
// hot too, up to those that bring their samples to HOT_COVERAGE of all.
static void mark_hot_spans(struct type_usage *usage)
{
    g_array_sort(usage->spans, more_samples_first);
    struct member_span *spans = (void *)usage->spans->data;
    double all = 0, covered = 0, least = HOT_SHARE * usage->sums.samples;
    for (guint i = 0; i < usage->spans->len; i++)
        all += spans[i].sums.samples;
    for (guint i = 0; i < usage->spans->len; i++) {
        const struct sums *sums = &spans[i].sums;
        least = covered < HOT_COVERAGE * all ? MIN(least, sums->samples) : least;
        covered += sums->samples;
        spans[i].is_hot = sums->samples >= HOT_SAMPLES_MIN &&
                          (sums->samples >= least || sums_share(sums, &usage->sums) >= HOT_SHARE);
    }
}

// The cells of one site follow each other.
static GPtrArray *choose_cells(const struct profile *profile, double floor)
{
    GPtrArray *chosen = g_ptr_array_new();
    g_autoptr(GHashTable) sites = g_hash_table_new(hash_site, same_site);
    const struct cell *const last = cells_at(profile->cells, cells_count(profile->cells));
    for (const struct cell *cell = cells_at(profile->cells, 0), *end; cell < last; cell = end) {
        struct sums sums = {0};
        for (end = cell; end < last && site_equal(end->site, cell->site); end++) {
            if (!end->hidden)
                sums_merge(&sums, &end->tally.sums);
        }
        if (profile_share(profile, &sums) < floor &&
            sums.samples < floor * profile->total.sums.samples)
            continue;
        g_hash_table_add(sites, UNCONST(&cell->site));
        for (; cell < end; cell++) {
            if (!cell->hidden && precision_has_access(cell->precision))
                g_ptr_array_add(chosen, UNCONST(cell));
        }
    }
    for (uint32_t i = cells_count(profile->cells); i < profile_cell_count(profile); i++) {
        const struct cell *timed = profile_cell_at(profile, i);
        if (!timed->hidden && (floor == 0 || g_hash_table_contains(sites, &timed->site)))
            g_ptr_array_add(chosen, UNCONST(timed));
    }
    return chosen;
}

static int costlier_first(const void *left, const void *right, void *profile)
{
    const struct type_usage *a = *(struct type_usage *const *)left,
                            *b = *(struct type_usage *const *)right;
    return ORDER(profile_share(profile, &b->sums), profile_share(profile, &a->sums))
               ?: ORDER(b->sums.samples, a->sums.samples);
}

GPtrArray *type_usages_create(const struct catalog *catalog, const struct profile *profile,
                              double floor)
{
    g_autoptr(GPtrArray) cells = choose_cells(profile, floor);
    for (guint i = 0; i < cells->len; i++)
        resolver_expect_layout(catalog->resolver, ((const struct cell *)cells->pdata[i])->site);
    GPtrArray *usages = g_ptr_array_new_with_free_func(usage_destroy);
    g_autoptr(GHashTable) by_layout = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < cells->len; i++) {
        const struct cell *cell = cells->pdata[i];
        const struct type_layout *layout = resolver_layout(catalog->resolver, cell->site);
        if (!layout)
            continue;
        struct type_usage *usage = g_hash_table_lookup(by_layout, layout);
        if (!usage) {
            g_ptr_array_add(usages, usage = usage_create(layout, cell));
            g_hash_table_insert(by_layout, UNCONST(layout), usage);
        }
        add_cell(usage, profile, cell, cell_access(catalog->resolver, cell));
    }
    for (guint i = 0; i < usages->len; i++)
        mark_hot_spans(usages->pdata[i]);
    g_ptr_array_sort_with_data(usages, costlier_first, UNCONST(profile));
    return usages;
}

const char *layout_member_label(const struct layout_member *member)
{
    return member->name ?: member->type ?: "?";
}
