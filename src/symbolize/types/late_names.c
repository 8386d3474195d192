#include "symbolize/types/late_names.h"

#include <string.h>

#define SEARCH_NODES_MAX 200

struct late_name {
    struct identity wanted; // Of the base register.
    struct register_claim found;
};

struct search {
    const struct flow_graph *graph;
    const GArray *namings;
    uint32_t *first_naming; // By node, and one more.
    uint32_t *visitors;     // By node: one more than the last node that was searched from.
};

GArray *late_names_create(uint32_t count)
{
    return g_array_set_size(g_array_new(false, true, sizeof(struct late_name)), count);
}

void late_names_reset(GArray *names)
{
    memset(names->data, 0, names->len * sizeof(struct late_name));
}

void late_names_consider(GArray *names, const struct transfer *transfer, uint32_t node,
                         const struct answer *answer, const struct state *state)
{
    const enum place base = transfer->graph->nodes[node].effect.memory.base;
    struct late_name *name = &g_array_index(names, struct late_name, node);
    if ((answer->access.untyped == UNTYPED_POINTER || answer->access.untyped == UNTYPED_MISFIT) &&
        base < PLACE_REGISTERS && !name->found.type && state->registers[base].identity.factor == 1)
        name->wanted = state->registers[base].identity;
}

static const struct value *naming_at(const struct search *search, uint32_t node, uint32_t unknown)
{
    for (uint32_t i = search->first_naming[node]; i < search->first_naming[node + 1]; i++) {
        const struct naming *naming = &g_array_index(search->namings, struct naming, i);
        if (naming->unknown == unknown)
            return &naming->pointer;
    }
    return NULL;
}

static const struct value *named_on_every_path(const struct search *search, uint32_t from,
                                               uint32_t unknown)
{
    uint32_t queue[SEARCH_NODES_MAX] = {from}, count = 1;
    const struct value *found = NULL;
    search->visitors[from] = from + 1;
    for (uint32_t i = 0; i < count; i++) {
        const struct node *node = &search->graph->nodes[queue[i]];
        const struct value *pointer = i ? naming_at(search, queue[i], unknown) : NULL;
        if (pointer && found &&
            (!type_equal(pointer->type, found->type) || pointer->offset != found->offset))
            return NULL;
        found = pointer ?: found;
        if (pointer)
            continue;
        // In a loop, the instruction that made the pointer makes the next one.
        if (node->exits || (i && queue[i] + 1 == unknown / UNKNOWNS_PER_NODE))
            return NULL;
        for (size_t k = 0; k < G_N_ELEMENTS(node->successors); k++) {
            const uint32_t next = node->successors[k];
            if (next == NO_NODE_INDEX || search->visitors[next] == from + 1)
                continue;
            if (count == SEARCH_NODES_MAX)
                return NULL;
            search->visitors[next] = from + 1;
            queue[count++] = next;
        }
    }
    return found;
}

bool late_names_settle(GArray *names, const struct flow_graph *graph, const GArray *namings)
{
    g_autofree uint32_t *first_naming = g_new(uint32_t, graph->count + 1),
                        *visitors = g_new0(uint32_t, graph->count);
    for (uint32_t node = 0, i = 0; node <= graph->count; node++) {
        while (i < namings->len && g_array_index(namings, struct naming, i).node < node)
            i++;
        first_naming[node] = i;
    }
    const struct search search = {graph, namings, first_naming, visitors};
    bool any = false;
    for (uint32_t node = 0; node < graph->count; node++) {
        struct late_name *name = &g_array_index(names, struct late_name, node);
        const struct value *pointer =
            name->wanted.unknown ? named_on_every_path(&search, node, name->wanted.unknown) : NULL;
        if (pointer)
            name->found =
                (struct register_claim){pointer->type, pointer->offset + name->wanted.delta};
        name->wanted = (struct identity){0};
        any |= pointer != NULL;
    }
    return any;
}

void late_names_apply(const GArray *names, const struct transfer *transfer, uint32_t node,
                      struct state *state)
{
    const struct register_claim found = g_array_index(names, struct late_name, node).found;
    if (found.type) {
        const struct value claim = register_claim_value(found);
        transfer_claim(transfer, node, transfer->graph->nodes[node].effect.memory.base, &claim,
                       state);
    }
}
