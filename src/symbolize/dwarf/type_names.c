#include "symbolize/dwarf/type_names.h"

#include "base/intern_table.h"
#include "base/order.h"

#define NESTING_MAX 32

struct type_names {
    const struct entries *entries;
    struct intern_table *scopes; // By file and offset: a GArray of the offsets of its children.
    GRegex *defaults;            // NULL until it is needed.
};

struct type_names *type_names_create(const struct entries *entries)
{
    struct type_names *names = g_new(struct type_names, 1);
    *names = (struct type_names){entries, intern_table_create_with_values(2, sizeof(GArray *))};
    return names;
}

void type_names_destroy(struct type_names *names)
{
    for (uint32_t i = 0; i < names->scopes->count; i++)
        g_array_unref(*(GArray **)intern_table_value(names->scopes, i));
    intern_table_destroy(names->scopes);
    g_clear_pointer(&names->defaults, g_regex_unref);
    g_free(names);
}

// The child of a scope that is, or holds, the entry at `offset`. 0 if there is none.
static uint64_t child_around(const struct type_names *names, struct entry_ref scope,
                             uint64_t offset)
{
    GArray **children =
        intern_table_at(names->scopes, (uint64_t[]){(uintptr_t)scope.file, scope.offset});
    if (!*children) {
        *children = g_array_new(false, false, sizeof(uint64_t));
        g_autoptr(dwarf_entry_t) entry = entries_open(names->entries, scope);
        if (entry && dwarf_file_language(scope.file, entry) != LANGUAGE_C)
            dwarf_file_list_children(scope.file, entry, *children);
    }
    const size_t count = count_up_to((*children)->data, sizeof offset, (*children)->len, offset);
    return count ? g_array_index(*children, uint64_t, count - 1) : 0;
}

static void add_scopes(const struct type_names *names, struct entry_ref scope, uint64_t offset,
                       GString *text)
{
    for (unsigned depth = 0; depth < NESTING_MAX; depth++) {
        scope.offset = child_around(names, scope, offset);
        g_autoptr(dwarf_entry_t) entry =
            scope.offset == offset ? NULL : entries_open(names->entries, scope);
        const unsigned tag = entry ? dwarf_file_tag(scope.file, entry) : 0;
        if (tag != DW_TAG_namespace && tag != DW_TAG_structure_type && tag != DW_TAG_class_type &&
            tag != DW_TAG_union_type)
            return;
        const char *name = dwarf_file_text(scope.file, entry, DW_AT_name);
        if (name)
            g_string_append_printf(text, "%s::", name);
    }
}

static const char *without_defaults(struct type_names *names, const char *name)
{
    if (!strstr(name, "std::") && !strstr(name, "alloc::"))
        return g_intern_string(name);
    names->defaults =
        names->defaults
            ?: g_regex_new("(?<=std::)(?:__cxx11|__1)::|(?<=>) (?=>)|, std::(?:__1::)?(?:allocator|"
                           "char_traits|less|hash|equal_to|default_delete)(<(?:[^<>]++|(?1))*+>) ?"
                           "|, alloc::alloc::Global|, std::[a-z:]+::RandomState",
                           G_REGEX_RAW, 0, NULL);
    g_autofree char *plain = g_regex_replace_literal(names->defaults, name, -1, 0, "", 0, NULL);
    g_autoptr(GString) text = g_string_new(plain ?: name);
    g_string_replace(text, "std::basic_string<char>", "std::string", 0);
    return g_intern_string(text->str);
}

const char *type_names_qualified(struct type_names *names, struct entry_ref ref)
{
    const char *own = NULL;
    struct entry_ref unit = ref, next = ref;
    // A type that is defined outside its scope refers to a declaration within it.
    for (unsigned hop = 0; hop < 2 && next.offset; hop++) {
        g_autoptr(dwarf_entry_t) entry = entries_open(names->entries, next);
        if (!entry)
            return NULL;
        unit = ref = next;
        unit.offset = dwarf_file_unit_of(ref.file, entry);
        own = own ?: dwarf_file_text(ref.file, entry, DW_AT_name);
        next = entries_follow(names->entries, ref, entry, DW_AT_specification);
    }
    if (!own)
        return NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    add_scopes(names, unit, ref.offset, text);
    return without_defaults(names, g_string_append(text, own)->str);
}
