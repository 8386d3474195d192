#include "views/diff/heap_sites.h"

#include "base/order.h"

#define SITES_MAX 100  // In one function. More are not paired.
#define SAMPLES_MIN 10 // A library with fewer may be missing from another run by chance.

struct heap_site {
    int64_t line;
    const char *name;
};

static int by_line(const void *left, const void *right)
{
    return ORDER(((const struct heap_site *)left)->line, ((const struct heap_site *)right)->line);
}

// The sites of one build, under their function.
static GHashTable *sites_by_function(const struct view_input *runs, size_t count,
                                     const struct key *key, unsigned build)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    GHashTable *functions =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_array_unref);
    for (const struct view_input *run = runs; run < runs + count; run++) {
        const uint32_t cells = run->build == build ? profile_cell_count(run->profile) : 0;
        for (uint32_t i = 0; i < cells; i++) {
            const struct cell *cell = profile_cell_at(run->profile, i);
            if (cell->hidden)
                continue;
            const struct object *object =
                pointer_in(key_of_cell(key, run->catalog, run->profile, cell).second);
            if (!object || !g_hash_table_add(seen, UNCONST(object->name)))
                continue;
            GArray *sites = g_hash_table_lookup(functions, object->function);
            if (!sites)
                g_hash_table_insert(functions, UNCONST(object->function),
                                    sites = g_array_new(false, false, sizeof(struct heap_site)));
            g_array_append_val(sites, ((struct heap_site){object->line, object->name}));
        }
    }
    return functions;
}

static const struct heap_site *site_at(const GArray *sites, int64_t line)
{
    return bsearch(&(struct heap_site){line}, sites->data, sites->len, sizeof(struct heap_site),
                   by_line);
}

// The move that makes most lines fall on each other, and of those the shortest.
static int64_t best_shift(const GArray *before, const GArray *after)
{
    int64_t best = 0;
    unsigned most = 0;
    for (guint i = 0; after->len && i < before->len * after->len; i++) {
        const int64_t shift = g_array_index(after, struct heap_site, i % after->len).line -
                              g_array_index(before, struct heap_site, i / after->len).line;
        unsigned hits = 0;
        for (guint k = 0; k < after->len; k++)
            hits += site_at(before, g_array_index(after, struct heap_site, k).line - shift) != NULL;
        if (hits > most || (hits == most && ABS(shift) < ABS(best))) {
            most = hits;
            best = shift;
        }
    }
    return best;
}

// With as many sites on both sides, they pair in order. A new site must match no old name.
static void pair(GArray *before, GArray *after, GHashTable *moves)
{
    g_array_sort(before, by_line);
    g_array_sort(after, by_line);
    const int64_t shift = before->len == after->len ? 0 : best_shift(before, after);
    for (guint i = 0; i < after->len; i++) {
        const struct heap_site *site = &g_array_index(after, struct heap_site, i);
        const struct heap_site *old = before->len == after->len
                                          ? &g_array_index(before, struct heap_site, i)
                                          : site_at(before, site->line - shift);
        g_hash_table_insert(moves, UNCONST(site->name),
                            old ? g_strdup(old->name) : g_strconcat("new ", site->name, NULL));
    }
}

// Whether it has user code of a build id that the first run lacks.
static bool is_rebuilt(const struct view_input *runs, size_t run)
{
    g_autoptr(GHashTable) ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    uint64_t samples = 0;
    FOR_EACH_CELL (cell, runs->profile->cells) {
        const struct build_id id = image_build_id(cell->site.image);
        if (id.size && g_hash_table_add(known, UNCONST(cell->site.image)))
            g_hash_table_add(ids, build_id_text(&id));
    }
    FOR_EACH_CELL (cell, runs[run].profile->cells) {
        const struct build_id id = image_build_id(cell->site.image);
        g_autofree char *text = build_id_text(&id);
        if (cell->site.image->kind == IMAGE_FILE && !g_hash_table_contains(ids, text))
            samples += cell->tally.sums.samples;
    }
    return samples >= SAMPLES_MIN;
}

GPtrArray *heap_sites_pair(const struct view_input *runs, size_t count, const struct key *key)
{
    GPtrArray *all = g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);
    g_autoptr(GHashTable) first = sites_by_function(runs, count, key, runs->build);
    g_autoptr(GHashTable) by_build =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
    for (size_t run = 0; run < count; run++) {
        GHashTable *moves = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
        g_ptr_array_add(all, moves);
        if (!g_hash_table_size(first) || runs[run].build == runs->build || !is_rebuilt(runs, run))
            continue;
        GHashTable *later = g_hash_table_lookup(by_build, GUINT_TO_POINTER(runs[run].build));
        if (!later)
            g_hash_table_insert(by_build, GUINT_TO_POINTER(runs[run].build),
                                later = sites_by_function(runs, count, key, runs[run].build));
        GHashTableIter each;
        void *function, *sites;
        for (g_hash_table_iter_init(&each, later);
             g_hash_table_iter_next(&each, &function, &sites);) {
            GArray *before = g_hash_table_lookup(first, function), *after = sites;
            if (before && MAX(before->len, after->len) <= SITES_MAX)
                pair(before, after, moves);
        }
    }
    return all;
}
