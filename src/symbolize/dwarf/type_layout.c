#include "symbolize/dwarf/type_layout.h"

#include "symbolize/types/member_name.h"

#include <inttypes.h>

static const char *keyword_of(const struct entries *entries, struct entry_ref ref)
{
    g_autoptr(dwarf_entry_t) entry = entries_open(entries, ref);
    const unsigned tag = entry ? dwarf_file_tag(ref.file, entry) : 0;
    return tag == DW_TAG_class_type ? "class" : tag == DW_TAG_union_type ? "union" : "struct";
}

// `ref` and `type` are the same type, with and without its typedefs and qualifiers.
static const char *spell(const struct entries *entries, struct entry_ref ref,
                         const struct type *type)
{
    g_autoptr(GString) text = g_string_new(NULL);
    const char *name = NULL;
    unsigned tag = 0;
    for (unsigned depth = 0; !name && ref.offset && depth < TYPE_DEPTH_MAX; depth++) {
        g_autoptr(dwarf_entry_t) entry = entries_open(entries, ref);
        if (!entry)
            break;
        tag = dwarf_file_tag(ref.file, entry);
        const bool points = tag == DW_TAG_pointer_type;
        if (tag == DW_TAG_typedef) {
            name = dwarf_file_text(ref.file, entry, DW_AT_name);
        } else if (points || tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type) {
            g_string_prepend_c(text, points ? '*' : '&');
            type = type->target;
        } else if (tag == DW_TAG_array_type) {
            for (unsigned left = dwarf_file_count_children(ref.file, entry); left-- > 0;
                 type = type->target)
                g_string_append_printf(text, "[%.0" PRIu64 "]", type->count);
        } else if (tag != DW_TAG_const_type && tag != DW_TAG_volatile_type &&
                   tag != DW_TAG_restrict_type && tag != DW_TAG_atomic_type) {
            break;
        }
        ref = entries_follow(entries, ref, entry, DW_AT_type);
    }
    if (text->len && text->str[0] != '[')
        g_string_prepend_c(text, ' ');
    g_string_prepend(text, name ?: member_type_name(type));
    if (!name && type->name && !type->of_library &&
        (tag == DW_TAG_structure_type || tag == DW_TAG_union_type))
        g_string_prepend(text, tag == DW_TAG_union_type ? "union " : "struct ");
    return g_intern_string(text->str);
}

struct type_layout *type_layout_create(const struct entries *entries, const struct type *record)
{
    const struct field *fields = type_fields(record);
    struct type_layout *layout =
        g_malloc0(sizeof *layout + record->field_count * sizeof *layout->members);
    *layout = (struct type_layout){member_type_name(record),
                                   keyword_of(entries, type_table_entry(record)), record->size,
                                   type_alignment(record), record->field_count};
    for (uint32_t i = 0; i < layout->count; i++) {
        const struct field *field = &fields[i];
        const struct type *type = type_of_field(record, field);
        const uint64_t size = type_field_size(record, field);
        layout->members[i] = (struct layout_member){
            field->name,
            spell(entries, type_table_field_entry(record, field), type),
            field->offset,
            size == UINT64_MAX ? type->size : size,
            type_field_alignment(record, field),
            field->bit_offset,
            field->bit_size,
            field->is_base,
            field->is_base || size == UINT64_MAX || g_strcmp0(field->name, "_vptr") == 0,
        };
    }
    return layout;
}
