#include "process/jit_history.h"

#include "base/order.h"

// The starts and ends of all code cut the addresses into slices, which are the leaves of a segment
// tree. A node lists the code that covers all its slices, in order of time. So a search is quick
// however often an address was used.
struct jit_history {
    const struct jit_code *codes;
    uint32_t count;
    uint32_t *successors; // For each, the first code that was put over it, or NO_JIT_CODE.
    GArray *bounds;       // Of uint64_t, ascending. The first is 0.
    GArray **nodes;       // Of uint32_t, or NULL. Node n has the children 2n and 2n + 1.
};

static int compare_ends(const void *left, const void *right)
{
    const struct jit_code *a = left, *b = right;
    return ORDER(a->address + a->size, b->address + b->size);
}

static void find_successors(struct jit_history *history)
{
    g_autoptr(GTree) live = g_tree_new(compare_ends);
    for (uint32_t i = 0; i < history->count; i++) {
        const struct jit_code *code = &history->codes[i], start = {.address = code->address};
        for (GTreeNode *node; (node = g_tree_upper_bound(live, &start));) {
            const struct jit_code *old = g_tree_node_key(node);
            if (old->address >= code->address + code->size)
                break;
            history->successors[old - history->codes] = i;
            g_tree_remove(live, old);
        }
        history->successors[i] = NO_JIT_CODE;
        g_tree_insert(live, UNCONST(code), NULL);
    }
}

static GArray *list_bounds(const struct jit_history *history)
{
    GArray *bounds = g_array_new(false, false, sizeof(uint64_t));
    g_array_append_val(bounds, (uint64_t){0});
    for (uint32_t i = 0; i < history->count; i++) {
        const struct jit_code *code = &history->codes[i];
        const uint64_t both[] = {code->address, code->address + code->size};
        g_array_append_vals(bounds, both, 2);
    }
    g_array_sort(bounds, order_u64);
    uint64_t *all = (void *)bounds->data;
    guint kept = 1;
    for (guint i = 1; i < bounds->len; i++) {
        if (all[i] != all[kept - 1])
            all[kept++] = all[i];
    }
    return g_array_set_size(bounds, kept);
}

static size_t slice_of(const struct jit_history *history, uint64_t address)
{
    return count_up_to(history->bounds->data, sizeof address, history->bounds->len, address) - 1;
}

static void add_to_node(GArray **node, uint32_t index)
{
    *node = *node ?: g_array_new(false, false, sizeof index);
    g_array_append_val(*node, index);
}

struct jit_history *jit_history_create(GArray *list)
{
    G_STATIC_ASSERT(offsetof(struct jit_code, time) == 0);
    g_array_sort(list, order_u64); // It is stable, so of equal times the later in the file wins.
    struct jit_history *history = g_new(struct jit_history, 1);
    *history =
        (struct jit_history){(const void *)list->data, list->len, g_new(uint32_t, list->len)};
    find_successors(history);
    history->bounds = list_bounds(history);
    const size_t leaves = history->bounds->len;
    history->nodes = g_new0(GArray *, 2 * leaves);
    for (uint32_t i = 0; i < history->count; i++) {
        const struct jit_code *code = &history->codes[i];
        size_t low = leaves + slice_of(history, code->address),
               high = leaves + slice_of(history, code->address + code->size);
        for (; low < high; low /= 2, high /= 2) {
            if (low % 2)
                add_to_node(&history->nodes[low++], i);
            if (high % 2)
                add_to_node(&history->nodes[--high], i);
        }
    }
    return history;
}

void jit_history_destroy(struct jit_history *history)
{
    for (size_t i = 0; i < 2 * (size_t)history->bounds->len; i++)
        g_clear_pointer(&history->nodes[i], g_array_unref);
    g_free(history->nodes);
    g_array_unref(history->bounds);
    g_free(history->successors);
    g_free(history);
}

// How many of a node's codes had come by `time`.
static guint count_until(const struct jit_history *history, const GArray *node, uint64_t time)
{
    guint low = 0;
    for (guint high = node->len; low < high;) {
        const guint middle = low + (high - low) / 2;
        if (history->codes[g_array_index(node, uint32_t, middle)].time <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint64_t death_of(const struct jit_history *history, uint32_t index)
{
    const uint32_t successor = index == NO_JIT_CODE ? index : history->successors[index];
    return successor == NO_JIT_CODE ? UINT64_MAX : history->codes[successor].time;
}

struct jit_find jit_history_find(const struct jit_history *history, uint64_t address, uint64_t time)
{
    const GArray *bounds = history->bounds;
    const size_t slice = slice_of(history, address);
    int64_t last = -1;
    uint32_t next = NO_JIT_CODE;
    for (size_t at = bounds->len + slice; at; at /= 2) {
        const GArray *node = history->nodes[at];
        const guint before = node ? count_until(history, node, time) : 0;
        if (before)
            last = MAX(last, g_array_index(node, uint32_t, before - 1));
        if (node && before < node->len)
            next = MIN(next, g_array_index(node, uint32_t, before));
    }
    struct jit_find found = {next, g_array_index(bounds, uint64_t, slice),
                             slice + 1 < bounds->len ? g_array_index(bounds, uint64_t, slice + 1)
                                                     : UINT64_MAX,
                             last < 0 ? 0 : death_of(history, (uint32_t)last),
                             next == NO_JIT_CODE ? UINT64_MAX : history->codes[next].time};
    if (last >= 0 && time < found.since) {
        found.index = (uint32_t)last;
        found.until = found.since;
        found.since = history->codes[last].time;
    }
    return found;
}

static bool holds_any(const struct jit_code *code, const GArray *addresses)
{
    const size_t below = count_up_to(addresses->data, sizeof(uint64_t), addresses->len,
                                     code->address + code->size - 1);
    return below && g_array_index(addresses, uint64_t, below - 1) >= code->address;
}

GArray *jit_history_excerpt(const struct jit_history *history, const GArray *addresses)
{
    GArray *excerpt = g_array_new(false, false, sizeof(struct jit_code));
    g_autofree bool *ends_one = g_new0(bool, history->count);
    for (uint32_t i = 0; i < history->count; i++) {
        const struct jit_code *code = &history->codes[i];
        if (holds_any(code, addresses)) {
            g_array_append_vals(excerpt, code, 1);
            if (history->successors[i] != NO_JIT_CODE)
                ends_one[history->successors[i]] = true;
        } else if (ends_one[i]) {
            const struct jit_code bare = {code->time, code->address, code->size, .name = ""};
            g_array_append_val(excerpt, bare);
        }
    }
    return excerpt;
}
