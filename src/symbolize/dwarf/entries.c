#include "symbolize/dwarf/entries.h"

#define ORIGIN_HOPS_MAX 8

Dwarf_Die entries_open(const struct entries *entries, struct entry_ref ref)
{
    if (!ref.offset || !ref.file)
        return NULL;
    dwarf_file_show_unit(ref.file, entries->section, ref.unit);
    return ref.file->debug ? dwarf_file_entry_at(ref.file, ref.offset) : NULL;
}

struct entry_ref entries_ref(struct entry_ref near, Dwarf_Die entry)
{
    near.offset = dwarf_file_offset(near.file, entry);
    return near;
}

struct entry_ref entries_follow(const struct entries *entries, struct entry_ref near,
                                Dwarf_Die entry, Dwarf_Half name)
{
    struct dwarf_file *file = near.file;
    bool shared;
    near.offset = dwarf_file_reference(file, entry, name, &shared);
    if (shared)
        return (struct entry_ref){entries->shared, 0, near.offset};
    struct dwarf_file *whole = file->one_unit ? entries->whole : file;
    if (!near.offset)
        near.offset = dwarf_file_type_unit_reference(file, entry, name, whole);
    return near.offset >= file->start && near.offset < file->end
               ? near
               : (struct entry_ref){whole, 0, near.offset};
}

// The declaration or abstract instance that an entry completes.
static struct entry_ref entries_origin(const struct entries *entries, struct entry_ref near,
                                       Dwarf_Die entry)
{
    const struct entry_ref origin = entries_follow(entries, near, entry, DW_AT_abstract_origin);
    return origin.offset ? origin : entries_follow(entries, near, entry, DW_AT_specification);
}

struct declared entries_declared(const struct entries *entries, struct entry_ref ref)
{
    struct declared declared = {0};
    for (unsigned hop = 0; hop < ORIGIN_HOPS_MAX && !(declared.type.offset && declared.name);
         hop++) {
        g_autoptr(dwarf_entry_t) entry = entries_open(entries, ref);
        if (!entry)
            break;
        if (!declared.type.offset)
            declared.type = entries_follow(entries, ref, entry, DW_AT_type);
        declared.name =
            declared.name ?: g_intern_string(dwarf_file_text(ref.file, entry, DW_AT_name));
        declared.never_returns |= dwarf_file_has(ref.file, entry, DW_AT_noreturn);
        declared.is_result |= dwarf_file_flag(ref.file, entry, DW_AT_variable_parameter);
        ref = entries_origin(entries, ref, entry);
    }
    return declared;
}

enum source_language entries_language(const struct entries *entries, struct entry_ref ref)
{
    g_autoptr(dwarf_entry_t) entry = entries_open(entries, ref);
    return entry ? dwarf_file_language(ref.file, entry) : LANGUAGE_OTHER;
}

GArray *entries_children(const struct entries *entries, struct entry_ref ref)
{
    GArray *offsets = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(dwarf_entry_t) entry = entries_open(entries, ref);
    if (entry)
        dwarf_file_list_children(ref.file, entry, offsets);
    return offsets;
}

struct entry_ref entries_type_of_child(const struct entries *entries, struct entry_ref ref,
                                       unsigned tag, const char *name)
{
    struct entry_ref found = {0};
    g_autoptr(dwarf_entry_t) entry = entries_open(entries, ref);
    if (!entry)
        return found;
    FOR_EACH_CHILD (child, ref.file, entry) {
        if (!found.offset && dwarf_file_tag(ref.file, child) == tag &&
            (!name || g_strcmp0(dwarf_file_text(ref.file, child, DW_AT_name), name) == 0))
            found = entries_follow(entries, ref, child, DW_AT_type);
    }
    return found;
}
