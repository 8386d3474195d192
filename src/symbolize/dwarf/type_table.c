#include "symbolize/dwarf/type_table.h"

#include "base/intern_table.h"
#include "base/order.h"
#include "symbolize/dwarf/library_names.h"
#include "symbolize/dwarf/locations.h"

#define DIMENSIONS_MAX 8
#define FIELDS_MAX 65536
#define GO_KIND_SLICE 23

struct field_source {
    struct field field; // First, like its offset, for order_u64().
    struct entry_ref entry, type;
    bool is_tag;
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
    struct type_names *names;
    field_type_corrector *correct;
    struct entry_ref last_unit; // The root of the last unit whose language was looked up.
    enum source_language last_language;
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
    enum source_language language;
    bool declaration, is_enum, is_go_slice;
    struct entry_ref target, elsewhere;
};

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

static enum source_language language_of(struct type_table *table, struct dwarf_file *file,
                                        Dwarf_Die entry)
{
    const uint64_t unit = dwarf_file_unit_of(file, entry);
    if (file != table->last_unit.file || unit != table->last_unit.offset) {
        table->last_unit = (struct entry_ref){file, .offset = unit};
        table->last_language = dwarf_file_language(file, entry);
    }
    return table->last_language;
}

static bool has_variants(struct dwarf_file *file, Dwarf_Die record)
{
    g_autoptr(dwarf_entry_t) first = dwarf_file_child(file, record);
    return first && dwarf_file_tag(file, first) == DW_TAG_variant_part;
}

static struct description describe(struct type_table *table, struct entry_ref ref)
{
    g_autoptr(dwarf_entry_t) entry = entries_open(table->entries, ref);
    if (!entry)
        return (struct description){0};
    struct dwarf_file *file = ref.file;
    struct description found = {dwarf_file_tag(file, entry),
                                .target = entries_follow(table->entries, ref, entry, DW_AT_type)};
    found.language = language_of(table, file, entry);
    switch (found.tag) {
    case DW_TAG_pointer_type:
        found.name =
            found.language == LANGUAGE_RUST ? dwarf_file_text(file, entry, DW_AT_name) : NULL;
        break;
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
        found.is_enum = found.language == LANGUAGE_RUST && has_variants(file, entry);
        found.is_go_slice = found.language == LANGUAGE_GO &&
                            dwarf_file_number(file, entry, AT_GO_KIND) == GO_KIND_SLICE;
        found.elsewhere = entries_follow(table->entries, ref, entry, DW_AT_signature);
        dwarf_file_constant(file, entry, DW_AT_byte_size, &found.size);
        break;
    default:
        break;
    }
    return found;
}

static const struct type *read_type(struct type_table *table, struct entry_ref ref, unsigned depth);

static const struct type *make_record(struct type_table *table, struct entry_ref ref,
                                      const struct description *found, unsigned depth)
{
    const char *name = type_names_qualified(table->names, ref);
    if (name && found->language == LANGUAGE_GO && g_str_has_prefix(name, "struct {"))
        name = NULL;
    if (name && library_name_is_buffer(name))
        return read_type(
            table, entries_type_of_child(table->entries, ref, DW_TAG_template_type_parameter, NULL),
            depth + 1);
    const bool overlaps = found->tag == DW_TAG_union_type || found->is_enum;
    return new_type(table, ref,
                    (struct type){overlaps ? TYPE_UNION : TYPE_STRUCT, name, found->size,
                                  .alignment = found->alignment, .language = found->language,
                                  .of_library = found->is_go_slice ||
                                                library_name_is_known(found->language, name),
                                  .is_enum = found->is_enum, .declared_only = found->declaration});
}

static const struct type *make_array(struct type_table *table, struct entry_ref ref,
                                     const struct description *found, const struct type *element)
{
    for (unsigned i = MAX(found->dimensions, 1); i-- > 0;) {
        uint64_t size;
        if (__builtin_mul_overflow(found->counts[i], element->size, &size) || size >= TYPE_SIZE_MAX)
            size = 0;
        element = new_type(table, ref,
                           (struct type){TYPE_ARRAY, NULL, size, element,
                                         size ? found->counts[i] : 0, .language = found->language});
    }
    return element;
}

// The results of a Go function, as the fields of a struct that has no layout.
static const struct type *make_results(struct type_table *table, struct entry_ref function,
                                       unsigned depth)
{
    g_autoptr(GArray) children = entries_children(table->entries, function),
                      fields = g_array_new(false, false, sizeof(struct field));
    for (guint i = 0; i < children->len; i++) {
        function.offset = g_array_index(children, uint64_t, i);
        const struct declared declared = entries_declared(table->entries, function);
        if (declared.is_result)
            g_array_append_val(
                fields, ((struct field){.type = read_type(table, declared.type, depth + 1)}));
    }
    return type_table_make(table, (struct type){TYPE_STRUCT}, (const void *)fields->data,
                           fields->len);
}

static const struct type *make_type(struct type_table *table, struct entry_ref ref, unsigned depth)
{
    const struct description found = describe(table, ref);
    if (found.elsewhere.offset)
        return read_type(table, found.elsewhere, depth + 1);
    const struct type *target = read_type(table, found.target, depth + 1);
    const size_t word = dwarf_file_address_size(ref.file);
    switch (found.tag) {
    case DW_TAG_base_type:
        return new_type(
            table, ref,
            (struct type){
                found.encoding == DW_ATE_float ||
                        (found.encoding == DW_ATE_complex_float && found.language == LANGUAGE_GO)
                    ? TYPE_FLOAT
                    : TYPE_INTEGER,
                found.name, found.size,
                .alignment = found.encoding == DW_ATE_complex_float ? (uint32_t)found.size / 2 : 0,
                .language = found.language});
    case DW_TAG_enumeration_type:
        return new_type(table, ref,
                        (struct type){TYPE_INTEGER,
                                      type_names_qualified(table->names, ref) ?: "enum",
                                      found.size ?: target->size});
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        // Rust's library points to anything with these, as C does with `void *`.
        if (g_strcmp0(found.name, "*const u8") == 0 || g_strcmp0(found.name, "*mut u8") == 0 ||
            (found.name && !target->size))
            target = &void_type;
        return new_type(table, ref, (struct type){TYPE_POINTER, NULL, word, target});
    case DW_TAG_ptr_to_member_type:
        return new_type(table, ref,
                        (struct type){TYPE_INTEGER, g_intern_static_string("(pointer to member)"),
                                      target->kind == TYPE_FUNCTION ? 2 * word : word,
                                      .alignment = (uint32_t)word});
    case DW_TAG_array_type:
        return make_array(table, ref, &found, target);
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        return make_record(table, ref, &found, depth);
    case DW_TAG_subprogram:
        target = found.language == LANGUAGE_GO
                     ? make_results(table, ref, depth)
                     : read_type(table, entries_declared(table->entries, ref).type, depth + 1);
        return new_type(table, ref, (struct type){TYPE_FUNCTION, .target = target});
    case DW_TAG_subroutine_type:
        if (found.language == LANGUAGE_GO) // A func value points to a closure.
            return new_type(table, ref, (struct type){TYPE_POINTER, NULL, word});
        return new_type(table, ref, (struct type){TYPE_FUNCTION, .target = target});
    case DW_TAG_typedef:
        if (!type_is_record(target) || target->name)
            return target;
        const char *name = type_names_qualified(table->names, ref);
        return new_type(table, type_table_entry(target),
                        (struct type){target->kind, name, target->size,
                                      .alignment = target->alignment, .language = target->language,
                                      .of_library = library_name_is_known(target->language, name),
                                      .is_typedef = true});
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

// The name that the source has. Compilers add the class to "_vptr", each in its own way, and rustc
// calls the fields of a tuple "__0" and so on.
static const char *field_name(const struct type *record, const char *name)
{
    if (name && g_str_has_prefix(name, "_vptr"))
        return g_intern_static_string("_vptr");
    const bool numbered = record->language == LANGUAGE_RUST && name &&
                          g_str_has_prefix(name, "__") && g_ascii_isdigit(name[2]);
    return g_intern_string(numbered ? name + 2 : name);
}

// `parent` is open: it is the record's entry, or in a Rust enum the variant part or a variant.
static void list_fields(const struct type_table *table, const struct read_type *record,
                        Dwarf_Die parent, unsigned parent_tag, GArray *sources)
{
    struct dwarf_file *file = record->ref.file;
    FOR_EACH_CHILD (child, file, parent) {
        const unsigned tag = dwarf_file_tag(file, child);
        if (record->type.is_enum && parent_tag != DW_TAG_variant &&
            tag == (parent_tag == DW_TAG_variant_part ? DW_TAG_variant : DW_TAG_variant_part))
            list_fields(table, record, child, tag, sources);
        struct field_source each = {{.is_base = tag == DW_TAG_inheritance}};
        if (tag != DW_TAG_formal_parameter &&
            ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
             dwarf_file_has(file, child, DW_AT_declaration) ||
             !place_member(file, child, &each.field)))
            continue;
        each.is_tag = parent_tag == DW_TAG_variant_part;
        each.field.name = each.is_tag
                              ? g_intern_static_string("tag")
                              : field_name(&record->type, dwarf_file_text(file, child, DW_AT_name));
        each.field.is_internal = library_name_is_internal(&record->type, each.field.name);
        each.field.alignment = (uint32_t)dwarf_file_number(file, child, DW_AT_alignment);
        each.entry = entries_ref(record->ref, child);
        each.type = entries_follow(table->entries, record->ref, child, DW_AT_type);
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

const struct type *type_table_make(struct type_table *table, struct type type,
                                   const struct field *fields, uint32_t count)
{
    type.has_fields = true;
    struct type *made = new_type(table, (struct entry_ref){0}, type);
    g_autofree struct field_source *sources = g_new0(struct field_source, count);
    for (uint32_t i = 0; i < count; i++)
        sources[i].field = fields[i];
    set_fields(table, made, sources, count);
    return made;
}

const struct type *type_table_element(struct type_table *table, const struct type *type)
{
    if (!type_is_record(type))
        return type;
    struct type *copy = new_type(table, type_table_entry(type), *type);
    copy->is_element = true;
    copy->has_fields = false;
    copy->field_count = 0;
    return copy;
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
    Dwarf_Die entry = type->declared_only ? NULL : entries_open(table->entries, read->ref);
    if (entry)
        list_fields(table, read, entry, 0, sources);
    g_clear_pointer(&entry, dwarf_dealloc_die);
    struct field_source *first = (void *)sources->data;
    // Like a variant, the tag becomes a struct as large as the enum, since a union has no offsets.
    type->has_tag = sources->len && first->is_tag;
    if (type->has_tag) {
        const struct field tag = {first->field.offset, .type = read_type(table, first->type, 0)};
        first->field.offset = 0;
        first->field.type = type_table_make(
            table, (struct type){TYPE_STRUCT, NULL, type->size, .language = type->language}, &tag,
            1);
    }
    g_array_sort(sources, order_u64); // It is stable, so equal offsets keep their order.
    set_fields(table, type, (const void *)sources->data, sources->len);
}

static void read_field_type(struct type_reader *reader, const struct type *type,
                            struct field *field)
{
    struct type_table *table = (struct type_table *)reader;
    const struct read_type *read = (const struct read_type *)type;
    field->type = read_type(table, read->sources[field - type->fields].type, 0);
    if (type->of_library)
        field->type = table->correct(table, type, field);
}

struct type_table *type_table_create(const struct entries *entries, struct definitions *definitions,
                                     field_type_corrector *correct)
{
    struct type_table *table = g_new(struct type_table, 1);
    *table = (struct type_table){{read_fields, read_field_type},
                                 entries,
                                 definitions,
                                 type_names_create(entries),
                                 correct,
                                 .types = intern_table_create_with_values(2, sizeof(struct type *)),
                                 g_ptr_array_new_with_free_func(g_free)};
    return table;
}

void type_table_destroy(struct type_table *table)
{
    type_names_destroy(table->names);
    intern_table_destroy(table->types);
    g_ptr_array_unref(table->blocks);
    g_free(table);
}

const struct entries *type_table_entries(const struct type_table *table)
{
    return table->entries;
}

struct type_names *type_table_names(const struct type_table *table)
{
    return table->names;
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
    return ((const struct read_type *)type)->sources[field - type->fields].entry;
}
