#include "symbolize/types/flow_graph.h"

#include "base/order.h"

#define FEATURE_TEST_LENGTH 3 // A test, a branch and a jump.

G_STATIC_ASSERT(offsetof(struct node, effect.address) == 0); // For sorting and searching.

uint32_t flow_graph_first_from(const struct flow_graph *graph, uint64_t address)
{
    return address
               ? (uint32_t)count_up_to(graph->nodes, sizeof(struct node), graph->count, address - 1)
               : 0;
}

uint32_t flow_graph_find(const struct flow_graph *graph, uint64_t address)
{
    const uint32_t index = flow_graph_first_from(graph, address);
    return index < graph->count && graph->nodes[index].effect.address == address ? index
                                                                                 : NO_NODE_INDEX;
}

// Code after bytes that are no instruction could jump anywhere, so it is all or nothing.
static bool decode_range(const struct image_facts *image, struct address_range range, GArray *nodes)
{
    const struct span code = image_facts_read_only(image, range.low);
    const uint64_t size = range.high - range.low;
    struct node node = {.successors = {NO_NODE_INDEX, NO_NODE_INDEX, NO_NODE_INDEX}};
    for (size_t at = 0; at < size && nodes->len <= INSTRUCTIONS_MAX; at += node.effect.length) {
        if (at >= code.size ||
            !effect_decode(code.bytes + at, code.size - at, range.low + at, &node.effect))
            return false;
        g_array_append_val(nodes, node);
    }
    return true;
}

static void link_feature_test(const struct flow_graph *graph, const struct image_facts *image,
                              struct node *node)
{
    struct effect effect = {.address = node->effect.constant};
    for (unsigned i = 0; i < FEATURE_TEST_LENGTH; i++) {
        const uint64_t address = effect.address + effect.length;
        const struct span code = image_facts_read_only(image, address);
        if (!effect_decode(code.bytes, code.size, address, &effect))
            return;
        if (effect.kind == EFFECT_BRANCH || effect.kind == EFFECT_JUMP)
            node->successors[effect.kind == EFFECT_JUMP ? 1 : 2] =
                flow_graph_find(graph, effect.constant);
    }
}

static void link_node(const struct flow_graph *graph, const struct function_info *function,
                      struct node *node)
{
    const struct effect *effect = &node->effect;
    const uint64_t next = effect->address + effect->length;
    const bool jumps = effect->kind == EFFECT_JUMP || effect->kind == EFFECT_BRANCH;
    const bool direct = (jumps || effect->kind == EFFECT_CALL) && effect->source == PLACE_CONSTANT;
    const uint64_t label = image_facts_jump_label(function->image, effect->address);
    if (label || (jumps && direct))
        node->successors[1] = flow_graph_find(graph, label ?: effect->constant);
    // Rust, and C with -fno-plt, call other functions through the global offset table.
    const struct got_slot slot =
        effect->kind == EFFECT_CALL && effect->memory.relative
            ? image_facts_got_slot(function->image, effect->memory.displacement)
            : (struct got_slot){0};
    const uint64_t target = direct ? effect->constant : slot.address;
    const bool leaves =
        (direct && node->successors[1] == NO_NODE_INDEX) || slot.kind == SLOT_ADDRESS;
    if (leaves && jumps && image_facts_is_feature_test(function->image, effect->constant)) {
        link_feature_test(graph, function->image, node);
    } else if (leaves) {
        node->special = image_facts_function(function->image, target);
        if (node->special.kind == FUNCTION_ORDINARY)
            node->callee = function->callee_of(function->context, effect->address, next,
                                               target < TLS_BASE || direct ? target : 0);
        else if (node->special.kind == FUNCTION_WITHOUT_DWARF) // The call site may declare it.
            node->callee = function->callee_of(function->context, effect->address, next, 0);
        node->exits = jumps;
    }
    node->exits |= effect->kind == EFFECT_RETURN || (jumps && !direct);
    const bool stops =
        (effect->kind == EFFECT_JUMP && !label) || effect->kind >= EFFECT_RETURN ||
        (effect->kind == EFFECT_CALL &&
         (node->callee.never_returns || node->special.kind == FUNCTION_NEVER_RETURNS));
    if (!stops)
        node->successors[0] = flow_graph_find(graph, next);
}

static void count_predecessors(const struct flow_graph *graph, bool traps_return)
{
    struct node *nodes = graph->nodes;
    for (uint32_t i = 0; i < graph->count; i++) {
        for (size_t k = 1; k < G_N_ELEMENTS(nodes[i].successors); k++) {
            if (nodes[i].successors[k] != NO_NODE_INDEX) {
                nodes[nodes[i].successors[k]].predecessors++;
                nodes[nodes[i].successors[k]].is_target = true;
            }
        }
    }
    for (uint32_t i = 0; i + 1 < graph->count; i++) {
        // What follows BUG() is some other block, and something jumps to that.
        if (traps_return && nodes[i].effect.kind == EFFECT_TRAP && !nodes[i + 1].is_target)
            nodes[i].successors[0] = i + 1;
        nodes[i + 1].predecessors += nodes[i].successors[0] != NO_NODE_INDEX;
    }
}

bool flow_graph_init(struct flow_graph *graph, const struct function_info *function)
{
    GArray *nodes = g_array_new(false, false, sizeof(struct node));
    const struct address_range *ranges = (const void *)function->ranges->data;
    bool decoded = function->ranges->len > 0;
    for (guint i = 0; decoded && i < function->ranges->len; i++)
        decoded = decode_range(function->image, ranges[i], nodes);
    const bool fits = nodes->len <= INSTRUCTIONS_MAX;
    g_array_set_size(nodes, decoded && fits ? nodes->len : 0);
    if (function->ranges->len > 1)
        g_array_sort(nodes, order_u64);
    graph->count = nodes->len;
    graph->nodes = (void *)g_array_free(nodes, false);
    graph->entry = graph->count ? flow_graph_find(graph, ranges[0].low) : NO_NODE_INDEX;
    for (uint32_t i = 0; i < graph->count; i++)
        link_node(graph, function, &graph->nodes[i]);
    count_predecessors(graph, image_facts_is_kernel(function->image));
    return fits;
}
