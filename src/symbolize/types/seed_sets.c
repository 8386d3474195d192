#include "symbolize/types/seed_sets.h"

#include "base/order.h"

#define ENTRIES_MAX (8 << 20) // Of all sets together.

struct placed_seed {
    uint32_t first, end; // Its instructions.
    const struct seed *seed;
};

static int earlier_first(const void *left, const void *right)
{
    const struct placed_seed *a = left, *b = right;
    return ORDER(a->first, b->first) ?: ORDER(a->seed, b->seed);
}

static GArray *place_seeds(const struct flow_graph *graph, const GArray *seeds)
{
    GArray *placed = g_array_new(false, false, sizeof(struct placed_seed));
    for (guint i = 0; i < seeds->len; i++) {
        const struct seed *seed = &g_array_index(seeds, struct seed, i);
        struct placed_seed each = {flow_graph_first_from(graph, seed->low),
                                   flow_graph_first_from(graph, seed->high), seed};
        // At the target of a jump, an empty range may be meant for only the way from above.
        if (seed->low == seed->high && flow_graph_find(graph, seed->low) != NO_NODE_INDEX &&
            !graph->nodes[each.first].is_target)
            each.end++;
        if (each.first < each.end)
            g_array_append_val(placed, each);
    }
    g_array_sort(placed, earlier_first);
    return placed;
}

// A pointer to a scalar is often a view of part of something else.
static bool yields(const struct type *type, const struct type *other)
{
    return type->declared_only ||
           (!type_is_record(type) && (type_is_record(other) || type->size == 1));
}

static void add_claim(struct seed_set *set, const struct seed *seed)
{
    struct register_claim *claim = &set->claims[seed->base];
    const struct value known = register_claim_value(*claim),
                       fresh = value_pointer(seed->type, seed->offset);
    if (set->claimed & 1U << seed->base) {
        if (!claim->type || value_covers(&known, &fresh))
            return;
        if (!value_covers(&fresh, &known)) {
            const bool apart = value_lies_apart(&known, &fresh);
            if (!apart && !yields(seed->type, claim->type) && !yields(claim->type, seed->type))
                claim->type = NULL;
            // Of two that lie apart, the one that the register points into says more.
            if (!claim->type ||
                (apart ? seed->offset >= seed->type->size : yields(seed->type, claim->type)))
                return;
        }
    }
    set->claimed |= (uint16_t)(1U << seed->base);
    *claim = (struct register_claim){seed->type, seed->offset};
}

static struct seed_set *make_set(const GArray *active)
{
    struct seed_set *set = g_malloc0(sizeof *set + active->len * sizeof(struct seed *));
    for (; set->count < active->len; set->count++) {
        const struct seed *seed = g_array_index(active, struct placed_seed, set->count).seed;
        set->seeds[set->count] = seed;
        if (seed->kind == SEED_REGISTER)
            add_claim(set, seed);
    }
    return set;
}

static void activate(GArray *active, const struct placed_seed *placed)
{
    guint at = active->len;
    while (at > 0 && g_array_index(active, struct placed_seed, at - 1).seed->type->size <
                         placed->seed->type->size)
        at--;
    g_array_insert_vals(active, at, placed, 1);
}

// Returns whether any ended.
static bool drop_ended(GArray *active, uint32_t node)
{
    struct placed_seed *all = (void *)active->data;
    guint kept = 0;
    for (guint i = 0; i < active->len; i++) {
        if (all[i].end > node)
            all[kept++] = all[i];
    }
    const bool any = kept < active->len;
    g_array_set_size(active, kept);
    return any;
}

bool seed_sets_init(struct seed_sets *sets, const struct flow_graph *graph, const GArray *seeds)
{
    *sets = (struct seed_sets){g_new(const struct seed_set *, graph->count),
                               g_ptr_array_new_with_free_func(g_free)};
    g_ptr_array_add(sets->owned, sets->by_node);
    g_autoptr(GArray) placed = place_seeds(graph, seeds),
                      active = g_array_new(false, false, sizeof(struct placed_seed));
    size_t entries = 0;
    for (uint32_t node = 0, next = 0; node < graph->count && entries <= ENTRIES_MAX; node++) {
        bool changed = drop_ended(active, node) || !node;
        for (;
             next < placed->len && g_array_index(placed, struct placed_seed, next).first == node &&
             entries <= ENTRIES_MAX;
             next++, changed = true, entries += active->len)
            activate(active, &g_array_index(placed, struct placed_seed, next));
        if (changed)
            g_ptr_array_add(sets->owned, make_set(active));
        sets->by_node[node] = sets->owned->pdata[sets->owned->len - 1];
        entries += active->len;
    }
    return entries <= ENTRIES_MAX;
}
