#include "symbolize/types/member_path.h"

#include <glib.h>
#include <inttypes.h>

#define VECTOR_WIDTH_MIN 16
#define UNION_TRIES_MAX 200
#define ALTERNATIVES_MAX 3
#define LARGE_ARRAY_MIN 1024 // Elements.
#define LARGE_ARRAY_REACH 8  // Bytes.

struct descent {
    const struct access_shape *shape;
    unsigned tries;
};

static enum path_end descend(struct descent *descent, uint64_t stride, struct member_path *path);

static enum path_end enter(struct descent *descent, struct path_step step, uint64_t stride,
                           struct member_path *path)
{
    if (path->depth == TYPE_DEPTH_MAX)
        return END_MISFIT;
    path->steps[path->depth++] = step;
    return descend(descent, stride, path);
}

static enum path_end enter_array(struct descent *descent, uint64_t stride, struct member_path *path)
{
    const struct path_step at = path->steps[path->depth - 1];
    const struct type *element = at.type->target;
    const uint64_t width = descent->shape->width;
    if (!element->size)
        return END_MISFIT;
    if (stride && stride % element->size == 0) {
        // A compiler turns next[i - 3] into an offset late in whatever comes before `next`.
        if (at.type->count > 1 && at.offset / element->size > at.type->count / 4)
            return END_MISFIT;
        if (width > element->size && width < VECTOR_WIDTH_MIN && element->size == 1 &&
            !type_is_of_rust_or_go(element))
            return END_MISFIT;
        stride = 0;
    }
    return enter(descent, (struct path_step){element, NULL, at.offset % element->size}, stride,
                 path);
}

static bool uses_bits(const struct field *field, uint64_t offset, uint64_t bits)
{
    for (unsigned bit = 0; bit < 64; bit++) {
        if (bits >> bit & 1 &&
            (offset - field->offset) * 8 + bit - field->bit_offset < field->bit_size)
            return true;
    }
    return false;
}

static enum path_end enter_struct(struct descent *descent, uint64_t stride,
                                  struct member_path *path)
{
    const struct path_step at = path->steps[path->depth - 1];
    const struct access_shape *shape = descent->shape;
    bool any_bit_field = false;
    uint64_t touched = 0, used = 0; // The second is without those that the bits rule out.
    path->first = type_first_field_at(at.type, at.offset);
    for (uint32_t i = 0; i < CHOSEN_MAX && path->first + i < at.type->field_count; i++) {
        const struct field *field = &at.type->fields[path->first + i];
        if (field->offset >= at.offset + shape->width)
            break;
        const uint64_t size = type_field_size(at.type, field);
        if (!size || (field->offset <= at.offset && at.offset - field->offset >= size))
            continue;
        // A class may put its own members in the padding at the end of its base.
        if (touched && field->offset <= at.offset && !field->bit_size && !any_bit_field)
            touched = used = 0;
        const struct field whole = {field->offset, .bit_size = (uint32_t)MIN(size, 1 << 20) * 8};
        touched |= UINT64_C(1) << i;
        if (uses_bits(field->bit_size ? field : &whole, at.offset, shape->bits))
            used |= UINT64_C(1) << i;
        any_bit_field |= field->bit_size > 0;
    }
    path->chosen = any_bit_field && used ? used : touched;
    if (!path->chosen)
        return stride ? END_MISFIT : END_PADDING;
    const struct field *field =
        &at.type->fields[path->first + (uint32_t)__builtin_ctzll(path->chosen)];
    if (__builtin_popcountll(path->chosen) == 1 && !field->bit_size && field->offset <= at.offset)
        return enter(
            descent,
            (struct path_step){type_of_field(at.type, field), field, at.offset - field->offset},
            stride, path);
    path->exact = any_bit_field && !shape->is_float;
    return stride ? END_MISFIT : any_bit_field ? END_ONE_OF : END_SPAN;
}

static const char *last_name(const struct member_path *path)
{
    const struct field *field = path->end == END_WHOLE ? path->steps[path->depth - 1].field : NULL;
    return field ? field->name : NULL;
}

// Members that match the access's width and register class win over those that only hold it.
static enum path_end enter_union(struct descent *descent, uint64_t stride, struct member_path *path)
{
    const struct path_step at = path->steps[path->depth - 1];
    struct member_path best = {END_MISFIT};
    uint64_t chosen = 0;
    bool one_name = false;
    const struct type *pointee = NULL;
    for (uint32_t i = 0; i < at.type->field_count; i++) {
        const struct field *field = &at.type->fields[i];
        const struct type *type = type_of_field(at.type, field);
        if (i == CHOSEN_MAX || ++descent->tries > UNION_TRIES_MAX) {
            path->chosen = 0;
            return stride ? END_MISFIT : END_ONE_OF;
        }
        if (at.offset >= type->size && !type_is_open(type))
            continue;
        struct member_path each = *path;
        each.end = enter(descent, (struct path_step){type, field, at.offset}, stride, &each);
        if (!member_path_fits(&each) || each.end == END_PADDING || each.exact < best.exact)
            continue;
        // No variant has data where a tag has bytes of its own. A wider access copies both.
        const struct path_step *last = &each.steps[each.depth - 1];
        if (at.type->has_tag && !i && each.end == END_WHOLE &&
            last->offset + each.width <= last->type->size && !type_has_niche(at.type)) {
            *path = each;
            return each.end;
        }
        if (!chosen || each.exact > best.exact) {
            best = each;
            chosen = 0;
            one_name = !at.type->is_enum;
            pointee = NULL;
        }
        chosen |= UINT64_C(1) << i;
        // The kernel's struct_group() declares the same members twice.
        one_name &= last_name(&each) && last_name(&each) == last_name(&best);
        if (each.pointee)
            pointee = !pointee || type_equal(pointee, each.pointee) ? each.pointee : &void_type;
    }
    if (chosen && (one_name || __builtin_popcountll(chosen) == 1)) {
        *path = best;
        path->pointee = pointee;
        return best.end;
    }
    path->first = 0;
    path->chosen = chosen;
    path->exact = best.exact;
    path->pointee = pointee;
    return chosen ? END_ONE_OF : stride ? END_MISFIT : END_PADDING;
}

static enum path_end descend(struct descent *descent, uint64_t stride, struct member_path *path)
{
    const struct path_step at = path->steps[path->depth - 1];
    if (at.type->kind == TYPE_ARRAY)
        return enter_array(descent, stride, path);
    if (type_is_record(at.type))
        type_fields(at.type);
    if (type_is_record(at.type) && !at.type->declared_only)
        return at.type->kind == TYPE_UNION ? enter_union(descent, stride, path)
                                           : enter_struct(descent, stride, path);
    if (stride)
        return END_MISFIT;
    path->exact = type_is_scalar(at.type) && !at.offset && descent->shape->width == at.type->size &&
                  descent->shape->is_float == (at.type->kind == TYPE_FLOAT);
    path->pointee = path->exact && at.type->kind == TYPE_POINTER ? at.type->target : NULL;
    return END_WHOLE;
}

// A pointer to a scalar, or to a union of them, may point into an array. So may one to a struct,
// but what follows a struct is as often a payload, so there it takes a stride or a slice to say so.
static bool fit_root(const struct type *root, uint64_t *offset, uint64_t *stride, uint64_t width)
{
    const bool strided = *stride != 0;
    type_step_through(root, offset, stride);
    // Further before a string, there is often a header.
    if ((type_is_scalar(root) && width == root->size && (width > 1 || *offset == UINT64_MAX)) ||
        (root->kind == TYPE_UNION && root->size == sizeof(uint64_t)) ||
        (root->is_element && (int64_t)*offset > 0))
        type_step_through(root, offset, &(uint64_t){root->size});
    if ((int64_t)*offset < 0 || (!root->size && !type_is_open(root)))
        return false;
    if (type_is_scalar(root) && root->size) {
        *offset %= root->size;
        // Without casts, a pointer to bytes can only point to bytes, however wide the access.
        return *offset + width <= root->size || (root->size == 1 && type_is_of_rust_or_go(root)) ||
               (!*offset && width >= VECTOR_WIDTH_MIN && root->size > 1);
    }
    return *offset + width <= root->size || type_is_open(root) ||
           (strided && !*stride && width >= VECTOR_WIDTH_MIN);
}

// A compiler turns tail[i] into tail[j - 1], whose offset lies one element before the array. If
// that is a flexible array, and no member before it can be indexed, nothing else fits the stride.
static bool is_just_before_flexible_array(const struct type *root, uint64_t offset, uint64_t stride)
{
    if (root->kind != TYPE_STRUCT || !root->field_count || stride < sizeof(uint64_t))
        return false;
    const struct field *tail = &root->fields[root->field_count - 1];
    const struct type *array = type_of_field(root, tail);
    if (array->kind != TYPE_ARRAY || array->count || array->target->size != stride ||
        offset >= tail->offset || tail->offset - offset > stride)
        return false;
    for (const struct field *field = root->fields; field < tail; field++) {
        if (!type_is_scalar(type_of_field(root, field)))
            return false;
    }
    return true;
}

// Likewise, bytes[i - 1] has an offset in whatever precedes the array. Returns the distance to a
// large array that begins just after the offset and that the stride steps through, or 0.
static uint64_t distance_to_large_array(const struct type *root, uint64_t offset, uint64_t stride)
{
    const struct field *field =
        root->kind == TYPE_STRUCT ? type_field_at(root, offset + LARGE_ARRAY_REACH) : NULL;
    if (!field || field->offset <= offset)
        return 0;
    const struct type *array = type_of_field(root, field);
    const bool fits = array->kind == TYPE_ARRAY && array->count >= LARGE_ARRAY_MIN &&
                      array->target->size == stride;
    return fits ? field->offset - offset : 0;
}

// Returns the part of Rust's hash table that an access is to. Only the control bytes are probed at
// any offset, and they are read one or 16 at a time. The elements lie at multiples of their size.
static const struct type *part_of_hash_table(const struct type *table, uint64_t offset,
                                             uint64_t *stride, uint64_t width)
{
    const uint64_t size = table->elements_before->size;
    if ((int64_t)offset >= 0 &&
        (width == VECTOR_WIDTH_MIN ? *stride <= VECTOR_WIDTH_MIN : width == 1 && *stride <= 1))
        return table->target;
    if (!size || *stride % size || (!*stride && (int64_t)offset >= 0))
        return &void_type;
    *stride = size;
    return table->elements_before;
}

void member_path_find(const struct type *root, uint64_t offset, uint64_t stride,
                      const struct access_shape *shape, struct member_path *path)
{
    if (root->elements_before)
        root = part_of_hash_table(root, offset, &stride, shape->width);
    if (type_is_record(root))
        type_fields(root);
    if (is_just_before_flexible_array(root, offset, stride))
        offset += stride;
    const bool fits = fit_root(root, &offset, &stride, shape->width);
    path->exact = false;
    path->pointee = NULL;
    path->width = shape->width;
    path->depth = 1;
    path->steps[0] = (struct path_step){root, NULL, offset};
    path->end = root->declared_only ? END_DECLARED
                : fits              ? descend(&(struct descent){shape}, stride, path)
                                    : END_MISFIT;
    const uint64_t distance = path->end == END_MISFIT && stride && type_is_of_rust_or_go(root)
                                  ? distance_to_large_array(root, offset, stride)
                                  : 0;
    if (distance)
        member_path_find(root, offset + distance, stride, shape, path);
}

const struct type *member_pointee(const struct type *type, uint64_t offset)
{
    struct member_path path;
    member_path_find(type, offset, 0, &(struct access_shape){sizeof(uint64_t)}, &path);
    return member_path_fits(&path) ? path.pointee : NULL;
}

const struct path_step *member_name_root(const struct member_path *path)
{
    const struct path_step *root = path->steps;
    for (const struct path_step *step = root + 1; step < path->steps + path->depth; step++) {
        const bool named = type_is_record(step->type) && step->type->name;
        if (root->type->kind == TYPE_ARRAY ||
            (named && (root->type->is_node || (root->type->of_library && !step->type->of_library))))
            root = step;
    }
    return root;
}

// Such as atomic_t or spinlock_t, whose one member adds nothing to a name.
static bool is_wrapper(const struct type *type)
{
    return type->kind == TYPE_STRUCT && type->size <= sizeof(uint64_t) && type->field_count == 1;
}

// The first name on the way from a field to the byte at `offset` of its record.
static const char *first_name(const struct type *record, const struct field *field, uint64_t offset)
{
    for (unsigned depth = 0; !field->name && depth < TYPE_DEPTH_MAX; depth++) {
        offset = offset > field->offset ? offset - field->offset : 0;
        record = type_of_field(record, field);
        const uint32_t index = type_is_record(record) ? type_first_field_at(record, offset) : 0;
        if (index >= record->field_count)
            break;
        field = &record->fields[index];
        while (field + 1 < record->fields + record->field_count && !type_field_size(record, field))
            field++;
    }
    return field->name ?: "?";
}

static void add_chosen(const struct member_path *path, uint64_t last_byte, GString *text)
{
    const struct path_step *at = &path->steps[path->depth - 1];
    const struct field *fields = at->type->fields + path->first;
    const char *before = NULL;
    unsigned listed = 0;
    for (uint64_t left = path->chosen; left && listed <= ALTERNATIVES_MAX; left &= left - 1) {
        const bool last = !(left & (left - 1));
        if (path->end == END_SPAN && before && !last)
            continue;
        const char *name = first_name(at->type, &fields[__builtin_ctzll(left)],
                                      path->end == END_SPAN && before ? last_byte : at->offset);
        if (name != before)
            g_string_append_printf(text, "%s%s",
                                   !before                 ? "."
                                   : path->end == END_SPAN ? ".."
                                                           : "|",
                                   listed++ < ALTERNATIVES_MAX ? name : "...");
        before = name;
    }
}

// Whether the last step's own name says as much as a list of its fields would.
static bool needs_no_list(const struct member_path *path)
{
    const struct path_step *at = &path->steps[path->depth - 1];
    const bool all = (uint32_t)__builtin_popcountll(path->chosen) == at->type->field_count;
    return at->type->of_library || at->type->kind == TYPE_UNION || (path->end == END_SPAN && all);
}

const char *member_name(const struct member_path *path, const char *object)
{
    const struct path_step *root = member_name_root(path), *end = path->steps + path->depth;
    const bool named = member_type_names_access(root->type);
    if (!named && !object && !type_is_record(root->type))
        return NULL;
    const struct path_step *step = !named && object ? path->steps + 1 : root + 1;
    while (named && !root->type->of_library && step < end && step->field && step->field->is_base &&
           step->type->name && !step->type->of_library)
        root = step++;
    g_autoptr(GString) text =
        g_string_new(!named && object ? object : member_type_name(root->type));
    const size_t bare = !named && object ? 0 : text->len;
    const char *internal = NULL;
    bool has_own_name = false; // The last step has added to the text.
    for (; step < end && (text->len == bare || !is_wrapper(step[-1].type)); step++) {
        const char *name = step->field ? step->field->name : NULL;
        has_own_name = !step->field || name;
        if (!step->field)
            g_string_append(text, "[]");
        else if (step->field->is_internal)
            internal = internal && type_is_of_rust_or_go(root->type) ? internal : name;
        else if (name)
            g_string_append_printf(text, ".%s", name);
    }
    const bool lists = path->end == END_SPAN || path->end == END_ONE_OF;
    const bool inside_library = end[-1].type->of_library && text->len > bare;
    if (lists && step == end && !inside_library &&
        !(has_own_name && text->len > bare && needs_no_list(path)))
        add_chosen(path, end[-1].offset + path->width - 1, text);
    if (text->len == bare && internal)
        g_string_append_printf(text, ".%s", internal);
    return text->len > bare ? g_intern_string(text->str) : NULL;
}

const char *member_type_name(const struct type *type)
{
    g_autoptr(GString) suffix = g_string_new(NULL);
    for (; !type->name && (type->kind == TYPE_POINTER || type->kind == TYPE_ARRAY) &&
           suffix->len < TYPE_DEPTH_MAX;
         type = type->target)
        g_string_prepend(suffix, type->kind == TYPE_POINTER ? "*" : "[]");
    if (suffix->str[0] == '*')
        g_string_prepend_c(suffix, ' ');
    g_string_prepend(suffix, type->name                    ? type->name
                             : type->kind == TYPE_FUNCTION ? "(function)"
                             : type->kind == TYPE_UNION    ? "(anonymous union)"
                             : type->kind == TYPE_STRUCT   ? "(anonymous struct)"
                                                           : "(anonymous)");
    return g_intern_string(suffix->str);
}

void member_name_in_variable(const struct type *type, uint64_t offset, GString *text)
{
    for (unsigned depth = 0; depth < TYPE_DEPTH_MAX; depth++) {
        if (type->kind == TYPE_ARRAY && type->target->size) {
            type = type->target;
            g_string_append_printf(text, "[%" PRIu64 "]", offset / type->size);
            offset %= type->size;
            continue;
        }
        const struct field *field = type_is_record(type) ? type_field_at(type, offset) : NULL;
        if (!field || field->is_internal || type->is_enum)
            return;
        if (field->name)
            g_string_append_printf(text, ".%s", field->name);
        offset -= field->offset;
        type = type_of_field(type, field);
    }
}
