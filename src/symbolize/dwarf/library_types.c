#include "symbolize/dwarf/library_types.h"

#include "symbolize/dwarf/library_names.h"

#define WRAPPERS_MAX 4

static const struct type *type_of_child(struct type_table *table, const struct type *record,
                                        unsigned tag, const char *name)
{
    return type_table_read(table, entries_type_of_child(type_table_entries(table),
                                                        type_table_entry(record), tag, name));
}

static const struct type *pointer_to(struct type_table *table, const struct type *pointer,
                                     const struct type *target)
{
    return type_table_make(table, (struct type){TYPE_POINTER, NULL, pointer->size, target}, NULL,
                           0);
}

// The iterators of libstdc++'s maps, sets and lists point to a node's links. The value follows
// them.
static const struct type *node_pointer(struct type_table *table, const struct type *iterator,
                                       const struct type *pointer)
{
    // g++ leaves out the template argument of some of them.
    const struct type *links = pointer->target,
                      *value = type_of_child(table, iterator, DW_TAG_typedef, "reference")->target;
    if (value->kind == TYPE_VOID)
        value = type_of_child(table, iterator, DW_TAG_template_type_parameter, NULL);
    if (!links->size || !value->size || type_alignment(value) > (links->size & -links->size))
        return pointer;
    g_autofree char *name = g_strconcat(
        HAS_PREFIX(iterator->name, "std::_List") ? "std::_List_node" : "std::_Rb_tree_node",
        strchr(iterator->name, '<'), NULL);
    const struct field parts[] = {
        {.is_base = true, .type = links},
        {links->size, g_intern_static_string("_M_storage"), .is_internal = true, .type = value}};
    const struct type node = {TYPE_STRUCT,
                              g_intern_string(name),
                              links->size + (value->size + 7) / 8 * 8,
                              .language = LANGUAGE_CXX,
                              .of_library = true,
                              .is_node = true};
    return pointer_to(table, pointer, type_table_make(table, node, parts, G_N_ELEMENTS(parts)));
}

// A copy of a pointer, or of a struct that wraps one, in which that points to `target`. The pointer
// is the first field that has one of the library's names for it.
static const struct type *retargeted(struct type_table *table, const struct type *type,
                                     const struct type *target, unsigned depth)
{
    if (type->kind == TYPE_POINTER)
        return pointer_to(table, type, target);
    const struct field *fields =
        type->kind == TYPE_STRUCT && depth < WRAPPERS_MAX ? type_fields(type) : NULL;
    for (uint32_t i = 0; fields && i < type->field_count; i++) {
        if (!HAS_PREFIX(fields[i].name, "ptr", "pointer", "ctrl"))
            continue;
        g_autofree struct field *copies = g_memdup2(fields, type->field_count * sizeof *fields);
        for (uint32_t k = 0; k < type->field_count; k++)
            copies[k].type = type_of_field(type, &fields[k]);
        copies[i].type = retargeted(table, copies[i].type, target, depth + 1);
        return type_table_make(table, *type, copies, type->field_count);
    }
    return type;
}

// The pointers into Rust's hash table lead to its control bytes, or to the end of an element.
static const struct type *hash_table_of(struct type_table *table, const struct type *element)
{
    const struct type byte = {TYPE_INTEGER, g_intern_static_string("u8"), 1,
                              .language = LANGUAGE_RUST};
    return type_table_make(table,
                           (struct type){TYPE_ARRAY,
                                         .target = type_table_make(table, byte, NULL, 0),
                                         .elements_before = element},
                           NULL, 0);
}

const struct type *library_field_type(struct type_table *table, const struct type *record,
                                      const struct field *field)
{
    const struct type *type = field->type;
    if (type->kind == TYPE_POINTER &&
        HAS_PREFIX(record->name, "std::_Rb_tree_iterator<", "std::_Rb_tree_const_iterator<",
                   "std::_List_iterator<", "std::_List_const_iterator<"))
        return node_pointer(table, record, type);
    // Go's atomic.Pointer[T] has an unsafe.Pointer, and before that a [0]*T.
    if (type->kind == TYPE_POINTER && HAS_PREFIX(record->name, "sync/atomic.Pointer[") &&
        field != record->fields) {
        const struct type *pointer = type_of_field(record, record->fields)->target;
        return pointer->kind == TYPE_POINTER ? pointer : type;
    }
    const bool is_slice = record->language == LANGUAGE_GO
                              ? g_strcmp0(field->name, "array") == 0
                              : HAS_PREFIX(record->name, "&[", "&mut [", "alloc::boxed::Box<[");
    if (type->kind == TYPE_POINTER && is_slice)
        return pointer_to(table, type, type_table_element(table, type->target));
    // These point to their T with a pointer to bytes, at least if T is u8.
    const bool hashed =
        HAS_PREFIX(record->name, "hashbrown::raw::RawTable<", "hashbrown::raw::Bucket<");
    if (!hashed && !HAS_PREFIX(record->name, "alloc::raw_vec::RawVec<", "core::slice::iter::Iter<",
                               "core::slice::iter::IterMut<"))
        return type;
    const struct type *element = type_of_child(table, record, DW_TAG_template_type_parameter, "T");
    return retargeted(table, type,
                      hashed ? hash_table_of(table, element) : type_table_element(table, element),
                      0);
}
