#include "symbolize/dwarf/type_table.h"

#include "base/intern_table.h"
#include "base/order.h"
#include "symbolize/common/access.h"
#include "symbolize/dwarf/locations.h"

#define DIMENSIONS_MAX 8
#define FIELDS_MAX 65536
#define NESTING_MAX 32

struct field_source {
    struct field field; // First, like its offset, for order_u64().
    struct entry_ref type;
};

struct read_type {
    struct type type;
    struct entry_ref ref;
    struct field_source *sources; // One for each field.
};

struct type_table {
    struct type_reader reader;
    const struct entries *entries;
    struct definitions *definitions;
    struct intern_table *scopes; // By file and offset: a GArray of the offsets of its children.
    GRegex *defaults;
    struct intern_table *types; // By file and offset.
    GPtrArray *blocks;
    size_t size;
};

// What one entry says. It is closed before the entries that it refers to are opened.
struct description {
    unsigned tag, dimensions;
    const char *name;
    uint64_t size, encoding, counts[DIMENSIONS_MAX];
    uint32_t alignment;
    bool declaration;
    struct entry_ref target, elsewhere;
};

// The child of a scope that is, or holds, the entry at `offset`. 0 if there is none.
static uint64_t child_around(const struct type_table *table, struct entry_ref scope,
                             uint64_t offset)
{
    GArray **children =
        intern_table_at(table->scopes, (uint64_t[]){(uintptr_t)scope.file, scope.offset});
    if (!*children) {
        *children = g_array_new(false, false, sizeof(uint64_t));
        g_autoptr(dwarf_entry_t) entry = entries_open(table->entries, scope);
        if (entry && dwarf_file_language(scope.file, entry) != LANGUAGE_C)
            dwarf_file_list_children(scope.file, entry, *children);
    }
    const size_t count = count_up_to((*children)->data, sizeof offset, (*children)->len, offset);
    return count ? g_array_index(*children, uint64_t, count - 1) : 0;
}

static void add_scopes(const struct type_table *table, struct entry_ref scope, uint64_t offset,
                       GString *text)
{
    for (unsigned depth = 0; depth < NESTING_MAX; depth++) {
        scope.offset = child_around(table, scope, offset);
        g_autoptr(dwarf_entry_t) entry =
            scope.offset == offset ? NULL : entries_open(table->entries, scope);
        const unsigned tag = entry ? dwarf_file_tag(scope.file, entry) : 0;
        if (tag != DW_TAG_namespace && tag != DW_TAG_structure_type && tag != DW_TAG_class_type &&
            tag != DW_TAG_union_type)
            return;
        const char *name = dwarf_file_text(scope.file, entry, DW_AT_name);
        if (name)
            g_string_append_printf(text, "%s::", name);
    }
}

static const char *without_defaults(struct type_table *table, const char *name)
{
    if (!strstr(name, "std::"))
        return g_intern_string(name);
    table->defaults =
        table->defaults
            ?: g_regex_new("(?<=std::)(?:__cxx11|__1)::|(?<=>) (?=>)|, std::(?:__1::)?(?:allocator|"
                           "char_traits|less|hash|equal_to|default_delete)(<(?:[^<>]++|(?1))*+>) ?",
                           G_REGEX_RAW, 0, NULL);
    g_autofree char *plain = g_regex_replace_literal(table->defaults, name, -1, 0, "", 0, NULL);
    g_autoptr(GString) text = g_string_new(plain ?: name);
    g_string_replace(text, "std::basic_string<char>", "std::string", 0);
    return g_intern_string(text->str);
}

// A type's name with its namespaces and classes, which libdwarf cannot look up. Interned, and
// without the library's default template arguments. NULL if the entry has no name.
static const char *qualified_name(struct type_table *table, struct entry_ref ref)
{
    const char *own = NULL;
    struct entry_ref unit = ref, next = ref;
    // A type that is defined outside its scope refers to a declaration within it.
    for (unsigned hop = 0; hop < 2 && next.offset; hop++) {
        g_autoptr(dwarf_entry_t) entry = entries_open(table->entries, next);
        if (!entry)
            return NULL;
        unit = ref = next;
        unit.offset = dwarf_file_unit_of(ref.file, entry);
        own = own ?: dwarf_file_text(ref.file, entry, DW_AT_name);
        next = entries_follow(table->entries, ref, entry, DW_AT_specification);
    }
    if (!own)
        return NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    add_scopes(table, unit, ref.offset, text);
    return without_defaults(table, g_string_append(text, own)->str);
}

static void *allocate(struct type_table *table, size_t size)
{
    table->size += size;
    g_ptr_array_add(table->blocks, g_malloc0(size));
    return table->blocks->pdata[table->blocks->len - 1];
}

static struct type *new_type(struct type_table *table, struct entry_ref ref, struct type type)
{
    struct read_type *made = allocate(table, sizeof *made);
    *made = (struct read_type){type, ref};
    made->type.size = type.size < TYPE_SIZE_MAX ? type.size : 0;
    made->type.target = type.target ?: &void_type;
    made->type.reader = &table->reader;
    made->type.has_fields |= !type_is_record(&type) && type.kind != TYPE_FUNCTION;
    return &made->type;
}

// A bound that is no constant gives 0.
static uint64_t element_count(struct dwarf_file *file, Dwarf_Die range, uint64_t first)
{
    uint64_t count, last;
    if (dwarf_file_constant(file, range, DW_AT_count, &count))
        return count;
    dwarf_file_constant(file, range, DW_AT_lower_bound, &first);
    return dwarf_file_constant(file, range, DW_AT_upper_bound, &last) ? last - first + 1 : 0;
}

static void read_dimensions(struct dwarf_file *file, Dwarf_Die array, struct description *found)
{
    // Fortran lists the dimension that varies fastest first, and counts from 1.
    const bool fortran = dwarf_file_is_fortran(file, array);
    FOR_EACH_CHILD (child, file, array) {
        if (dwarf_file_tag(file, child) != DW_TAG_subrange_type ||
            found->dimensions == DIMENSIONS_MAX)
            continue;
        if (fortran)
            memmove(found->counts + 1, found->counts, found->dimensions * sizeof *found->counts);
        found->counts[fortran ? 0 : found->dimensions] = element_count(file, child, fortran);
        found->dimensions++;
    }
    // Its bytes are a descriptor of the array.
    if (dwarf_file_has(file, array, DW_AT_data_location))
        found->tag = DW_TAG_unspecified_type;
}

static struct description describe(const struct type_table *table, struct entry_ref ref)
{
    g_autoptr(dwarf_entry_t) entry = entries_open(table->entries, ref);
    if (!entry)
        return (struct description){0};
    struct dwarf_file *file = ref.file;
    struct description found = {dwarf_file_tag(file, entry),
                                .target = entries_follow(table->entries, ref, entry, DW_AT_type)};
    switch (found.tag) {
    case DW_TAG_array_type:
        read_dimensions(file, entry, &found);
        break;
    case DW_TAG_base_type:
        found.encoding = dwarf_file_number(file, entry, DW_AT_encoding);
        found.name = g_intern_string(dwarf_file_text(file, entry, DW_AT_name));
        dwarf_file_constant(file, entry, DW_AT_byte_size, &found.size);
        break;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
        found.declaration = dwarf_file_has(file, entry, DW_AT_declaration);
        found.alignment = (uint32_t)dwarf_file_number(file, entry, DW_AT_alignment);
        found.elsewhere = entries_follow(table->entries, ref, entry, DW_AT_signature);
        dwarf_file_constant(file, entry, DW_AT_byte_size, &found.size);
        break;
    default:
        break;
    }
    return found;
}

// The type of the first child with this tag, and this name unless that is NULL.
static struct entry_ref type_of_child(const struct type_table *table, struct entry_ref ref,
                                      unsigned tag, const char *name)
{
    struct entry_ref found = {0};
    g_autoptr(dwarf_entry_t) entry = entries_open(table->entries, ref);
    if (!entry)
        return found;
    FOR_EACH_CHILD (child, ref.file, entry) {
        if (!found.offset && dwarf_file_tag(ref.file, child) == tag &&
            (!name || g_strcmp0(dwarf_file_text(ref.file, child, DW_AT_name), name) == 0))
            found = entries_follow(table->entries, ref, child, DW_AT_type);
    }
    return found;
}

static bool is_library_name(const char *name)
{
    return name && (g_str_has_prefix(name, "std::") || g_str_has_prefix(name, "__gnu_cxx::"));
}

static const struct type *read_type(struct type_table *table, struct entry_ref ref, unsigned depth);

static const struct type *make_record(struct type_table *table, struct entry_ref ref,
                                      const struct description *found, unsigned depth)
{
    const char *name = qualified_name(table, ref);
    // The containers of libstdc++ keep a value in such a buffer of bytes.
    if (name && (g_str_has_prefix(name, "__gnu_cxx::__aligned_membuf<") ||
                 g_str_has_prefix(name, "__gnu_cxx::__aligned_buffer<")))
        return read_type(table, type_of_child(table, ref, DW_TAG_template_type_parameter, NULL),
                         depth + 1);
    return new_type(table, ref,
                    (struct type){found->tag == DW_TAG_union_type ? TYPE_UNION : TYPE_STRUCT, name,
                                  found->size, .alignment = found->alignment,
                                  .of_library = is_library_name(name),
                                  .declared_only = found->declaration});
}

static const struct type *make_array(struct type_table *table, struct entry_ref ref,
                                     const struct description *found, const struct type *element)
{
    for (unsigned i = MAX(found->dimensions, 1); i-- > 0;) {
        uint64_t size;
        if (__builtin_mul_overflow(found->counts[i], element->size, &size) || size >= TYPE_SIZE_MAX)
            size = 0;
        element =
            new_type(table, ref,
                     (struct type){TYPE_ARRAY, NULL, size, element, size ? found->counts[i] : 0});
    }
    return element;
}

static const struct type *make_type(struct type_table *table, struct entry_ref ref, unsigned depth)
{
    const struct description found = describe(table, ref);
    if (found.elsewhere.offset)
        return read_type(table, found.elsewhere, depth + 1);
    const struct type *target = read_type(table, found.target, depth + 1);
    switch (found.tag) {
    case DW_TAG_base_type:
        return new_type(table, ref,
                        (struct type){found.encoding == DW_ATE_float ? TYPE_FLOAT : TYPE_INTEGER,
                                      found.name, found.size});
    case DW_TAG_enumeration_type:
        return new_type(table, ref,
                        (struct type){TYPE_INTEGER, qualified_name(table, ref) ?: "enum",
                                      found.size ?: target->size});
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return new_type(
            table, ref,
            (struct type){TYPE_POINTER, NULL, dwarf_file_address_size(ref.file), target});
    case DW_TAG_array_type:
        return make_array(table, ref, &found, target);
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        return make_record(table, ref, &found, depth);
    case DW_TAG_subprogram:
        target = read_type(table, entries_declared(table->entries, ref).type, depth + 1);
        return new_type(table, ref, (struct type){TYPE_FUNCTION, .target = target});
    case DW_TAG_subroutine_type:
        return new_type(table, ref, (struct type){TYPE_FUNCTION, .target = target});
    case DW_TAG_typedef:
        if (!type_is_record(target) || target->name)
            return target;
        const char *name = qualified_name(table, ref);
        return new_type(table, type_table_entry(target),
                        (struct type){target->kind, name, target->size,
                                      .alignment = target->alignment,
                                      .of_library = is_library_name(name)});
    case DW_TAG_const_type:
    case DW_TAG_volatile_type:
    case DW_TAG_restrict_type:
    case DW_TAG_atomic_type:
        return target;
    default:
        return &void_type;
    }
}

static const struct type *read_type(struct type_table *table, struct entry_ref ref, unsigned depth)
{
    if (!ref.offset || !ref.file || depth > 2 * TYPE_DEPTH_MAX)
        return &void_type;
    const uint32_t index =
        intern_table_add(table->types, (uint64_t[]){(uintptr_t)ref.file, ref.offset});
    const struct type *known = *(const struct type **)intern_table_value(table->types, index);
    if (known)
        return known;
    // Only a damaged type comes back to itself before its fields are read.
    *(const struct type **)intern_table_value(table->types, index) = &void_type;
    known = make_type(table, ref, depth);
    return *(const struct type **)intern_table_value(table->types, index) = known;
}

const struct type *type_table_read(struct type_table *table, struct entry_ref ref)
{
    return read_type(table, ref, 0);
}

static bool place_member(struct dwarf_file *file, Dwarf_Die entry, struct field *field)
{
    if (!locations_member_offset(file, entry, &field->offset) || field->offset >= TYPE_SIZE_MAX)
        return false;
    field->bit_size =
        (uint32_t)MIN(dwarf_file_number(file, entry, DW_AT_bit_size), BIT_FIELD_SIZE_MAX);
    if (!field->bit_size)
        return true;
    uint64_t bit = dwarf_file_number(file, entry, DW_AT_data_bit_offset), from_top;
    // The older attribute counts from the top bit of the word that holds the field.
    if (dwarf_file_constant(file, entry, DW_AT_bit_offset, &from_top))
        bit = 8 * dwarf_file_number(file, entry, DW_AT_byte_size) - from_top - field->bit_size;
    field->offset += bit / 8;
    field->bit_offset = bit % 8;
    return field->offset < TYPE_SIZE_MAX;
}

static void list_fields(const struct type_table *table, struct entry_ref ref, GArray *sources)
{
    g_autoptr(dwarf_entry_t) entry = entries_open(table->entries, ref);
    struct dwarf_file *file = ref.file;
    if (!entry)
        return;
    FOR_EACH_CHILD (child, file, entry) {
        const unsigned tag = dwarf_file_tag(file, child);
        struct field_source each = {{.is_base = tag == DW_TAG_inheritance}};
        if (tag != DW_TAG_formal_parameter &&
            ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
             dwarf_file_has(file, child, DW_AT_declaration) ||
             !place_member(file, child, &each.field)))
            continue;
        const char *name = dwarf_file_text(file, child, DW_AT_name);
        // Compilers add the name of the class, each in its own way.
        each.field.name = g_intern_string(name && g_str_has_prefix(name, "_vptr") ? "_vptr" : name);
        each.type = entries_follow(table->entries, ref, child, DW_AT_type);
        each.field.alignment = (uint32_t)dwarf_file_number(file, child, DW_AT_alignment);
        if (sources->len < FIELDS_MAX)
            g_array_append_val(sources, each);
    }
}

static void set_fields(struct type_table *table, struct type *type,
                       const struct field_source *sources, uint32_t count)
{
    struct read_type *read = (struct read_type *)type;
    type->field_count = count;
    type->fields = allocate(table, count * sizeof *type->fields);
    read->sources = allocate(table, count * sizeof *sources);
    for (uint32_t i = 0; i < count; i++) {
        read->sources[i] = sources[i];
        type->fields[i] = sources[i].field;
    }
}

// A C++ compiler may describe a class in only one of the units that use it.
static void find_definition(struct type_table *table, struct read_type *read)
{
    const char *own =
        read->type.of_library ? NULL : entries_declared(table->entries, read->ref).name;
    const GArray *found = own ? definitions_of_class(table->definitions, own) : NULL;
    for (guint i = 0; found && i < found->len; i++) {
        const struct type *other = read_type(table, g_array_index(found, struct entry_ref, i), 0);
        if (other->name == read->type.name && other->kind == read->type.kind &&
            !other->declared_only) {
            read->ref = type_table_entry(other);
            read->type.size = other->size;
            read->type.declared_only = false;
            return;
        }
    }
}

static void read_fields(struct type_reader *reader, struct type *type)
{
    struct type_table *table = (struct type_table *)reader;
    struct read_type *read = (struct read_type *)type;
    if (type->declared_only)
        find_definition(table, read);
    g_autoptr(GArray) sources = g_array_new(false, false, sizeof(struct field_source));
    if (!type->declared_only)
        list_fields(table, read->ref, sources);
    g_array_sort(sources, order_u64); // It is stable, so equal offsets keep their order.
    set_fields(table, type, (const void *)sources->data, sources->len);
}

// The iterators of libstdc++'s maps, sets and lists point to a node's links. The value follows
// them.
static const struct type *node_pointer(struct type_table *table, const struct read_type *iterator,
                                       const struct type *pointer)
{
    // g++ leaves out the template argument of some of them.
    const struct entry_ref reference =
        type_of_child(table, iterator->ref, DW_TAG_typedef, "reference");
    const struct type *links = pointer->target, *value = read_type(table, reference, 0)->target;
    if (!reference.offset)
        value = read_type(
            table, type_of_child(table, iterator->ref, DW_TAG_template_type_parameter, NULL), 0);
    const char *name = iterator->type.name, *arguments = strchr(name, '<');
    if (!arguments || !links->size || !value->size ||
        type_alignment(value) > (links->size & -links->size))
        return pointer;
    g_autofree char *node_name = g_strconcat(
        strstr(name, "_List") == name + strlen("std::") ? "std::_List_node" : "std::_Rb_tree_node",
        arguments, NULL);
    struct type *node =
        new_type(table, (struct entry_ref){0},
                 (struct type){TYPE_STRUCT, g_intern_string(node_name),
                               links->size + (value->size + 7) / 8 * 8, .of_library = true,
                               .is_node = true, .has_fields = true});
    const struct field_source parts[] = {
        {{.is_base = true, .type = links}},
        {{links->size, g_intern_static_string("_M_storage"), .type = value}}};
    set_fields(table, node, parts, G_N_ELEMENTS(parts));
    return new_type(table, (struct entry_ref){0},
                    (struct type){TYPE_POINTER, NULL, pointer->size, node});
}

static void read_field_type(struct type_reader *reader, const struct type *type,
                            struct field *field)
{
    static const char *const iterators[] = {"std::_Rb_tree_iterator<",
                                            "std::_Rb_tree_const_iterator<", "std::_List_iterator<",
                                            "std::_List_const_iterator<"};
    struct type_table *table = (struct type_table *)reader;
    field->type = read_type(table, type_table_field_entry(type, field), 0);
    for (size_t i = 0; type->of_library && i < G_N_ELEMENTS(iterators); i++) {
        if (field->type->kind == TYPE_POINTER && g_str_has_prefix(type->name, iterators[i]))
            field->type = node_pointer(table, (const struct read_type *)type, field->type);
    }
}

struct type_table *type_table_create(const struct entries *entries, struct definitions *definitions)
{
    struct type_table *table = g_new(struct type_table, 1);
    *table = (struct type_table){{read_fields, read_field_type},
                                 entries,
                                 definitions,
                                 intern_table_create_with_values(2, sizeof(GArray *)),
                                 NULL,
                                 intern_table_create_with_values(2, sizeof(struct type *)),
                                 g_ptr_array_new_with_free_func(g_free)};
    return table;
}

void type_table_destroy(struct type_table *table)
{
    for (uint32_t i = 0; i < table->scopes->count; i++)
        g_array_unref(*(GArray **)intern_table_value(table->scopes, i));
    intern_table_destroy(table->scopes);
    g_clear_pointer(&table->defaults, g_regex_unref);
    intern_table_destroy(table->types);
    g_ptr_array_unref(table->blocks);
    g_free(table);
}

size_t type_table_size(const struct type_table *table)
{
    return table->size;
}

struct entry_ref type_table_entry(const struct type *type)
{
    return ((const struct read_type *)type)->ref;
}

struct entry_ref type_table_field_entry(const struct type *type, const struct field *field)
{
    return ((const struct read_type *)type)->sources[field - type->fields].type;
}
