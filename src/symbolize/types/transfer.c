#include "symbolize/types/transfer.h"

#include "symbolize/types/calling_convention.h"

#define ESCAPED_SIZE 64         // Of an object on the stack that no variable describes.
#define REPEATED_SIZE (1 << 20) // A string instruction may write any amount.

static void claim_copy(struct value *copy, const struct value *pointer)
{
    if (copy->identity.unknown != pointer->identity.unknown || copy->identity.factor != 1 ||
        (copy->kind != VALUE_NUMBER && copy->kind != VALUE_POINTER))
        return;
    struct value claim = *pointer;
    claim.offset += copy->identity.delta - pointer->identity.delta;
    *copy = value_claim(copy, &claim);
}

void transfer_claim(const struct transfer *transfer, uint32_t node, enum place place,
                    const struct value *claim, struct state *state)
{
    struct value *value = &state->registers[place];
    if (value->kind == VALUE_FRAME || value->kind == VALUE_UNSET || value->kind == VALUE_BARRIER ||
        (value_is_constant(value) && !value->offset) ||
        (value->type == claim->type && value->offset == claim->offset && !value->stride &&
         value->kind == claim->kind))
        return;
    const struct value known = evaluator_resolve_static(&transfer->evaluator, value);
    const struct value result = value_claim(&known, claim);
    if (value_equal(&result, &known))
        return;
    *value = result;
    if (result.kind != VALUE_POINTER || !result.identity.unknown || result.identity.factor != 1)
        return;
    for (unsigned i = 0; i < PLACE_REGISTERS; i++)
        claim_copy(&state->registers[i], &result);
    for (uint32_t i = 0; i < state->slot_count; i++)
        claim_copy(&state->slots[i].value, &result);
    if (transfer->namings) {
        const struct naming naming = {node, result.identity.unknown,
                                      value_add(result, value_constant(-result.identity.delta))};
        g_array_append_val(transfer->namings, naming);
    }
}

void transfer_seed(const struct transfer *transfer, uint32_t node, struct state *state)
{
    const struct seed_set *set = transfer->evaluator.seeds->by_node[node];
    for (unsigned left = set->claimed; left; left &= left - 1) {
        const enum place place = (enum place)__builtin_ctz(left);
        const struct value claim = register_claim_value(set->claims[place]);
        transfer_claim(transfer, node, place, &claim, state);
    }
}

// Where a pointer is passed or stored tells its type, if nothing else has. `pointee` may be NULL.
static void suggest(const struct transfer *transfer, uint32_t node, enum place place,
                    const struct type *pointee, struct state *state)
{
    const struct value *value = &state->registers[place];
    const struct value claim = value_pointer(pointee, 0);
    if (pointee && pointee->kind != TYPE_VOID && !type_is_empty(pointee) &&
        !value_is_typed(value) &&
        (value->kind == VALUE_POINTER || (value->kind == VALUE_NUMBER && value->stride == 1)))
        transfer_claim(transfer, node, place, &claim, state);
}

// An index is taken not to overflow 32 bits, and the addresses of a fixed image fit in them.
static struct value narrowed(struct value value, unsigned size)
{
    return size == WORD || (size == 4 && (value.kind == VALUE_NUMBER ||
                                          value.kind == VALUE_STATIC || value.kind == VALUE_TABLE))
               ? value
               : value_unknown();
}

static void note_escape(const struct transfer *transfer, uint32_t node, const struct value *address,
                        const struct state *state)
{
    const struct value object = evaluator_frame_object(&transfer->evaluator, node, address, state);
    uint64_t key[] = {address->anchor, address->offset, ESCAPED_SIZE};
    if (object.kind == VALUE_POINTER)
        key[2] = object.type->size - object.offset;
    struct frame_place *place = intern_table_at(transfer->frame_places, key);
    if (object.kind == VALUE_POINTER || !place->is_taken)
        intern_table_add(transfer->escaped, key);
    place->is_taken = true;
}

// Whether a callee may write to a slot. A large function has thousands of calls and of objects that
// escape, so each slot is compared with each object only once.
static bool has_escaped(const struct transfer *transfer, const struct slot *slot)
{
    struct frame_place *place =
        intern_table_at(transfer->frame_places, (uint64_t[]){slot->anchor, slot->offset});
    for (; !place->has_escaped && place->compared < transfer->escaped->count; place->compared++) {
        const uint64_t *object = intern_table_get(transfer->escaped, place->compared);
        place->has_escaped = slot_overlaps(slot, object[0], object[1], object[2]);
    }
    return place->has_escaped;
}

static struct value computed(const struct evaluator *evaluator, uint32_t node,
                             const struct state *state)
{
    const struct effect *effect = evaluator_effect(evaluator, node);
    if (effect->kind == EFFECT_ADDRESS)
        return evaluator_address(evaluator, node, effect->memory.base, state);
    const struct value source = evaluator_operand(evaluator, node, effect->source, state);
    if (effect->kind == EFFECT_MOVE)
        return source;
    if (effect->kind == EFFECT_MULTIPLY)
        return value_multiply(source, effect->constant);
    const struct value target = evaluator_operand(evaluator, node, effect->target, state);
    switch (effect->kind) {
    case EFFECT_ADD:
        return value_add(target, source);
    case EFFECT_SUBTRACT:
        return value_subtract(target, source);
    case EFFECT_CHOOSE:
        return evaluator_merge(evaluator, &target, &source);
    case EFFECT_MASK:
        if (effect->target == PLACE_SP) // An aligned frame lies at no fixed distance from the rest.
            return (struct value){VALUE_FRAME, .anchor = unknown_number(node, 0)};
        return (struct value){VALUE_NUMBER, .stride = effect->constant & -effect->constant};
    default:
        return value_unknown();
    }
}

static void write_memory(const struct transfer *transfer, uint32_t node, const struct value *value,
                         struct state *state)
{
    const struct effect *effect = evaluator_effect(&transfer->evaluator, node);
    const struct memory_operand *memory = &effect->memory;
    const struct value address = evaluator_address(&transfer->evaluator, node, memory->base, state);
    if (address.kind == VALUE_FRAME && value && memory->width == WORD) {
        state_store(state, &address, value);
    } else if (address.kind == VALUE_FRAME) {
        state_clobber(state, &address, memory->repeats ? REPEATED_SIZE : memory->width);
    } else if (effect->kind == EFFECT_MOVE && effect->source < PLACE_REGISTERS &&
               memory->width == WORD && !value_is_typed(&state->registers[effect->source])) {
        const struct value object =
            evaluator_object(&transfer->evaluator, node, memory->base, state);
        suggest(transfer, node, effect->source, evaluator_declared_pointer(&object).type, state);
    }
}

static void overwrite(struct state *state, uint32_t node, enum place place, struct value value)
{
    value_identify(&value, unknown_number(node, place));
    state->registers[place] = value;
}

// The descriptor is the first argument, or from Go 1.20 on the fifth of growslice().
static const struct type *described_type(const struct evaluator *evaluator,
                                         const struct callee *callee, const struct state *state)
{
    const struct function_info *function = evaluator->function;
    const struct value *first = &state->registers[PLACE_AX],
                       *descriptor =
                           first->kind == VALUE_STATIC ? first : &state->registers[PLACE_SI];
    return descriptor->kind == VALUE_STATIC && !descriptor->stride &&
                   (descriptor == first || callee->returns == RETURNS_GROWN_SLICE)
               ? function->go_type_at(function->context, descriptor->offset,
                                      callee->returns == RETURNS_MAP_VALUE)
               : NULL;
}

// Also for a jump out of the function, which only passes arguments.
static void call(const struct transfer *transfer, uint32_t node, struct state *state)
{
    const struct node *at = &transfer->evaluator.graph->nodes[node];
    const enum source_language language = transfer->evaluator.function->language;
    if (at->special.kind == FUNCTION_KEEPS_REGISTERS)
        return;
    const struct type *signature = at->callee.signature;
    const enum place through =
        at->special.kind == FUNCTION_RETPOLINE ? at->special.through : at->effect.source;
    const struct value pointer = evaluator_operand(&transfer->evaluator, node, through, state);
    if (pointer.kind == VALUE_POINTER && pointer.type->kind == TYPE_FUNCTION)
        signature = pointer.type;
    if (signature && !at->callee.may_be_rewritten) {
        const struct pointees arguments = calling_convention_arguments(language, signature);
        for (unsigned place = 0; place < PLACE_REGISTERS; place++)
            suggest(transfer, node, (enum place)place, arguments.of[place], state);
    }
    if (at->effect.kind != EFFECT_CALL)
        return;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < state->slot_count; i++) {
        if (!has_escaped(transfer, &state->slots[i]))
            state->slots[kept++] = state->slots[i];
    }
    state->slot_count = kept;
    const struct got_slot slot = image_facts_got_slot(transfer->evaluator.function->image,
                                                      state->registers[PLACE_DI].offset);
    struct pointees results =
        signature ? calling_convention_results(language, signature) : (struct pointees){0};
    if (at->callee.returns >= RETURNS_DESCRIBED_TYPE)
        results.of[PLACE_AX] = described_type(&transfer->evaluator, &at->callee, state);
    for (unsigned left = calling_convention_clobbers(language, &at->callee); left;
         left &= left - 1) {
        const enum place place = (enum place)__builtin_ctz(left);
        overwrite(state, node, place,
                  results.of[place] ? value_pointer(results.of[place], 0) : value_unknown());
    }
    if (at->callee.returns == RETURNS_BARRIER_BUFFER)
        overwrite(state, node, PLACE_R11, (struct value){VALUE_BARRIER});
    if (at->special.kind == FUNCTION_TLS_GET_ADDR && slot.kind == SLOT_TLS_MODULE)
        overwrite(state, node, PLACE_AX, (struct value){VALUE_STATIC, .offset = slot.address});
}

static void note_comparison(struct state *state, enum place place)
{
    if (place >= PLACE_REGISTERS || !state->registers[place].may_be_head)
        return;
    const uint32_t unknown = state->registers[place].identity.unknown;
    for (unsigned i = 0; i < PLACE_REGISTERS; i++) {
        if (i == place || (unknown && state->registers[i].identity.unknown == unknown))
            state->registers[i].may_be_head = false;
    }
}

static struct value pop(struct state *state)
{
    struct value *stack = &state->registers[PLACE_SP];
    const struct value *top = stack->kind == VALUE_FRAME ? state_load(state, stack) : NULL;
    const struct value popped = top ? *top : value_unknown();
    *stack = value_add(*stack, value_constant(WORD));
    return popped;
}

static void push(struct state *state, struct value value)
{
    struct value *stack = &state->registers[PLACE_SP];
    *stack = value_add(*stack, value_constant(-(uint64_t)WORD));
    if (stack->kind == VALUE_FRAME)
        state_store(state, stack, &value);
}

void transfer_run(struct transfer *transfer, uint32_t node, struct state *state)
{
    const struct effect *effect = evaluator_effect(&transfer->evaluator, node);
    enum place target = PLACE_NONE;
    struct value result = value_unknown();
    if (effect->kind >= EFFECT_MOVE && effect->kind <= EFFECT_CHOOSE) {
        target = effect->target;
        result = narrowed(computed(&transfer->evaluator, node, state), effect->size);
    } else if (effect->kind == EFFECT_COMPARE) {
        note_comparison(state, effect->target);
        note_comparison(state, effect->source);
    } else if (effect->kind == EFFECT_PUSH) {
        push(state, evaluator_operand(&transfer->evaluator, node, effect->source, state));
    } else if (effect->kind == EFFECT_POP || effect->kind == EFFECT_LEAVE) {
        if (effect->kind == EFFECT_LEAVE)
            state->registers[PLACE_SP] = state->registers[PLACE_BP];
        target = effect->kind == EFFECT_LEAVE ? PLACE_BP : effect->target;
        result = pop(state);
    } else if (effect->kind == EFFECT_CALL ||
               (effect->kind == EFFECT_JUMP && transfer->evaluator.graph->nodes[node].exits)) {
        call(transfer, node, state);
    }
    // Go sets up its frame pointer with LEA.
    const bool is_frame_pointer =
        target == PLACE_BP &&
        (effect->source == PLACE_SP || transfer->evaluator.function->language == LANGUAGE_GO);
    if (result.kind == VALUE_FRAME && target != PLACE_SP && !is_frame_pointer &&
        (effect->kind == EFFECT_ADDRESS || effect->source == PLACE_SP))
        note_escape(transfer, node, &result, state);
    value_identify(&result, unknown_number(node, target % PLACE_REGISTERS));
    if (effect->memory.writes)
        write_memory(transfer, node, target == PLACE_MEMORY ? &result : NULL, state);
    for (unsigned left = effect->overwritten & ~(1U << PLACE_SP); left; left &= left - 1)
        overwrite(state, node, (enum place)__builtin_ctz(left), value_unknown());
    if (target < PLACE_REGISTERS)
        state->registers[target] = result;
    if (node == transfer->evaluator.prologue_end)
        transfer->evaluator.body_stack = state->registers[PLACE_SP];
}
