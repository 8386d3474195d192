#include "symbolize/types/member_name.h"

#include <inttypes.h>

#define ALTERNATIVES_MAX 3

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

static bool is_internal(const struct type *record, const char *name)
{
    return record->of_library && name[0] == '_';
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
    const bool named = type_is_record(root->type) && root->type->name;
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
        else if (name && is_internal(step[-1].type, name))
            internal = name;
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

static const struct field *first_field_holding(const struct type *record, uint64_t offset)
{
    for (uint32_t i = type_first_field_at(record, offset);
         i < record->field_count && record->fields[i].offset <= offset; i++) {
        if (offset - record->fields[i].offset < type_field_size(record, &record->fields[i]))
            return &record->fields[i];
    }
    return NULL;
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
        const struct field *field = type_is_record(type) ? first_field_holding(type, offset) : NULL;
        if (!field || (field->name && is_internal(type, field->name)))
            return;
        if (field->name)
            g_string_append_printf(text, ".%s", field->name);
        offset -= field->offset;
        type = type_of_field(type, field);
    }
}
