#include "symbolize/types/type.h"

#include "base/order.h"
#include "memlens/cleanup.h"

#define SEARCH_STEPS_MAX 400 // Unions multiply the places to look at.
#define ALIGNMENT_STEPS_MAX 20000
#define SCALAR_ALIGNMENT_MAX 16

const struct type void_type = {TYPE_VOID, "void", .target = &void_type, .has_fields = true};

const struct field *type_fields(const struct type *type)
{
    if (!type->has_fields) {
        struct type *filled = UNCONST(type);
        filled->has_fields = true;
        type->reader->read_fields(type->reader, filled);
    }
    return type->fields;
}

const struct type *type_of_field(const struct type *type, const struct field *field)
{
    if (!field->type)
        type->reader->read_field_type(type->reader, type, UNCONST(field));
    return field->type;
}

bool type_equal(const struct type *a, const struct type *b)
{
    for (unsigned depth = 0; a != b && a->kind == b->kind && depth < TYPE_DEPTH_MAX; depth++) {
        if (type_is_record(a))
            return a->name && a->name == b->name &&
                   (a->size == b->size || a->declared_only || b->declared_only);
        if (a->kind != TYPE_POINTER && a->kind != TYPE_ARRAY)
            return a->size == b->size;
        if (!a->elements_before != !b->elements_before)
            return false;
        a = a->elements_before ?: a->target;
        b = b->elements_before ?: b->target;
    }
    return a == b;
}

static bool is_empty(const struct type *type, unsigned depth)
{
    if (type->kind != TYPE_STRUCT || type->size > 1 || depth == TYPE_DEPTH_MAX)
        return false;
    const struct field *fields = type_fields(type);
    // Only the first base is followed, so that a cycle of them ends quickly.
    return !type->declared_only && type->size <= 1 &&
           (!type->field_count || (fields[type->field_count - 1].is_base && fields[0].is_base &&
                                   is_empty(type_of_field(type, fields), depth + 1)));
}

bool type_is_empty(const struct type *type)
{
    return is_empty(type, 0);
}

bool type_has_niche(const struct type *type)
{
    const struct type *tag = type_of_field(type, type_fields(type));
    for (uint32_t i = 1; i < type->field_count; i++) {
        const struct type *variant = type_of_field(type, &type->fields[i]);
        if (type_field_at(variant, tag->fields[0].offset))
            return true;
    }
    return false;
}

bool type_is_list_links(const struct type *type)
{
    const struct field *fields =
        type->kind == TYPE_STRUCT && type->size == 2 * sizeof(uint64_t) ? type_fields(type) : NULL;
    return fields && type->field_count == 2 &&
           type_equal(type_of_field(type, &fields[0])->target, type) &&
           type_equal(type_of_field(type, &fields[1])->target, type);
}

bool type_is_open(const struct type *type)
{
    for (unsigned depth = 0; depth < TYPE_DEPTH_MAX && !type_is_of_rust_or_go(type); depth++) {
        // Before C99, an array of one element at the end of a struct stood for an open one.
        if (type->kind == TYPE_ARRAY)
            return type->count == 0 || (depth && type->count == 1);
        const struct field *fields = type->kind == TYPE_STRUCT ? type_fields(type) : NULL;
        if (!fields || !type->field_count || type->of_library)
            return false;
        type = type_of_field(type, &fields[type->field_count - 1]);
    }
    return false;
}

// A packed struct shows in offsets and a size that are no multiples of the natural alignment.
static uint32_t lowered_to_fit(uint32_t alignment, uint64_t multiple)
{
    return (uint32_t)(multiple % alignment ? multiple & -multiple : alignment);
}

static uint32_t alignment_of(const struct type *type, unsigned depth, unsigned *steps);

static uint32_t field_alignment(const struct type *type, const struct field *field, unsigned depth,
                                unsigned *steps)
{
    const uint32_t natural =
        field->alignment ?: alignment_of(type_of_field(type, field), depth + 1, steps);
    return lowered_to_fit(natural, field->bit_size ? 0 : field->offset);
}

static uint32_t alignment_of(const struct type *type, unsigned depth, unsigned *steps)
{
    if (type->alignment || depth > TYPE_DEPTH_MAX || ++*steps > ALIGNMENT_STEPS_MAX)
        return MAX(type->alignment, 1);
    if (type->kind == TYPE_ARRAY)
        return alignment_of(type->target, depth + 1, steps);
    const struct field *fields = type_is_record(type) ? type_fields(type) : NULL;
    if (!type_is_record(type) || type->declared_only)
        return type->size ? lowered_to_fit(SCALAR_ALIGNMENT_MAX, type->size) : sizeof(uint64_t);
    uint32_t alignment = 1;
    for (uint32_t i = 0; i < type->field_count; i++) {
        const uint32_t each = field_alignment(type, &fields[i], depth, steps);
        alignment = MAX(alignment, each);
    }
    return lowered_to_fit(alignment, type->size);
}

uint32_t type_alignment(const struct type *type)
{
    return alignment_of(type, 0, &(unsigned){0});
}

uint32_t type_field_alignment(const struct type *type, const struct field *field)
{
    return field_alignment(type, field, 0, &(unsigned){0});
}

bool type_field_is_aligned(const struct type *type, const struct field *field)
{
    // rustc states the alignment of every field.
    return field->alignment && !field->is_base && type->language != LANGUAGE_RUST &&
           field->alignment > type_alignment(type_of_field(type, field));
}

uint64_t type_field_size(const struct type *type, const struct field *field)
{
    if (field->bit_size)
        return ((uint64_t)field->bit_offset + field->bit_size + 7) / 8;
    const struct type *own = type_of_field(type, field);
    const bool last = type->kind == TYPE_UNION || field == &type->fields[type->field_count - 1];
    if (last && type->kind == TYPE_STRUCT && type_is_open(type))
        return UINT64_MAX;
    if (type_is_empty(own))
        return 0;
    if (own->declared_only || own->kind == TYPE_VOID)
        return (last ? type->size : field[1].offset) - field->offset;
    return own->size;
}

uint32_t type_first_field_at(const struct type *type, uint64_t offset)
{
    const struct field *fields = type_fields(type);
    uint32_t index = (uint32_t)count_up_to(fields, sizeof *fields, type->field_count, offset);
    const uint64_t start = index ? fields[index - 1].offset : 0;
    while (index > 0 && fields[index - 1].offset == start)
        index--;
    // A bit-field may reach into the byte where the next one begins.
    return index > 0 && fields[index - 1].bit_size ? index - 1 : index;
}

const struct field *type_field_at(const struct type *type, uint64_t offset)
{
    for (uint32_t i = type_first_field_at(type, offset);
         i < type->field_count && type->fields[i].offset <= offset; i++) {
        if (offset - type->fields[i].offset < type_field_size(type, &type->fields[i]))
            return &type->fields[i];
    }
    return NULL;
}

void type_step_through(const struct type *type, uint64_t *offset, uint64_t *stride)
{
    if (!*stride || !type->size || type->size > INT64_MAX || *stride % type->size ||
        type_is_open(type))
        return;
    const int64_t within = (int64_t)*offset % (int64_t)type->size;
    *offset = (uint64_t)within + (within < 0 ? type->size : 0);
    *stride = 0;
}

static bool holds(const struct type *outer, uint64_t offset, uint64_t stride,
                  const struct type *inner, unsigned *steps)
{
    if (!offset && !stride && type_equal(outer, inner))
        return true;
    if ((int64_t)offset < 0 || ++*steps > SEARCH_STEPS_MAX)
        return false;
    if (outer->kind == TYPE_ARRAY) {
        const uint64_t size = outer->target->size;
        return size && (outer->count <= 1 || offset < outer->size) &&
               holds(outer->target, offset % size, stride % size ? stride : 0, inner, steps);
    }
    if (!type_is_record(outer))
        return false;
    for (uint32_t i = type_first_field_at(outer, offset);
         i < outer->field_count && outer->fields[i].offset <= offset; i++) {
        const struct field *field = &outer->fields[i];
        if (!field->bit_size &&
            holds(type_of_field(outer, field), offset - field->offset, stride, inner, steps))
            return true;
    }
    return false;
}

bool type_holds(const struct type *outer, uint64_t offset, uint64_t stride,
                const struct type *inner)
{
    type_step_through(outer, &offset, &stride);
    return holds(outer, offset, stride, inner, &(unsigned){0});
}
