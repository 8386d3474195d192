#include "symbolize/types/union_pointer.h"

#define TARGETS_MAX 8
#define SEARCH_STEPS_MAX 200
#define LINK_SIZE_MAX (3 * WORD)

struct targets {
    const struct type *types[TARGETS_MAX]; // No two are equal.
    unsigned count, steps;
};

static bool has_target(const struct targets *targets, const struct type *type)
{
    for (unsigned i = 0; i < targets->count; i++) {
        if (type_equal(targets->types[i], type))
            return true;
    }
    return false;
}

// Adds what each pointer at an offset of `type` points to. False if there are too many.
static bool add_targets(struct targets *targets, const struct type *type, uint64_t offset)
{
    if (++targets->steps > SEARCH_STEPS_MAX)
        return false;
    if (type->kind == TYPE_POINTER && !offset && !has_target(targets, type->target)) {
        if (targets->count == TARGETS_MAX)
            return false;
        targets->types[targets->count++] = type->target;
    }
    if (type->kind == TYPE_ARRAY && type->target->size)
        return add_targets(targets, type->target, offset % type->target->size);
    if (!type_is_record(type))
        return true;
    for (uint32_t i = type_first_field_at(type, offset);
         i < type->field_count && type->fields[i].offset <= offset; i++) {
        const struct field *field = &type->fields[i];
        if (offset - field->offset < type_field_size(type, field) &&
            !add_targets(targets, type_of_field(type, field), offset - field->offset))
            return false;
    }
    return true;
}

static bool find_targets(const struct value *pointer, struct targets *targets)
{
    *targets = (struct targets){0};
    return add_targets(targets, pointer->origin, pointer->origin_offset);
}

// A few words that point to their own kind, such as the kernel's rb_node. Code goes on from one to
// the struct around it, with container_of().
static bool is_link(const struct type *type)
{
    for (uint64_t offset = 0; type->size <= LINK_SIZE_MAX && offset < type->size; offset += WORD) {
        if (type_equal(member_pointee(type, offset) ?: &void_type, type))
            return true;
    }
    return false;
}

static bool fits(const struct type *type, uint64_t offset, uint64_t stride,
                 const struct access_shape *shape)
{
    struct member_path path;
    member_path_find(type, offset, stride, shape, &path);
    return member_path_fits(&path);
}

// Whether an access that lies outside a link may be to the struct around the link. If the pointer
// was loaded from such a link, that struct is like the pointer's origin. If it was loaded from the
// head of a list or tree, it could be any struct, and in a circular list a head looks like a link.
static bool may_fit_container(const struct type *link, const struct value *address,
                              const struct access_shape *shape)
{
    for (uint64_t within = 0; within < link->size && !type_is_list_links(link); within += WORD) {
        const uint64_t start = address->origin_offset - within;
        if (type_holds(address->origin, start, 0, link))
            return fits(address->origin, start + address->offset, address->stride, shape);
    }
    return true;
}

struct value union_pointer_resolve(const struct value *address, const struct access_shape *shape)
{
    struct targets targets;
    if (!find_targets(address, &targets))
        return *address;
    const struct type *found = NULL;
    for (unsigned i = 0; i < targets.count; i++) {
        const struct type *type = targets.types[i];
        if (type->kind == TYPE_FUNCTION)
            continue;
        struct member_path path;
        member_path_find(type, address->offset, address->stride, shape, &path);
        // No access rules out a `void *` or a `char *`, or a struct whose members are not known.
        if (!type_is_record(type) || type->declared_only)
            return *address;
        if (member_path_fits(&path)) {
            if (found || !path.exact)
                return *address;
            found = type;
        } else if (is_link(type) && may_fit_container(type, address, shape)) {
            return *address;
        }
    }
    return found ? (struct value){VALUE_POINTER, .offset = address->offset, address->stride,
                                  .type = found}
                 : *address;
}

bool union_pointer_may_be(const struct value *pointer, const struct value *typed)
{
    struct targets targets;
    return value_is_typed(typed) && pointer->offset == typed->offset && !pointer->stride &&
           find_targets(pointer, &targets) && has_target(&targets, typed->type);
}
