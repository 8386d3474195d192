#include "symbolize/types/transfer.h"

#include "symbolize/types/calling_convention.h"
#include "symbolize/types/member_path.h"
#include "symbolize/types/union_pointer.h"

#define WORD 8
#define ESCAPED_SIZE 64         // Of an object on the stack that no variable describes.
#define REPEATED_SIZE (1 << 20) // A string instruction may write any amount.

static const struct effect *effect_at(const struct transfer *transfer, uint32_t node)
{
    return &transfer->graph->nodes[node].effect;
}

// A VALUE_STATIC as a pointer into its variable, where that has a type. Others stay as they are.
static struct value transfer_resolve(const struct transfer *transfer, const struct value *value)
{
    const struct function_info *function = transfer->function;
    const struct global_variable variable =
        value->kind == VALUE_STATIC ? function->variable_at(function->context, value->offset)
                                    : (struct global_variable){0};
    // A variable is no array of its own type, unlike what a pointer points to.
    if (!variable.type ||
        (value->stride && variable.type->size && value->stride % variable.type->size == 0))
        return *value;
    return (struct value){VALUE_POINTER,  .offset = value->offset - variable.start,
                          value->stride,  0,
                          variable.type,  variable.name,
                          value->identity};
}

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
    const struct value known = transfer_resolve(transfer, value);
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
    const struct seed_set *set = transfer->seeds->by_node[node];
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

static struct value constant_of(const struct transfer *transfer, uint64_t number)
{
    return (struct value){image_facts_is_address(transfer->function->image, number) ? VALUE_STATIC
                                                                                    : VALUE_NUMBER,
                          number};
}

struct value transfer_address(const struct transfer *transfer, uint32_t node, enum place base,
                              const struct state *state)
{
    const struct memory_operand *memory = &effect_at(transfer, node)->memory;
    struct value address = base < PLACE_REGISTERS ? state->registers[base] : value_constant(0);
    if (memory->index != PLACE_NONE)
        address = value_add(address, value_multiply(memory->index < PLACE_REGISTERS
                                                        ? state->registers[memory->index]
                                                        : value_unknown(),
                                                    memory->scale));
    address = value_add(address, memory->relative
                                     ? (struct value){VALUE_STATIC, .offset = memory->displacement}
                                     : constant_of(transfer, memory->displacement));
    return memory->per_thread ? value_add(address, (struct value){VALUE_THREAD}) : address;
}

// Whether an address counts from the same place as a seed in memory, and if so how far from it.
static bool distance_from_seed(const struct transfer *transfer, const struct seed *seed,
                               const struct value *address, const struct state *state,
                               uint64_t *distance)
{
    const struct value call_frame = {VALUE_FRAME, .anchor = CALL_FRAME};
    const struct value *base = seed->base == BASE_CALL_FRAME ? &call_frame
                               : seed->in_body && transfer->prologue_end != NO_NODE_INDEX
                                   ? &transfer->body_stack
                                   : &state->registers[seed->base];
    if (address->kind == VALUE_FRAME) {
        *distance = address->offset - base->offset - seed->at;
        return base->kind == VALUE_FRAME && base->anchor == address->anchor && !base->stride;
    }
    *distance = address->identity.delta - base->identity.delta - seed->at;
    return address->identity.unknown && address->identity.unknown == base->identity.unknown &&
           address->identity.factor == base->identity.factor;
}

// Variables of different scopes may share their place, and then there is no telling.
static struct value object_of_seeds(const struct transfer *transfer, uint32_t node,
                                    const struct value *address, bool referenced,
                                    const struct state *state)
{
    const struct seed_set *set = transfer->seeds->by_node[node];
    struct value found = *address;
    for (uint32_t i = 0; i < set->count; i++) {
        const struct seed *seed = set->seeds[i];
        uint64_t distance;
        if (seed->kind != SEED_OBJECT || (referenced && !seed->is_referenced) ||
            !distance_from_seed(transfer, seed, address, state, &distance) ||
            distance >= seed->type->size ||
            (address->stride && address->stride % seed->type->size == 0))
            continue;
        const struct value each = {VALUE_POINTER, .offset = distance, address->stride, 0,
                                   seed->type,    seed->name};
        if (found.kind != VALUE_POINTER)
            found = each;
        else if (!value_covers(&found, &each))
            return *address;
    }
    return found;
}

static struct value object_in_frame(const struct transfer *transfer, uint32_t node,
                                    const struct value *address, const struct state *state)
{
    const struct value object = object_of_seeds(transfer, node, address, false, state);
    return object.kind == VALUE_POINTER || transfer->function->language != LANGUAGE_RUST
               ? object
               : object_of_seeds(transfer, node, address, true, state);
}

// A register can lie outside the type that it is known by, and near another that a seed gives.
static struct value object_beside(const struct transfer *transfer, uint32_t node, enum place base,
                                  const struct value *address)
{
    const struct memory_operand *memory = &effect_at(transfer, node)->memory;
    const struct seed_set *set = transfer->seeds->by_node[node];
    for (uint32_t i = 0; memory->index == PLACE_NONE && i < set->count; i++) {
        const struct seed *seed = set->seeds[i];
        if (seed->kind == SEED_REGISTER && seed->base == base &&
            seed->offset + memory->displacement < seed->type->size)
            return value_pointer(seed->type, seed->offset + memory->displacement);
    }
    return *address;
}

struct value transfer_object(const struct transfer *transfer, uint32_t node, enum place base,
                             const struct state *state)
{
    struct value address = transfer_address(transfer, node, base, state);
    // With a stride of 1, what was added to the base may be any pointer.
    const uint64_t variable =
        address.kind == VALUE_THREAD && address.stride != 1
            ? image_facts_thread_address(transfer->function->image, address.offset)
            : 0;
    if (variable)
        address = (struct value){VALUE_STATIC, .offset = variable, address.stride};
    if (address.kind == VALUE_FRAME)
        return object_in_frame(transfer, node, &address, state);
    if (address.kind == VALUE_POINTER && !address.stride && address.offset >= address.type->size)
        address = object_beside(transfer, node, base, &address);
    const struct memory_operand *memory = &effect_at(transfer, node)->memory;
    if (address.origin)
        return union_pointer_resolve(
            &address, &(struct access_shape){memory->width, .is_float = memory->is_float});
    return transfer_resolve(transfer, &address);
}

// The pointer that the word at `object` holds by its declared type. Unknown if it is no pointer.
static struct value declared_pointer(const struct value *object)
{
    if (!value_is_typed(object))
        return value_unknown();
    struct member_path path;
    member_path_find(object->type, object->offset, object->stride, &(struct access_shape){WORD},
                     &path);
    if (!member_path_fits(&path) || !path.pointee)
        return value_unknown();
    struct value pointer = value_pointer(path.pointee, 0);
    pointer.may_be_head = type_is_list_links(path.pointee);
    const char *member =
        member_type_names_access(path.pointee) ? NULL : member_name(&path, object->object);
    // Rust and Go index a pointer to an array as they do the array, and that adds its own "[]".
    const bool indexed = path.pointee->kind == TYPE_ARRAY && type_is_of_rust_or_go(path.pointee);
    g_autofree char *pointed = member ? g_strconcat(member, indexed ? "" : "[]", NULL) : NULL;
    pointer.object = g_intern_string(pointed);
    if (path.end == END_ONE_OF && !value_is_typed(&pointer) && path.steps->offset <= UINT32_MAX) {
        pointer.origin = path.steps->type;
        pointer.origin_offset = (uint32_t)path.steps->offset;
    }
    return pointer;
}

static struct value load_static(const struct transfer *transfer, const struct value *address,
                                unsigned size, struct value loaded)
{
    const struct image_facts *image = transfer->function->image;
    const struct got_slot slot = image_facts_got_slot(image, address->offset);
    if (slot.kind == SLOT_ADDRESS && size == WORD && !address->stride)
        return (struct value){VALUE_STATIC, .offset = slot.address};
    const struct symbol *symbol =
        image_facts_is_kernel(image) ? image_facts_variable(image, address->offset) : NULL;
    if (symbol && (g_str_equal(symbol->name, "this_cpu_off") ||
                   g_str_equal(symbol->name, "__per_cpu_offset")))
        return (struct value){VALUE_THREAD};
    if (address->stride == size && size >= 4 && !value_is_typed(&loaded) &&
        image_facts_read_only(image, address->offset).size)
        return (struct value){VALUE_TABLE, .offset = address->offset, size};
    return loaded;
}

static struct value load(const struct transfer *transfer, uint32_t node, const struct state *state)
{
    const struct memory_operand *memory = &effect_at(transfer, node)->memory;
    const struct value address = transfer_address(transfer, node, memory->base, state);
    struct value loaded = value_unknown();
    if (memory->width == WORD) {
        const struct value object = transfer_object(transfer, node, memory->base, state);
        loaded = declared_pointer(&object);
    }
    if (address.kind == VALUE_STATIC)
        loaded = load_static(transfer, &address, memory->width, loaded);
    if (memory->width != WORD)
        return loaded;
    // The first word of a thread's block points to itself.
    if (address.kind == VALUE_THREAD && !address.offset && !address.stride &&
        !image_facts_is_kernel(transfer->function->image))
        return address;
    const struct value *spilled = address.kind == VALUE_FRAME ? state_load(state, &address) : NULL;
    if (spilled)
        loaded = value_is_typed(&loaded) ? value_claim(spilled, &loaded) : *spilled;
    const struct seed_set *set = transfer->seeds->by_node[node];
    const struct value *named = NULL;
    struct value first;
    for (uint32_t i = 0; i < set->count && !address.stride; i++) {
        const struct seed *seed = set->seeds[i];
        uint64_t distance;
        if (seed->kind != SEED_WORD ||
            !distance_from_seed(transfer, seed, &address, state, &distance) || distance)
            continue;
        const struct value claim = value_pointer(seed->type, seed->offset);
        if (named && type_is_record(claim.type) && !value_covers(named, &claim) &&
            !value_lies_apart(named, &claim))
            return (struct value){VALUE_CONFLICT};
        if (!named) {
            first = claim;
            named = &first;
        }
    }
    if (!named || loaded.kind == VALUE_FRAME)
        return loaded;
    const struct value known = transfer_resolve(transfer, &loaded);
    return value_claim(&known, named);
}

struct value transfer_read(const struct transfer *transfer, uint32_t node, enum place place,
                           const struct state *state)
{
    if (place < PLACE_REGISTERS)
        return state->registers[place];
    if (place == PLACE_CONSTANT)
        return constant_of(transfer, effect_at(transfer, node)->constant);
    return place == PLACE_MEMORY ? load(transfer, node, state) : value_unknown();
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
    const struct value object = object_in_frame(transfer, node, address, state);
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

static struct value computed(const struct transfer *transfer, uint32_t node,
                             const struct state *state)
{
    const struct effect *effect = effect_at(transfer, node);
    if (effect->kind == EFFECT_ADDRESS)
        return transfer_address(transfer, node, effect->memory.base, state);
    const struct value source = transfer_read(transfer, node, effect->source, state);
    if (effect->kind == EFFECT_MOVE)
        return source;
    if (effect->kind == EFFECT_MULTIPLY)
        return value_multiply(source, effect->constant);
    const struct value target = transfer_read(transfer, node, effect->target, state);
    switch (effect->kind) {
    case EFFECT_ADD:
        return value_add(target, source);
    case EFFECT_SUBTRACT:
        return value_subtract(target, source);
    case EFFECT_CHOOSE:
        return transfer_merge(transfer, &target, &source);
    case EFFECT_MASK:
        if (effect->target == PLACE_SP) // An aligned frame lies at no fixed distance from the rest.
            return (struct value){VALUE_FRAME, .anchor = unknown_number(node, 0)};
        return (struct value){VALUE_NUMBER, .stride = effect->constant & -effect->constant};
    default:
        return value_unknown();
    }
}

struct value transfer_merge(const struct transfer *transfer, const struct value *a,
                            const struct value *b)
{
    // The type that one path gives tells which member of a union the other path has loaded.
    const struct value *loaded = a->origin ? a : b, *typed = a->origin ? b : a;
    if (loaded->origin && union_pointer_may_be(loaded, typed)) {
        struct value chosen = *loaded;
        chosen.type = typed->type;
        return value_merge(typed, &chosen);
    }
    if (a->kind == b->kind && (a->kind != VALUE_STATIC || a->offset == b->offset))
        return value_merge(a, b);
    if (a->kind == VALUE_NUMBER || b->kind == VALUE_NUMBER)
        return value_merge(a, b);
    // The distance between two variables is no stride.
    const struct value first = transfer_resolve(transfer, a),
                       second = transfer_resolve(transfer, b);
    return first.kind == VALUE_POINTER && second.kind == VALUE_POINTER
               ? value_merge(&first, &second)
           : a->kind == VALUE_UNSET || b->kind == VALUE_UNSET ? value_merge(a, b)
                                                              : value_unknown();
}

static void write_memory(const struct transfer *transfer, uint32_t node, const struct value *value,
                         struct state *state)
{
    const struct effect *effect = effect_at(transfer, node);
    const struct memory_operand *memory = &effect->memory;
    const struct value address = transfer_address(transfer, node, memory->base, state);
    if (address.kind == VALUE_FRAME && value && memory->width == WORD) {
        state_store(state, &address, value);
    } else if (address.kind == VALUE_FRAME) {
        state_clobber(state, &address, memory->repeats ? REPEATED_SIZE : memory->width);
    } else if (effect->kind == EFFECT_MOVE && effect->source < PLACE_REGISTERS &&
               memory->width == WORD && !value_is_typed(&state->registers[effect->source])) {
        const struct value object = transfer_object(transfer, node, memory->base, state);
        suggest(transfer, node, effect->source, declared_pointer(&object).type, state);
    }
}

static void overwrite(struct state *state, uint32_t node, enum place place, struct value value)
{
    value_identify(&value, unknown_number(node, place));
    state->registers[place] = value;
}

// The descriptor is the first argument, or from Go 1.20 on the fifth of growslice().
static const struct type *described_type(const struct transfer *transfer,
                                         const struct callee *callee, const struct state *state)
{
    const struct function_info *function = transfer->function;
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
    const struct node *at = &transfer->graph->nodes[node];
    const enum source_language language = transfer->function->language;
    if (at->special.kind == FUNCTION_KEEPS_REGISTERS)
        return;
    const struct type *signature = at->callee.signature;
    const enum place through =
        at->special.kind == FUNCTION_RETPOLINE ? at->special.through : at->effect.source;
    const struct value pointer = transfer_read(transfer, node, through, state);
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
    const struct got_slot slot =
        image_facts_got_slot(transfer->function->image, state->registers[PLACE_DI].offset);
    struct pointees results =
        signature ? calling_convention_results(language, signature) : (struct pointees){0};
    if (at->callee.returns >= RETURNS_DESCRIBED_TYPE)
        results.of[PLACE_AX] = described_type(transfer, &at->callee, state);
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
    const struct effect *effect = effect_at(transfer, node);
    enum place target = PLACE_NONE;
    struct value result = value_unknown();
    if (effect->kind >= EFFECT_MOVE && effect->kind <= EFFECT_CHOOSE) {
        target = effect->target;
        result = narrowed(computed(transfer, node, state), effect->size);
    } else if (effect->kind == EFFECT_COMPARE) {
        note_comparison(state, effect->target);
        note_comparison(state, effect->source);
    } else if (effect->kind == EFFECT_PUSH) {
        push(state, transfer_read(transfer, node, effect->source, state));
    } else if (effect->kind == EFFECT_POP || effect->kind == EFFECT_LEAVE) {
        if (effect->kind == EFFECT_LEAVE)
            state->registers[PLACE_SP] = state->registers[PLACE_BP];
        target = effect->kind == EFFECT_LEAVE ? PLACE_BP : effect->target;
        result = pop(state);
    } else if (effect->kind == EFFECT_CALL ||
               (effect->kind == EFFECT_JUMP && transfer->graph->nodes[node].exits)) {
        call(transfer, node, state);
    }
    // Go sets up its frame pointer with LEA.
    const bool is_frame_pointer =
        target == PLACE_BP &&
        (effect->source == PLACE_SP || transfer->function->language == LANGUAGE_GO);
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
    if (node == transfer->prologue_end)
        transfer->body_stack = state->registers[PLACE_SP];
}
