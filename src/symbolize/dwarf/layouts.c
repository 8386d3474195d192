#include "symbolize/dwarf/layouts.h"

#include "symbolize/dwarf/declarations.h"
#include "symbolize/types/member_path.h"

static bool is_vtable_pointer(const struct field *field)
{
    return g_strcmp0(field->name, "_vptr") == 0;
}

// The size of a class without the padding at its end.
static uint64_t data_size(const struct type *type)
{
    uint64_t start = 0;
    for (unsigned depth = 0; depth < TYPE_DEPTH_MAX && type->kind == TYPE_STRUCT; depth++) {
        const struct field *fields = type_fields(type), *last = NULL;
        for (uint32_t i = 0; i < type->field_count; i++)
            last = type_field_size(type, &fields[i]) ||
                           (!fields[i].is_base && i && fields[i].offset > fields[i - 1].offset)
                       ? &fields[i]
                       : last;
        if (!last || type_is_open(type))
            break;
        if (!last->is_base)
            return start + last->offset + (type_field_size(type, last) ?: 1);
        start += last->offset;
        type = type_of_field(type, last);
    }
    return start + type->size;
}

// The C++ ABI reuses the tail padding of a base unless that is plain old data. A constructor or an
// initializer also makes it more than that, but those show only where the padding is in fact used.
static bool lends_padding(const struct type_table *table, const struct type *base)
{
    const struct field *fields = type_fields(base);
    for (uint32_t i = 0; i < base->field_count; i++) {
        if (fields[i].is_base || is_vtable_pointer(&fields[i]) ||
            declarations_access(table, base, &fields[i]) != ACCESS_PUBLIC)
            return true;
    }
    return false;
}

// C++ lets members share bytes: an empty one may lie anywhere, and others in the tail padding of an
// earlier one. For a member that is no base, either shows that it has [[no_unique_address]].
static void separate_members(const struct type_table *table, const struct type *record,
                             struct type_layout *layout)
{
    uint64_t end = 0; // Of the earlier members that take room.
    for (uint32_t i = 0; i < layout->count; i++) {
        struct layout_member *member = &layout->members[i];
        const struct type *type = type_of_field(record, &record->fields[i]);
        const struct layout_member *next = member + 1, *last = layout->members + layout->count;
        while (next < last && next->is_empty && (member->size || next->is_base))
            next++;
        bool shares = false;
        if (member->is_empty && !member->is_base && type->size) {
            shares = member->is_empty =
                member->offset < end || (next < last && next->offset == member->offset);
            member->size = shares ? 0 : type->size;
        } else if (member->size && type->kind == TYPE_STRUCT && !type->declared_only) {
            const uint64_t room = next < last ? next->offset - member->offset : UINT64_MAX;
            shares = room < member->size;
            if (shares || (member->is_base && lends_padding(table, type)))
                member->size = MIN(MIN(data_size(type), member->size), room);
        }
        if (shares && !member->is_base && member->declaration) {
            g_autofree char *text =
                g_strconcat("[[no_unique_address]] ", member->declaration, NULL);
            member->declaration = g_intern_string(text);
        }
        end = MAX(end, member->size ? member->offset + member->size : 0);
    }
}

// The struct that describes a variant or the tag is as large as the whole enum.
static void shrink_to_fields(const struct type *variant, struct layout_member *member)
{
    const struct field *fields = type_fields(variant);
    member->size = 0;
    member->alignment = 1;
    member->is_empty = false;
    for (uint32_t i = 0; i < variant->field_count; i++) {
        const uint64_t size = type_of_field(variant, &fields[i])->size;
        const uint32_t alignment = type_field_alignment(variant, &fields[i]);
        member->alignment = MAX(member->alignment, alignment);
        if (!size)
            continue;
        member->offset = member->size ? member->offset : fields[i].offset;
        member->size = MIN(fields[i].offset + size - member->offset, TYPE_SIZE_MAX);
        member->data_size = MIN(member->data_size + size, TYPE_SIZE_MAX);
    }
}

static struct layout_member member_of(struct type_table *table, const struct type *record,
                                      const struct field *field, enum source_language language)
{
    const struct type *type = type_of_field(record, field);
    const uint64_t size = type_field_size(record, field);
    const bool is_tag = record->has_tag && field == record->fields;
    // C has no base classes, so programs put a struct first, and cast a pointer to one or the
    // other.
    const bool serves_as_base = language == LANGUAGE_C && record->kind == TYPE_STRUCT &&
                                field == record->fields && type->kind == TYPE_STRUCT;
    struct layout_member member = {
        .name = field->name,
        .type = declarations_type(table, language, record, field),
        .declaration = is_tag || is_vtable_pointer(field)
                           ? NULL
                           : declarations_member(table, language, record, field),
        .offset = field->offset,
        .size = size == UINT64_MAX ? type->size : size,
        .alignment = type_field_alignment(record, field),
        .bit_offset = field->bit_offset,
        .bit_size = field->bit_size,
        .access =
            language == LANGUAGE_CXX ? declarations_access(table, record, field) : ACCESS_PUBLIC,
        .is_base = field->is_base,
        .is_fixed =
            field->is_base || serves_as_base || size == UINT64_MAX || is_vtable_pointer(field),
        .is_empty = !size && (type_is_empty(type) || type_is_of_rust_or_go(record)),
        .is_aligned = type_field_is_aligned(record, field),
        .is_tag = is_tag,
        .is_niche = is_tag && type_has_niche(record),
    };
    if (record->is_enum)
        shrink_to_fields(type, &member);
    member.data_size = is_tag ? 0 : member.data_size;
    return member;
}

static const char *keyword_of(const struct entries *entries, const struct type *record)
{
    if (record->kind == TYPE_UNION)
        return record->is_enum ? "enum" : "union";
    const struct entry_ref ref = type_table_entry(record);
    g_autoptr(dwarf_entry_t) entry = entries_open(entries, ref);
    return entry && dwarf_file_tag(ref.file, entry) == DW_TAG_class_type ? "class" : "struct";
}

struct type_layout *layouts_create(struct type_table *table, const struct type *record,
                                   enum source_language language)
{
    const struct field *fields = type_fields(record);
    struct type_layout *layout =
        g_malloc0(sizeof *layout + record->field_count * sizeof *layout->members);
    *layout = (struct type_layout){.name = member_type_name(record),
                                   .keyword = keyword_of(type_table_entries(table), record),
                                   .size = record->size,
                                   .alignment = type_alignment(record),
                                   .asked_alignment = record->alignment,
                                   .language = record->language ?: language,
                                   .is_typedef = record->is_typedef,
                                   .count = record->field_count};
    for (uint32_t i = 0; i < layout->count; i++) {
        layout->members[i] = member_of(table, record, &fields[i], layout->language);
        // Compilers also state an alignment that the record only gets from a member.
        if (layout->members[i].alignment >= layout->asked_alignment)
            layout->asked_alignment = 0;
    }
    if (layout->language == LANGUAGE_CXX && record->kind == TYPE_STRUCT)
        separate_members(table, record, layout);
    return layout;
}
