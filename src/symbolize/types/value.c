#include "symbolize/types/value.h"

#include <string.h>

#define ERROR_NUMBER_MAX 4095 // The kernel returns these, negated, in place of pointers.

static uint64_t magnitude(uint64_t number)
{
    return (int64_t)number < 0 ? -number : number;
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        const uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static bool same_identity(const struct identity *a, const struct identity *b)
{
    return a->unknown == b->unknown && a->factor == b->factor && a->delta == b->delta;
}

static bool same_origin(const struct value *a, const struct value *b)
{
    return a->origin == b->origin && a->origin_offset == b->origin_offset;
}

bool value_equal(const struct value *a, const struct value *b)
{
    return a->kind == b->kind && a->may_be_head == b->may_be_head && a->offset == b->offset &&
           a->stride == b->stride && a->anchor == b->anchor && a->type == b->type &&
           a->object == b->object && same_origin(a, b) && same_identity(&a->identity, &b->identity);
}

void value_identify(struct value *value, uint32_t unknown)
{
    if (value->identity.unknown || value_is_constant(value) || value->kind == VALUE_FRAME)
        return;
    value->identity = value->kind == VALUE_NUMBER
                          ? (struct identity){unknown, value->stride, value->offset}
                          : (struct identity){unknown, 1, 0};
}

static struct value number_of(struct identity identity)
{
    return identity.factor ? (struct value){VALUE_NUMBER, .offset = identity.delta,
                                            magnitude(identity.factor), .identity = identity}
                           : value_constant(identity.delta);
}

struct value value_add(struct value a, struct value b)
{
    if (b.kind != VALUE_NUMBER && (a.kind == VALUE_NUMBER || a.kind == VALUE_THREAD))
        return b.kind == VALUE_THREAD && a.kind == VALUE_THREAD ? value_unknown() : value_add(b, a);
    if (value_is_constant(&a) && !value_is_constant(&b))
        return value_add(b, a);
    if (a.kind == VALUE_STATIC && b.kind == VALUE_TABLE)
        return value_add(b, a);
    if (a.kind == VALUE_TABLE) {
        a.anchor += b.offset;
        a.identity = (struct identity){0};
        return b.kind == VALUE_STATIC && !b.stride ? a : value_unknown();
    }
    // No program adds two pointers. Where LLVM turns a loop's pointer into a distance from the
    // array's start, it may still describe that register as the pointer.
    if (value_is_typed(&a) && value_is_typed(&b) && type_equal(a.type, b.type) && !a.offset &&
        !b.offset && a.type->size)
        b = (struct value){VALUE_NUMBER, .stride = common_divisor(a.type->size, b.stride)};
    // An address keeps its type when it is moved to the copy of one thread or CPU.
    const bool moved =
        b.kind == VALUE_THREAD && (a.kind == VALUE_POINTER || a.kind == VALUE_STATIC);
    if (b.kind != VALUE_NUMBER && !moved)
        return value_unknown();
    if (a.kind == VALUE_NUMBER && a.identity.unknown && a.identity.unknown == b.identity.unknown)
        return number_of((struct identity){a.identity.unknown,
                                           a.identity.factor + b.identity.factor,
                                           a.identity.delta + b.identity.delta});
    // An index such as i - 4 is not negative, so it does not lead to what lies before the array.
    if (a.kind != VALUE_NUMBER && b.kind == VALUE_NUMBER && b.stride && (int64_t)b.offset < 0)
        b.offset = (b.stride - -b.offset % b.stride) % b.stride;
    a.offset += a.kind == VALUE_UNSET || a.kind == VALUE_CONFLICT ? 0 : b.offset;
    a.stride = common_divisor(a.stride, b.stride);
    if (value_is_constant(&b) && a.identity.unknown)
        a.identity.delta += b.offset;
    else
        a.identity = (struct identity){0};
    return a;
}

struct value value_subtract(struct value a, struct value b)
{
    if (b.kind == VALUE_NUMBER)
        return value_add(a, value_multiply(b, UINT64_MAX));
    // The distance between two elements of an array.
    const bool elements = value_is_typed(&a) && value_is_typed(&b) && type_equal(a.type, b.type) &&
                          a.offset == b.offset && a.type->size;
    return elements
               ? (struct value){VALUE_NUMBER, .stride = common_divisor(
                                                  common_divisor(a.type->size, a.stride), b.stride)}
               : value_unknown();
}

struct value value_multiply(struct value value, uint64_t factor)
{
    if (factor == 1)
        return value;
    if (value.kind != VALUE_NUMBER)
        return (struct value){VALUE_NUMBER, .stride = magnitude(factor)};
    if (value.identity.unknown)
        return number_of((struct identity){value.identity.unknown, value.identity.factor * factor,
                                           value.identity.delta * factor});
    return (struct value){VALUE_NUMBER, .offset = value.offset * factor,
                          magnitude(value.stride * factor)};
}

static bool is_no_pointer(const struct value *value)
{
    return value_is_constant(value) && -value->offset <= ERROR_NUMBER_MAX;
}

// The largest part of what `a` points to that `b` has at the same place, such as a list_head.
static struct value common_part(const struct value *a, const struct value *b)
{
    struct value part = value_pointer(a->type, a->offset);
    uint64_t stride = a->stride;
    type_step_through(part.type, &part.offset, &stride);
    for (unsigned depth = 0; depth < TYPE_DEPTH_MAX && (int64_t)part.offset >= 0; depth++) {
        if (!stride && type_holds(b->type, b->offset - part.offset, b->stride, part.type))
            return part;
        const struct type *type = part.type;
        if (type->kind == TYPE_ARRAY && type->target->size) {
            part = value_pointer(type->target, part.offset % type->target->size);
            type_step_through(part.type, &part.offset, &stride);
            continue;
        }
        const uint32_t first =
            type->kind == TYPE_STRUCT ? type_first_field_at(type, part.offset) : 0;
        const struct field *field = NULL;
        for (uint32_t i = first; type->kind == TYPE_STRUCT && i < type->field_count &&
                                 type->fields[i].offset <= part.offset;
             i++) {
            if (part.offset - type->fields[i].offset < type_field_size(type, &type->fields[i]))
                field = &type->fields[i];
        }
        if (!field)
            break;
        part = value_pointer(type_of_field(type, field), part.offset - field->offset);
    }
    return value_unknown();
}

static struct value merge_meanings(const struct value *a, const struct value *b)
{
    if (a->kind == VALUE_POINTER && b->kind == VALUE_POINTER && !type_equal(a->type, b->type)) {
        if (value_covers(a, b))
            return *b;
        return value_covers(b, a) ? *a : common_part(a, b);
    }
    if (a->kind == b->kind && a->anchor == b->anchor &&
        (a->kind != VALUE_TABLE || a->offset == b->offset)) {
        struct value merged = *a;
        merged.stride =
            common_divisor(common_divisor(a->stride, b->stride), magnitude(a->offset - b->offset));
        merged.object = a->object == b->object ? a->object : NULL;
        merged.origin = same_origin(a, b) ? a->origin : NULL;
        return merged;
    }
    if (b->kind == VALUE_UNSET || (is_no_pointer(b) && a->kind != VALUE_TABLE))
        return *a;
    if (a->kind == VALUE_UNSET || (is_no_pointer(a) && b->kind != VALUE_TABLE))
        return *b;
    return value_unknown();
}

struct value value_merge(const struct value *a, const struct value *b)
{
    struct value merged = merge_meanings(a, b);
    merged.may_be_head = a->may_be_head || b->may_be_head;
    merged.identity =
        same_identity(&a->identity, &b->identity) ? a->identity : (struct identity){0};
    return merged;
}

bool value_covers(const struct value *outer, const struct value *inner)
{
    return type_holds(outer->type, outer->offset - inner->offset, outer->stride, inner->type);
}

bool value_lies_apart(const struct value *a, const struct value *b)
{
    const uint64_t distance = a->offset - b->offset; // From the start of `a` to that of `b`.
    const struct value *first = (int64_t)distance < 0 ? b : a;
    return !a->stride && !b->stride && first->type->size &&
           magnitude(distance) >= first->type->size;
}

struct value value_claim(const struct value *known, const struct value *claim)
{
    struct value result = *claim;
    result.identity = known->identity;
    result.may_be_head = known->may_be_head;
    if (known->kind != VALUE_POINTER || claim->kind != VALUE_POINTER)
        return result;
    // A hash table finds its elements from a pointer to their end, where its control bytes begin.
    if (value_covers(known, claim) || (known->type->elements_before && !known->stride))
        return *known;
    const uint64_t size = claim->type->size;
    if (type_equal(known->type, claim->type)) {
        // It has moved on to another element.
        if (size && magnitude(known->offset - claim->offset) % size == 0)
            result.stride = size;
    } else if (type_is_record(known->type) && !known->stride && known->offset < known->type->size) {
        const bool inside = known->offset - claim->offset < known->type->size;
        // A pointer to bytes may be a view of anything.
        const bool vague = (type_is_scalar(claim->type) && size == 1) || claim->type->declared_only;
        if ((vague && inside) || value_lies_apart(known, claim))
            return *known;
    }
    if (!type_is_record(known->type) && !type_is_record(claim->type))
        result.object = known->object;
    return result;
}

void state_init(struct state *state, struct value stack_pointer)
{
    for (unsigned i = 0; i < PLACE_REGISTERS; i++)
        state->registers[i] = value_unknown();
    state->registers[PLACE_SP] = stack_pointer;
    state->slot_count = 0;
}

void state_forget(struct state *state)
{
    const struct value frame_pointer = state->registers[PLACE_BP];
    state_init(state, state->registers[PLACE_SP]);
    if (frame_pointer.kind == VALUE_FRAME)
        state->registers[PLACE_BP] = frame_pointer;
}

const struct value *state_load(const struct state *state, const struct value *address)
{
    for (uint32_t i = 0; !address->stride && i < state->slot_count; i++) {
        if (state->slots[i].offset == address->offset && state->slots[i].anchor == address->anchor)
            return &state->slots[i].value;
    }
    return NULL;
}

void state_clobber(struct state *state, const struct value *address, uint64_t size)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < state->slot_count; i++) {
        if (!slot_overlaps(&state->slots[i], address->anchor, address->offset, size))
            state->slots[kept++] = state->slots[i];
    }
    state->slot_count = kept;
}

void state_store(struct state *state, const struct value *address, const struct value *value)
{
    const struct slot slot = {address->anchor, address->offset, *value};
    state_clobber(state, address, WORD);
    if (address->stride)
        return;
    if (state->slot_count == SLOTS_MAX) {
        // The oldest that holds no pointer makes room, or else the oldest.
        uint32_t victim = 0;
        while (victim < SLOTS_MAX && state->slots[victim].value.kind != VALUE_NUMBER)
            victim++;
        victim %= SLOTS_MAX;
        memmove(&state->slots[victim], &state->slots[victim + 1],
                (--state->slot_count - victim) * sizeof slot);
    }
    state->slots[state->slot_count++] = slot;
}
