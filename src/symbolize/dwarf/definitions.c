#include "symbolize/dwarf/definitions.h"

#include "base/intern_table.h"
#include "symbolize/dwarf/locations.h"

#define NESTING_MAX 32
#define SMALL_SIZE_MAX (32 << 20) // Of .debug_info, which takes about a second.

struct index {
    struct intern_table *by_address; // Of struct entry_ref.
    struct intern_table *by_name;    // The same, for declarations. Names are interned.
    struct intern_table *by_symbol;  // The same, by address and name. The first stays. May be NULL.
    GHashTable *classes;             // Of GArray. NULL if they are not wanted.
};

struct definitions {
    const struct entries *entries;
    struct debug_info *info;
    struct entry_ref unit; // The last that was asked for.
    struct index of_unit, of_file;
    uint64_t cursor;               // The units before it are in `of_file`.
    GHashTable *classes;           // NULL until they are needed.
    struct intern_table *go_types; // Of struct entry_ref, by offset. The same.
};

// Whether reading every unit is quick enough to do unasked.
static bool is_small(const struct definitions *definitions)
{
    return definitions->entries->section.size <= SMALL_SIZE_MAX;
}

static struct intern_table *ref_table_create(void)
{
    return intern_table_create_with_values(1, sizeof(struct entry_ref));
}

struct definitions *definitions_create(struct debug_info *info)
{
    struct definitions *definitions = g_new(struct definitions, 1);
    *definitions = (struct definitions){debug_info_entries(info), info,
                                        .of_unit = {ref_table_create(), ref_table_create()}};
    definitions->of_file.by_address = ref_table_create();
    if (is_small(definitions))
        definitions->of_file.by_symbol =
            intern_table_create_with_values(2, sizeof(struct entry_ref));
    return definitions;
}

static void add_symbol(const struct entries *entries, const struct index *index, uint64_t address,
                       struct entry_ref ref)
{
    const char *name = entries_declared(entries, ref).name;
    struct entry_ref *first =
        intern_table_at(index->by_symbol, (uint64_t[]){address, (uintptr_t)name});
    *first = first->offset ? *first : ref;
}

static void add_variable(const struct entries *entries, const struct index *index,
                         struct entry_ref unit, Dwarf_Die entry)
{
    struct dwarf_file *file = unit.file;
    uint64_t key = locations_address(file, entry);
    if (key && index->by_symbol)
        add_symbol(entries, index, key, entries_ref(unit, entry));
    struct intern_table *table = index->by_address;
    if (!key && index->by_name && dwarf_file_has(file, entry, DW_AT_declaration)) {
        key = (uintptr_t)g_intern_string(dwarf_file_text(file, entry, DW_AT_linkage_name)
                                             ?: dwarf_file_text(file, entry, DW_AT_name));
        table = index->by_name;
    }
    if (key && table)
        *(struct entry_ref *)intern_table_at(table, &key) = entries_ref(unit, entry);
}

static void add_class(const struct index *index, struct entry_ref unit, Dwarf_Die entry)
{
    const char *name = dwarf_file_has(unit.file, entry, DW_AT_declaration)
                           ? NULL
                           : g_intern_string(dwarf_file_text(unit.file, entry, DW_AT_name));
    if (!name)
        return;
    if (!g_hash_table_contains(index->classes, name))
        g_hash_table_insert(index->classes, UNCONST(name),
                            g_array_new(false, false, sizeof(struct entry_ref)));
    const struct entry_ref ref = entries_ref(unit, entry);
    g_array_append_val(g_hash_table_lookup(index->classes, name), ref);
}

static void add_children(const struct entries *entries, const struct index *index,
                         struct entry_ref unit, Dwarf_Die parent, unsigned nesting)
{
    FOR_EACH_CHILD (child, unit.file, parent) {
        const unsigned tag = dwarf_file_tag(unit.file, child);
        const bool is_class = tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
        bool descends = tag == DW_TAG_namespace || tag == DW_TAG_module;
        if (index->classes) {
            if (is_class)
                add_class(index, unit, child);
            descends = (descends || is_class) &&
                       g_strcmp0(dwarf_file_text(unit.file, child, DW_AT_name), "std") != 0;
        } else if (tag == DW_TAG_variable) {
            add_variable(entries, index, unit, child);
        } else {
            descends |= tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block ||
                        tag == DW_TAG_common_block;
        }
        if (descends && nesting < NESTING_MAX)
            add_children(entries, index, unit, child, nesting + 1);
    }
}

static void add_unit(const struct definitions *definitions, const struct index *index,
                     struct entry_ref unit)
{
    g_autoptr(dwarf_entry_t) root = entries_open(definitions->entries, unit);
    struct dwarf_file *file = unit.file;
    if (!root || (index->classes && dwarf_file_language(file, root) == LANGUAGE_C))
        return;
    const GArray *offsets = index->classes ? NULL : skim_find(file->skim, SKIM_VARIABLES);
    if (!offsets) {
        add_children(definitions->entries, index, unit, root, 0);
        return;
    }
    for (guint i = 0; i < offsets->len; i++) {
        g_autoptr(dwarf_entry_t) entry =
            dwarf_file_entry_at(file, file->start + g_array_index(offsets, uint32_t, i));
        if (entry)
            add_variable(definitions->entries, index, unit, entry);
    }
}

static struct entry_ref look_up(const struct intern_table *table, const uint64_t *key)
{
    const uint32_t index = intern_table_find(table, key);
    return index == INTERN_NONE ? (struct entry_ref){0}
                                : *(const struct entry_ref *)intern_table_value(table, index);
}

struct entry_ref definitions_in_unit(struct definitions *definitions, struct entry_ref unit,
                                     uint64_t address, const char *symbol)
{
    const struct index *index = &definitions->of_unit;
    if (unit.file != definitions->unit.file || unit.offset != definitions->unit.offset) {
        definitions->unit = unit;
        intern_table_empty(index->by_address);
        intern_table_empty(index->by_name);
        add_unit(definitions, index, unit);
    }
    const struct entry_ref defined = look_up(index->by_address, &address);
    return defined.offset
               ? defined
               : look_up(index->by_name, &(uint64_t){(uintptr_t)g_intern_string(symbol)});
}

// False if all are in the index already.
static bool add_next_unit(struct definitions *definitions)
{
    struct entry_ref unit;
    const bool found = debug_info_next_unit(definitions->info, &definitions->cursor, &unit);
    if (found)
        add_unit(definitions, &definitions->of_file, unit);
    return found;
}

struct entry_ref definitions_of_variable(struct definitions *definitions, uint64_t address)
{
    while (add_next_unit(definitions))
        continue;
    return look_up(definitions->of_file.by_address, &address);
}

struct entry_ref definitions_of_symbol(struct definitions *definitions, uint64_t address,
                                       const char *symbol)
{
    if (!is_small(definitions))
        return (struct entry_ref){0};
    const uint64_t key[] = {address, (uintptr_t)g_intern_string(symbol)};
    do {
        const struct entry_ref named = look_up(definitions->of_file.by_symbol, key);
        if (named.offset)
            return named;
    } while (add_next_unit(definitions));
    return definitions_of_variable(definitions, address);
}

const GArray *definitions_of_class(struct definitions *definitions, const char *name)
{
    if (!definitions->classes) {
        definitions->classes = g_hash_table_new(NULL, NULL);
        struct entry_ref unit;
        for (uint64_t cursor = 0;
             is_small(definitions) && debug_info_next_unit(definitions->info, &cursor, &unit);)
            add_unit(definitions, &(struct index){.classes = definitions->classes}, unit);
    }
    return g_hash_table_lookup(definitions->classes, name);
}

static void add_go_types(const struct definitions *definitions, struct entry_ref unit)
{
    g_autoptr(dwarf_entry_t) root = entries_open(definitions->entries, unit);
    if (!root || dwarf_file_language(unit.file, root) != LANGUAGE_GO)
        return;
    FOR_EACH_CHILD (child, unit.file, root) {
        const uint64_t offset = dwarf_file_address(unit.file, child, AT_GO_RUNTIME_TYPE);
        if (offset)
            *(struct entry_ref *)intern_table_at(definitions->go_types, &offset) =
                entries_ref(unit, child);
    }
}

struct entry_ref definitions_of_go_type(struct definitions *definitions, uint64_t offset)
{
    if (!definitions->go_types) {
        definitions->go_types = ref_table_create();
        struct entry_ref unit;
        for (uint64_t cursor = 0;
             is_small(definitions) && debug_info_next_unit(definitions->info, &cursor, &unit);)
            add_go_types(definitions, unit);
    }
    return look_up(definitions->go_types, &offset);
}
