#include "symbolize/types/analysis.h"

#include "base/order.h"
#include "symbolize/types/transfer.h"

#include <string.h>

#define STEPS_MAX (3 << 20)
#define MERGE_STEPS 8 // A merge costs about as much as so many instructions.
#define ROUNDS_MAX 3
#define TABLE_ENTRIES_MAX 4096
#define SEARCH_NODES_MAX 200

struct instruction {
    uint64_t address;
    uint32_t answer;
};

struct analysis {
    GArray *instructions;   // Those that access memory, by address. NULL past a limit.
    struct answer *answers; // Each distinct one once.
};

// All jumps through one table lead to it, and it leads to their targets.
struct jump_table {
    struct value entry;
    GArray *targets; // Of uint32_t.
    struct state state;
    bool pending;
};

struct visit {
    struct state *state;      // Before the first instruction of a block. NULL until it is reached.
    struct jump_table *table; // That an indirect jump goes through.
    bool begins_block, is_join, reached;
};

struct solver {
    struct transfer transfer;
    struct visit *visits; // By node.
    bool *pending; // By node: its block must run again. Most do not, and memchr() skips those.
    GPtrArray *tables;
    struct late_name *late_names; // By node.
    uint64_t steps;
    bool unresolved; // A jump may lead to any block, so no block trusts those before it.
};

// The backward pass. A pointer is often used before a variable names it, or before it is passed to
// a function. That type holds for the earlier access too, if every path from there comes to it.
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

// Takes note of an access whose pointer has no type.
static void late_names_consider(struct late_name *names, const struct transfer *transfer,
                                uint32_t node, const struct answer *answer,
                                const struct state *state)
{
    const enum place base = transfer->evaluator.graph->nodes[node].effect.memory.base;
    struct late_name *name = &names[node];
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

// Looks for their types among `namings`, which are in order. Returns whether it found any.
static bool late_names_settle(struct late_name *names, const struct flow_graph *graph,
                              const GArray *namings)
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
        struct late_name *name = &names[node];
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

// Returns whether `into` changed.
static bool merge_states(struct solver *solver, struct state *into, const struct state *from)
{
    bool changed = false;
    solver->steps += MERGE_STEPS;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < PLACE_REGISTERS + into->slot_count; i++) {
        struct slot *slot = i < PLACE_REGISTERS ? NULL : &into->slots[i - PLACE_REGISTERS];
        struct value *value = slot ? &slot->value : &into->registers[i];
        const struct value *other =
            slot ? state_load(from,
                              &(struct value){VALUE_FRAME, .offset = slot->offset, 0, slot->anchor})
                 : &from->registers[i];
        if (other && !value_equal(value, other)) {
            const struct value merged = evaluator_merge(&solver->transfer.evaluator, value, other);
            changed |= !value_equal(value, &merged);
            *value = merged;
        }
        if (slot && other)
            into->slots[kept++] = *slot;
    }
    changed |= kept < into->slot_count;
    into->slot_count = kept;
    return changed;
}

static void flow_into(struct solver *solver, uint32_t node, const struct state *state)
{
    struct visit *visit = &solver->visits[node];
    if (visit->state && visit->is_join) {
        solver->pending[node] |= merge_states(solver, visit->state, state);
        return;
    }
    visit->state = visit->state ?: g_new(struct state, 1);
    *visit->state = *state;
    solver->pending[node] = true;
}

static void add_table_target(const struct solver *solver, struct jump_table *table, uint32_t node)
{
    struct visit *visit = &solver->visits[node];
    g_array_append_val(table->targets, node);
    if (!visit->begins_block && visit->reached) { // The block that it splits must flow into it.
        uint32_t before = node;
        while (!solver->visits[before].begins_block)
            before--;
        solver->pending[before] = true;
    }
    visit->begins_block = visit->is_join = true;
}

// The table is taken to end at the first entry that leads to no instruction of the function.
static struct jump_table *table_of(const struct solver *solver, const struct value *entry,
                                   const struct state *state)
{
    for (guint i = 0; i < solver->tables->len; i++) {
        struct jump_table *table = solver->tables->pdata[i];
        if (table->entry.offset == entry->offset && table->entry.anchor == entry->anchor)
            return table;
    }
    struct jump_table *table = g_new(struct jump_table, 1);
    *table = (struct jump_table){*entry, g_array_new(false, false, sizeof(uint32_t)), *state, true};
    g_ptr_array_add(solver->tables, table);
    const struct image_facts *image = solver->transfer.evaluator.function->image;
    // Entries count from the table's start, which a constant in the index may have hidden.
    const struct span bytes = image_facts_read_only(
        image,
        entry->offset - entry->anchor < 4 * TABLE_ENTRIES_MAX ? entry->anchor : entry->offset);
    for (size_t at = 0; at + entry->stride <= bytes.size && table->targets->len < TABLE_ENTRIES_MAX;
         at += entry->stride) {
        uint64_t word = 0;
        memcpy(&word, bytes.bytes + at, MIN(entry->stride, sizeof word));
        const uint64_t target =
            entry->anchor + (entry->stride == 4 ? (uint64_t)(int32_t)word : word);
        const uint32_t node = flow_graph_find(solver->transfer.evaluator.graph, target);
        if (node == NO_NODE_INDEX)
            break;
        add_table_target(solver, table, node);
    }
    return table;
}

static void table_destroy(void *table)
{
    g_array_unref(((struct jump_table *)table)->targets);
    g_free(table);
}

// Returns whether it is known where the jump leads.
static bool jump_indirectly(struct solver *solver, uint32_t node, const struct state *state)
{
    struct visit *visit = &solver->visits[node];
    const struct value to =
        evaluator_operand(&solver->transfer.evaluator, node,
                          solver->transfer.evaluator.graph->nodes[node].effect.source, state);
    if (to.kind == VALUE_TABLE)
        visit->table = table_of(solver, &to, state);
    if (visit->table)
        visit->table->pending |= merge_states(solver, &visit->table->state, state);
    if (visit->table)
        return visit->table->targets->len > 0;
    // With the return address on top of the stack, it is a tail call.
    const struct value *stack = &state->registers[PLACE_SP];
    return stack->kind != VALUE_FRAME || stack->offset == -sizeof(uint64_t);
}

// Runs a block, and passes its state on to the blocks after it. With `answers`, it fills those in
// instead. Returns false if it ends in a jump to unknown places.
static bool run_block(struct solver *solver, uint32_t node, struct answer *answers)
{
    struct transfer *transfer = &solver->transfer;
    struct state state = *solver->visits[node].state;
    if (solver->unresolved)
        state_forget(&state);
    for (unsigned i = 0; i < PLACE_REGISTERS; i++)
        value_identify(&state.registers[i], unknown_number(node, PLACE_REGISTERS + i));
    for (bool resolved = true;; node++, solver->steps++) {
        const struct node *at = &transfer->evaluator.graph->nodes[node];
        solver->visits[node].reached = true;
        transfer_seed(transfer, node, &state);
        if (solver->late_names[node].found.type) {
            const struct value claim = register_claim_value(solver->late_names[node].found);
            transfer_claim(transfer, node, at->effect.memory.base, &claim, &state);
        }
        if (answers) {
            answers[node] = answer_at(&transfer->evaluator, node, &state);
            late_names_consider(solver->late_names, transfer, node, &answers[node], &state);
        }
        if (at->effect.kind == EFFECT_JUMP && at->effect.source != PLACE_CONSTANT)
            resolved = jump_indirectly(solver, node, &state);
        transfer_run(transfer, node, &state);
        const bool goes_on =
            at->successors[0] == node + 1 && !solver->visits[node + 1].begins_block;
        for (size_t k = goes_on; !answers && k < G_N_ELEMENTS(at->successors); k++) {
            if (at->successors[k] != NO_NODE_INDEX)
                flow_into(solver, at->successors[k], &state);
        }
        if (!goes_on)
            return resolved;
    }
}

// Returns whether there was anything to do.
static bool sweep(struct solver *solver)
{
    bool any = false;
    const bool *end = solver->pending + solver->transfer.evaluator.graph->count;
    for (bool *next = solver->pending;
         solver->steps <= STEPS_MAX && (next = memchr(next, true, (size_t)(end - next))); next++) {
        *next = false;
        run_block(solver, (uint32_t)(next - solver->pending), NULL);
        any = true;
    }
    for (guint i = 0; i < solver->tables->len && solver->steps <= STEPS_MAX; i++) {
        struct jump_table *table = solver->tables->pdata[i];
        for (guint k = 0; table->pending && k < table->targets->len; k++, any = true)
            flow_into(solver, g_array_index(table->targets, uint32_t, k), &table->state);
        table->pending = false;
    }
    solver->steps += solver->transfer.evaluator.graph->count / 64;
    return any;
}

static void start_at(struct solver *solver, uint32_t node, const struct state *state)
{
    solver->visits[node].begins_block = solver->visits[node].is_join = true;
    flow_into(solver, node, state);
    while (sweep(solver))
        continue;
}

// False if it takes too long.
static bool solve(struct solver *solver)
{
    const struct flow_graph *graph = solver->transfer.evaluator.graph;
    g_ptr_array_set_size(solver->tables, 0);
    for (uint32_t i = 0; i < graph->count; i++) {
        g_free(solver->visits[i].state);
        solver->pending[i] = false;
        solver->visits[i] = (struct visit){.begins_block = graph->nodes[i].is_target,
                                           .is_join = graph->nodes[i].predecessors > 1};
    }
    struct state state;
    state_init(&state,
               (struct value){VALUE_FRAME, .offset = -sizeof(uint64_t), .anchor = CALL_FRAME});
    start_at(solver, graph->entry, &state);
    // Exception handlers are reached from outside, with nothing known but where the frame is.
    state_init(&state, (struct value){VALUE_UNSET});
    const uint32_t body = MIN(solver->transfer.evaluator.prologue_end, graph->count - 1);
    for (uint32_t i = graph->entry; i < body; i++) {
        const struct effect *effect = &graph->nodes[i].effect;
        if (effect->kind == EFFECT_MOVE && effect->target == PLACE_BP && effect->source == PLACE_SP)
            state.registers[PLACE_BP] = state.registers[PLACE_SP];
    }
    for (uint32_t i = 0; i < graph->count && solver->steps <= STEPS_MAX; i++) {
        const enum effect_kind kind = graph->nodes[i].effect.kind;
        if (!solver->visits[i].reached && kind != EFFECT_NOP && kind != EFFECT_PADDING)
            start_at(solver, i, &state);
    }
    return solver->steps <= STEPS_MAX;
}

// Returns whether another round would know more, or must assume less.
static bool find_answers(struct solver *solver, struct answer *answers)
{
    const struct flow_graph *graph = solver->transfer.evaluator.graph;
    g_autoptr(GArray) namings = solver->transfer.namings =
        g_array_new(false, false, sizeof(struct naming));
    bool resolved = true;
    for (uint32_t i = 0; i < graph->count; i++) {
        if (solver->visits[i].state)
            resolved &= run_block(solver, i, answers);
    }
    solver->transfer.namings = NULL;
    for (uint32_t i = 0; solver->unresolved && i < graph->count; i++) {
        if (answers[i].access.untyped == UNTYPED_POINTER)
            answers[i].access.untyped = UNTYPED_UNRESOLVED_JUMP;
    }
    if (resolved || solver->unresolved)
        return late_names_settle(solver->late_names, graph, namings);
    memset(solver->late_names, 0, graph->count * sizeof *solver->late_names);
    return solver->unresolved = true;
}

static uint32_t find_prologue_end(const struct flow_graph *graph)
{
    for (uint32_t i = graph->entry; i < graph->count; i++) {
        const struct effect *effect = &graph->nodes[i].effect;
        if (effect->kind == EFFECT_SUBTRACT && effect->target == PLACE_SP)
            return i;
        if (effect->kind == EFFECT_CALL && i > graph->entry + 1) // Not __fentry__.
            break;
    }
    return NO_NODE_INDEX;
}

static struct answer *analyse(const struct function_info *function, const struct flow_graph *graph,
                              const struct seed_sets *seeds)
{
    g_autoptr(intern_table_t) escaped = intern_table_create(3),
                              places =
                                  intern_table_create_with_values(2, sizeof(struct frame_place));
    g_autoptr(GPtrArray) tables = g_ptr_array_new_with_free_func(table_destroy);
    g_autofree struct late_name *late_names = g_new0(struct late_name, graph->count);
    g_autofree struct visit *visits = g_new0(struct visit, graph->count);
    g_autofree bool *pending = g_new(bool, graph->count);
    struct solver solver = {{{function, graph, seeds, find_prologue_end(graph)}, escaped, places},
                            visits,
                            pending,
                            tables,
                            late_names};
    struct answer *answers = g_new(struct answer, graph->count);
    for (uint32_t i = 0; i < graph->count; i++)
        answers[i] = (struct answer){{UNTYPED_NO_ACCESS}};
    for (unsigned round = 1;; round++) {
        const bool was_unresolved = solver.unresolved;
        solver.steps = 0;
        if (!solve(&solver)) {
            g_clear_pointer(&answers, g_free);
            break;
        }
        if (!find_answers(&solver, answers) ||
            (round >= ROUNDS_MAX && solver.unresolved == was_unresolved))
            break;
    }
    for (uint32_t i = 0; i < graph->count; i++)
        g_free(visits[i].state);
    return answers;
}

static void keep_answers(struct analysis *analysis, const struct flow_graph *graph,
                         struct answer *answers)
{
    g_autoptr(intern_table_t) distinct = intern_table_create(7);
    analysis->instructions = g_array_new(false, false, sizeof(struct instruction));
    for (uint32_t i = 0; i < graph->count; i++) {
        const struct typed_access *access = &answers[i].access;
        if (access->untyped == UNTYPED_NO_ACCESS)
            continue;
        const uint64_t flags = (uint64_t)access->untyped << 3 | (uint64_t)access->is_record << 2 |
                               (uint64_t)access->reads << 1 | access->writes;
        const uint64_t key[] = {(uintptr_t)answers[i].type,
                                (uintptr_t)access->member,
                                access->type_size,
                                access->offset,
                                access->bits,
                                access->alternatives,
                                flags << 32 | access->width};
        const struct instruction each = {graph->nodes[i].effect.address,
                                         intern_table_add(distinct, key)};
        answers[each.answer] = answers[i];
        g_array_append_val(analysis->instructions, each);
    }
    analysis->answers = g_memdup2(answers, distinct->count * sizeof *answers);
}

struct analysis *analysis_create(const struct function_info *function)
{
    struct analysis *analysis = g_new0(struct analysis, 1);
    struct flow_graph graph;
    if (flow_graph_init(&graph, function)) {
        struct seed_sets seeds;
        g_autofree struct answer *answers = NULL;
        if (seed_sets_init(&seeds, &graph, function->seeds))
            answers = graph.count ? analyse(function, &graph, &seeds) : g_new0(struct answer, 1);
        g_ptr_array_unref(seeds.owned);
        if (answers)
            keep_answers(analysis, &graph, answers);
    }
    g_free(graph.nodes);
    return analysis;
}

void analysis_destroy(struct analysis *analysis)
{
    g_clear_pointer(&analysis->instructions, g_array_unref);
    g_free(analysis->answers);
    g_free(analysis);
}

struct answer analysis_answer(const struct analysis *analysis, uint64_t address)
{
    if (!analysis->instructions)
        return (struct answer){{UNTYPED_TOO_LARGE}};
    const struct instruction *all = (const void *)analysis->instructions->data;
    const size_t count = count_up_to(all, sizeof *all, analysis->instructions->len, address);
    return count && all[count - 1].address == address ? analysis->answers[all[count - 1].answer]
                                                      : (struct answer){{UNTYPED_NO_ACCESS}};
}
