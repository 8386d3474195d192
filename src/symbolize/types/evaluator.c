#include "symbolize/types/evaluator.h"

#include "symbolize/types/member_path.h"
#include "symbolize/types/union_pointer.h"

struct value evaluator_resolve_static(const struct evaluator *evaluator, const struct value *value)
{
    const struct function_info *function = evaluator->function;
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

static struct value constant_of(const struct evaluator *evaluator, uint64_t number)
{
    return (struct value){image_facts_is_address(evaluator->function->image, number) ? VALUE_STATIC
                                                                                     : VALUE_NUMBER,
                          number};
}

struct value evaluator_address(const struct evaluator *evaluator, uint32_t node, enum place base,
                               const struct state *state)
{
    const struct memory_operand *memory = &evaluator_effect(evaluator, node)->memory;
    struct value address = base < PLACE_REGISTERS ? state->registers[base] : value_constant(0);
    if (memory->index != PLACE_NONE)
        address = value_add(address, value_multiply(memory->index < PLACE_REGISTERS
                                                        ? state->registers[memory->index]
                                                        : value_unknown(),
                                                    memory->scale));
    address = value_add(address, memory->relative
                                     ? (struct value){VALUE_STATIC, .offset = memory->displacement}
                                     : constant_of(evaluator, memory->displacement));
    return memory->per_thread ? value_add(address, (struct value){VALUE_THREAD}) : address;
}

// Whether an address counts from the same place as a seed in memory, and if so how far from it.
static bool distance_from_seed(const struct evaluator *evaluator, const struct seed *seed,
                               const struct value *address, const struct state *state,
                               uint64_t *distance)
{
    const struct value call_frame = {VALUE_FRAME, .anchor = CALL_FRAME};
    const struct value *base = seed->base == BASE_CALL_FRAME ? &call_frame
                               : seed->in_body && evaluator->prologue_end != NO_NODE_INDEX
                                   ? &evaluator->body_stack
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
static struct value object_of_seeds(const struct evaluator *evaluator, uint32_t node,
                                    const struct value *address, bool referenced,
                                    const struct state *state)
{
    const struct seed_set *set = evaluator->seeds->by_node[node];
    struct value found = *address;
    for (uint32_t i = 0; i < set->count; i++) {
        const struct seed *seed = set->seeds[i];
        uint64_t distance;
        if (seed->kind != SEED_OBJECT || (referenced && !seed->is_referenced) ||
            !distance_from_seed(evaluator, seed, address, state, &distance) ||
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

struct value evaluator_frame_object(const struct evaluator *evaluator, uint32_t node,
                                    const struct value *address, const struct state *state)
{
    const struct value object = object_of_seeds(evaluator, node, address, false, state);
    return object.kind == VALUE_POINTER || evaluator->function->language != LANGUAGE_RUST
               ? object
               : object_of_seeds(evaluator, node, address, true, state);
}

// A register can lie outside the type that it is known by, and near another that a seed gives.
static struct value object_beside(const struct evaluator *evaluator, uint32_t node, enum place base,
                                  const struct value *address)
{
    const struct memory_operand *memory = &evaluator_effect(evaluator, node)->memory;
    const struct seed_set *set = evaluator->seeds->by_node[node];
    for (uint32_t i = 0; memory->index == PLACE_NONE && i < set->count; i++) {
        const struct seed *seed = set->seeds[i];
        if (seed->kind == SEED_REGISTER && seed->base == base &&
            seed->offset + memory->displacement < seed->type->size)
            return value_pointer(seed->type, seed->offset + memory->displacement);
    }
    return *address;
}

struct value evaluator_object(const struct evaluator *evaluator, uint32_t node, enum place base,
                              const struct state *state)
{
    struct value address = evaluator_address(evaluator, node, base, state);
    // With a stride of 1, what was added to the base may be any pointer.
    const uint64_t variable =
        address.kind == VALUE_THREAD && address.stride != 1
            ? image_facts_thread_address(evaluator->function->image, address.offset)
            : 0;
    if (variable)
        address = (struct value){VALUE_STATIC, .offset = variable, address.stride};
    if (address.kind == VALUE_FRAME)
        return evaluator_frame_object(evaluator, node, &address, state);
    if (address.kind == VALUE_POINTER && !address.stride && address.offset >= address.type->size)
        address = object_beside(evaluator, node, base, &address);
    const struct memory_operand *memory = &evaluator_effect(evaluator, node)->memory;
    if (address.origin)
        return union_pointer_resolve(
            &address, &(struct access_shape){memory->width, .is_float = memory->is_float});
    return evaluator_resolve_static(evaluator, &address);
}

struct value evaluator_declared_pointer(const struct value *object)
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

static struct value load_static(const struct evaluator *evaluator, const struct value *address,
                                unsigned size, struct value loaded)
{
    const struct image_facts *image = evaluator->function->image;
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

static struct value load(const struct evaluator *evaluator, uint32_t node,
                         const struct state *state)
{
    const struct memory_operand *memory = &evaluator_effect(evaluator, node)->memory;
    const struct value address = evaluator_address(evaluator, node, memory->base, state);
    struct value loaded = value_unknown();
    if (memory->width == WORD) {
        const struct value object = evaluator_object(evaluator, node, memory->base, state);
        loaded = evaluator_declared_pointer(&object);
    }
    if (address.kind == VALUE_STATIC)
        loaded = load_static(evaluator, &address, memory->width, loaded);
    if (memory->width != WORD)
        return loaded;
    // The first word of a thread's block points to itself.
    if (address.kind == VALUE_THREAD && !address.offset && !address.stride &&
        !image_facts_is_kernel(evaluator->function->image))
        return address;
    const struct value *spilled = address.kind == VALUE_FRAME ? state_load(state, &address) : NULL;
    if (spilled)
        loaded = value_is_typed(&loaded) ? value_claim(spilled, &loaded) : *spilled;
    const struct seed_set *set = evaluator->seeds->by_node[node];
    const struct value *named = NULL;
    struct value first;
    for (uint32_t i = 0; i < set->count && !address.stride; i++) {
        const struct seed *seed = set->seeds[i];
        uint64_t distance;
        if (seed->kind != SEED_WORD ||
            !distance_from_seed(evaluator, seed, &address, state, &distance) || distance)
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
    const struct value known = evaluator_resolve_static(evaluator, &loaded);
    return value_claim(&known, named);
}

struct value evaluator_operand(const struct evaluator *evaluator, uint32_t node, enum place place,
                               const struct state *state)
{
    if (place < PLACE_REGISTERS)
        return state->registers[place];
    if (place == PLACE_CONSTANT)
        return constant_of(evaluator, evaluator_effect(evaluator, node)->constant);
    return place == PLACE_MEMORY ? load(evaluator, node, state) : value_unknown();
}

struct value evaluator_merge(const struct evaluator *evaluator, const struct value *a,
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
    const struct value first = evaluator_resolve_static(evaluator, a),
                       second = evaluator_resolve_static(evaluator, b);
    return first.kind == VALUE_POINTER && second.kind == VALUE_POINTER
               ? value_merge(&first, &second)
           : a->kind == VALUE_UNSET || b->kind == VALUE_UNSET ? value_merge(a, b)
                                                              : value_unknown();
}
