#include "symbolize/dwarf/declarations.h"

#include "base/order.h"
#include "symbolize/types/member_path.h"

#include <inttypes.h>

#define STEPS_MAX 4096 // For one declaration. Damaged types may be cyclic.
#define DEPTH_MAX 64

struct writer {
    struct type_table *table;
    enum source_language language;
    bool with_bodies; // Otherwise a type that has no name is such as "(anonymous union)".
    unsigned steps, depth;
};

// What one entry says. Only one can be open at a time, so it is read before those it refers to.
struct entry {
    unsigned tag;
    const char *name;
    struct entry_ref type, containing_type;
    uint64_t accessibility, value; // The value is that of an enumerator, or a dimension's length.
    bool has_value, is_artificial, is_embedded, is_prototyped;
};

static struct entry read_entry(const struct entries *entries, struct entry_ref ref)
{
    g_autoptr(dwarf_entry_t) die = entries_open(entries, ref);
    if (!die)
        return (struct entry){0};
    struct dwarf_file *file = ref.file;
    struct entry entry = {dwarf_file_tag(file, die),
                          dwarf_file_text(file, die, DW_AT_name),
                          entries_follow(entries, ref, die, DW_AT_type),
                          entries_follow(entries, ref, die, DW_AT_containing_type),
                          dwarf_file_number(file, die, DW_AT_accessibility),
                          .is_artificial = dwarf_file_has(file, die, DW_AT_artificial),
                          .is_prototyped = dwarf_file_has(file, die, DW_AT_prototyped)};
    entry.is_embedded = dwarf_file_flag(file, die, AT_GO_EMBEDDED_FIELD);
    const bool is_last = dwarf_file_constant(file, die, DW_AT_upper_bound, &entry.value);
    entry.value += is_last;
    entry.has_value = is_last || dwarf_file_constant(file, die, DW_AT_count, &entry.value) ||
                      dwarf_file_constant(file, die, DW_AT_const_value, &entry.value);
    return entry;
}

// Past the limit, it is as if there were no entry.
static struct entry next_entry(struct writer *writer, struct entry_ref ref)
{
    return ++writer->steps <= STEPS_MAX && writer->depth < DEPTH_MAX
               ? read_entry(type_table_entries(writer->table), ref)
               : (struct entry){0};
}

// Of struct entry.
static GArray *children_of(struct writer *writer, struct entry_ref ref)
{
    g_autoptr(GArray) offsets = entries_children(type_table_entries(writer->table), ref);
    GArray *children = g_array_new(false, false, sizeof(struct entry));
    for (guint i = 0; i < offsets->len && writer->steps < STEPS_MAX; i++) {
        ref.offset = g_array_index(offsets, uint64_t, i);
        const struct entry child = next_entry(writer, ref);
        g_array_append_val(children, child);
    }
    return children;
}

static void replace_matches(GString *text, const char *pattern, const char *replacement)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autofree char *replaced =
        regex ? g_regex_replace(regex, text->str, -1, 0, replacement, 0, NULL) : NULL;
    if (replaced)
        g_string_assign(text, replaced);
}

static void add_member(struct writer *writer, const struct type *record, const struct field *field,
                       GString *text);
static void add_c_declaration(struct writer *writer, struct entry_ref type, const char *name,
                              GString *text);

static void add_c_body(struct writer *writer, struct entry_ref ref, unsigned tag, GString *text)
{
    g_string_append(text, "{");
    if (tag == DW_TAG_enumeration_type) {
        g_autoptr(GArray) children = children_of(writer, ref);
        for (guint i = 0; i < children->len; i++) {
            const struct entry *each = &g_array_index(children, struct entry, i);
            g_string_append_printf(text, "%s %s = %" PRId64, i ? "," : "", each->name ?: "?",
                                   (int64_t)each->value);
        }
    }
    const struct type *record = type_table_read(writer->table, ref);
    const struct field *fields = type_fields(record);
    for (uint32_t i = 0; i < record->field_count && writer->steps < STEPS_MAX; i++) {
        add_member(writer, record, &fields[i], g_string_append_c(text, ' '));
        g_string_append_c(text, ';');
    }
    g_string_append(text, " }");
}

// The type at the start of a declaration: what is left after pointers, arrays and functions.
static void add_c_specifier(struct writer *writer, struct entry_ref ref, const struct entry *entry,
                            GString *text)
{
    const char *keyword = entry->tag == DW_TAG_structure_type || entry->tag == DW_TAG_class_type
                              ? "struct"
                          : entry->tag == DW_TAG_union_type       ? "union"
                          : entry->tag == DW_TAG_enumeration_type ? "enum"
                                                                  : NULL;
    const struct type *type = type_table_read(writer->table, ref);
    if (!keyword && entry->tag != DW_TAG_typedef) {
        // gcc says "complex double", and clang only "complex".
        if (entry->name && g_str_has_prefix(entry->name, "complex"))
            g_string_append_printf(text, "_Complex %s",
                                   type->size == 8    ? "float"
                                   : type->size == 16 ? "double"
                                                      : "long double");
        else
            g_string_append(text, entry->name ?: "void");
        return;
    }
    // The entry may only refer to one in a type unit.
    const struct entry_ref defined = keyword && type->reader ? type_table_entry(type) : ref;
    const char *name = type_names_qualified(type_table_names(writer->table), defined);
    if (!name && !writer->with_bodies) {
        g_string_append_printf(text, "(anonymous %s)", keyword ?: "type");
        return;
    }
    if (keyword && (!name || writer->language != LANGUAGE_CXX))
        g_string_append_printf(text, "%s ", keyword);
    if (name)
        g_string_append(text, name);
    else
        add_c_body(writer, defined, entry->tag, text);
}

// Appends the dimensions of an array, or the parameters of a function.
static void add_c_suffix(struct writer *writer, struct entry_ref ref, const struct entry *entry,
                         GString *declarator)
{
    g_autoptr(GArray) children = children_of(writer, ref);
    g_autoptr(GString) parameters = g_string_new(NULL);
    for (guint i = 0; i < children->len; i++) {
        const struct entry *child = &g_array_index(children, struct entry, i);
        if (child->tag == DW_TAG_subrange_type && child->has_value && (int64_t)child->value >= 0)
            g_string_append_printf(declarator, "[%" PRIu64 "]", child->value);
        else if (child->tag == DW_TAG_subrange_type)
            g_string_append(declarator, "[]");
        else if (child->tag == DW_TAG_formal_parameter && !child->is_artificial)
            add_c_declaration(writer, child->type, "",
                              g_string_append(parameters, parameters->len ? ", " : ""));
        else if (child->tag == DW_TAG_unspecified_parameters && parameters->len)
            g_string_append(parameters, ", ...");
    }
    if (entry->tag == DW_TAG_subroutine_type)
        g_string_append_printf(declarator, "(%s)",
                               !parameters->len && entry->is_prototyped &&
                                       writer->language != LANGUAGE_CXX
                                   ? "void"
                                   : parameters->str);
}

static const char *qualifier_of(unsigned tag)
{
    return tag == DW_TAG_const_type      ? "const "
           : tag == DW_TAG_volatile_type ? "volatile "
           : tag == DW_TAG_atomic_type   ? "_Atomic "
           : tag == DW_TAG_restrict_type ? "__restrict "
                                         : NULL;
}

static const char *pointer_sign_of(unsigned tag)
{
    return tag == DW_TAG_pointer_type            ? "*"
           : tag == DW_TAG_reference_type        ? "&"
           : tag == DW_TAG_rvalue_reference_type ? "&&"
           : tag == DW_TAG_ptr_to_member_type    ? "::*"
                                                 : NULL;
}

// C declares from the name outwards: a pointer goes before what there is so far, and an array or
// function after it. A qualifier waits for the next pointer, or else for the specifier.
static void add_c_declaration(struct writer *writer, struct entry_ref type, const char *name,
                              GString *text)
{
    g_autoptr(GString) declarator = g_string_new(name), qualifiers = g_string_new(NULL);
    struct entry entry;
    writer->depth++;
    for (bool points = false;; type = entry.type) {
        entry = next_entry(writer, type);
        const char *qualifier = qualifier_of(entry.tag), *sign = pointer_sign_of(entry.tag);
        if (qualifier) {
            g_string_append(qualifiers, strstr(qualifiers->str, qualifier) ? "" : qualifier);
        } else if (sign) {
            g_string_prepend(g_string_prepend(declarator, qualifiers->str), sign);
            g_string_truncate(qualifiers, 0);
            if (entry.containing_type.offset)
                g_string_prepend(declarator, member_type_name(type_table_read(
                                                 writer->table, entry.containing_type)));
            points = true;
        } else if (entry.tag == DW_TAG_array_type || entry.tag == DW_TAG_subroutine_type) {
            if (points)
                g_string_append_c(g_string_prepend_c(declarator, '('), ')');
            add_c_suffix(writer, type, &entry, declarator);
            points = false;
        } else {
            break;
        }
    }
    add_c_specifier(writer, type, &entry, g_string_append(text, qualifiers->str));
    g_strchomp(declarator->str);
    g_string_append_printf(text, "%s%s", *declarator->str && *declarator->str != '[' ? " " : "",
                           declarator->str);
    writer->depth--;
}

// rustc names every type but an array.
static void add_rust_type(struct writer *writer, struct entry_ref ref, GString *text)
{
    const struct entry entry = next_entry(writer, ref);
    if (entry.tag == DW_TAG_array_type) {
        g_autoptr(GArray) dimensions = children_of(writer, ref);
        writer->depth++;
        add_rust_type(writer, entry.type, g_string_append_c(text, '['));
        writer->depth--;
        g_string_append_printf(text, "; %" PRIu64 "]",
                               dimensions->len ? g_array_index(dimensions, struct entry, 0).value
                                               : 0);
        return;
    }
    g_autoptr(GString) name =
        g_string_new(type_names_qualified(type_table_names(writer->table), ref) ?: "_");
    if (strstr(name->str, "::")) {
        replace_matches(name, "(?:\\w+|\\{[\\w#]+\\})::", "");
        // Such as Fn<(u8), Output=bool>, which is written Fn(u8) -> bool.
        replace_matches(
            name,
            "\\b(Fn(?:Mut|Once)?)<(\\((?:[^()]++|(?2))*+\\)), Output=((?:->|[^<>]|<(?3)>)++)>",
            "\\1\\2 -> \\3");
        g_string_replace(name, " -> ()", "", 0);
    }
    g_string_append(text, name->str);
}

// Go names every type, with the import path of each package: "[]*net/url.URL".
static void add_go_type(struct writer *writer, const struct type *record, struct entry_ref ref,
                        GString *text)
{
    g_autoptr(GString) name = g_string_new(next_entry(writer, ref).name ?: "_");
    g_autofree char *own = g_strdup(record->name ?: "");
    own[strcspn(own, "[ ")] = '\0';
    const char *dot = strrchr(own, '.');
    if (dot && strchr(name->str, '.')) {
        g_autofree char *pattern =
            g_strdup_printf("(?<![\\w/.~%%-])\\Q%.*s\\E", (int)(dot + 1 - own), own);
        replace_matches(name, pattern, "");
    }
    if (strchr(name->str, '/'))
        replace_matches(name, "\\w[\\w.~%-]*/(?!v\\d+\\.)|/v\\d+(?=\\.)", "");
    g_string_append(text, name->str);
}

static bool is_numbered(const struct field *field)
{
    return field->name && g_ascii_isdigit(field->name[0]);
}

static void add_rust_field(struct writer *writer, const struct field *field, struct entry_ref type,
                           GString *text)
{
    // Those that are likely as names of fields.
    static const char *const keywords[] = {"type", "ref", "match",  "move",  "in",    "loop", "fn",
                                           "mod",  "use", "static", "final", "async", NULL};
    if (field->name && !is_numbered(field))
        g_string_append_printf(text, "%s%s: ", g_strv_contains(keywords, field->name) ? "r#" : "",
                               field->name);
    add_rust_type(writer, type, text);
}

struct variant_field {
    uint64_t entry_offset; // First, for order_u64().
    const struct field *field;
};

static void add_variant(struct writer *writer, const char *name, const struct type *variant,
                        GString *text)
{
    const struct field *fields = type_fields(variant);
    g_string_append(text, name);
    if (!variant->field_count)
        return;
    // The entries are in the order of the source.
    g_autoptr(GArray) order = g_array_new(false, false, sizeof(struct variant_field));
    for (uint32_t i = 0; i < variant->field_count; i++)
        g_array_append_val(
            order, ((struct variant_field){type_table_field_entry(variant, &fields[i]).offset,
                                           &fields[i]}));
    g_array_sort(order, order_u64);
    g_string_append(text, is_numbered(fields) ? "(" : " { ");
    for (guint i = 0; i < order->len && writer->steps < STEPS_MAX; i++) {
        const struct field *field = g_array_index(order, struct variant_field, i).field;
        add_rust_field(writer, field,
                       next_entry(writer, type_table_field_entry(variant, field)).type,
                       g_string_append(text, i ? ", " : ""));
    }
    g_string_append(text, is_numbered(fields) ? ")" : " }");
}

static void add_member(struct writer *writer, const struct type *record, const struct field *field,
                       GString *text)
{
    static const char *const accesses[] = {"public", "protected", "private"};
    const struct entry entry = next_entry(writer, type_table_field_entry(record, field));
    if (record->is_enum) {
        add_variant(writer, field->name ?: "?", type_of_field(record, field), text);
    } else if (writer->language == LANGUAGE_RUST) {
        g_string_append(text, entry.accessibility == DW_ACCESS_public      ? "pub "
                              : entry.accessibility == DW_ACCESS_protected ? "pub(crate) "
                                                                           : "");
        add_rust_field(writer, field, entry.type, text);
    } else if (writer->language == LANGUAGE_GO) {
        if (!entry.is_embedded)
            g_string_append_printf(text, "%s ", field->name ?: "_");
        add_go_type(writer, record, entry.type, text);
    } else {
        if (field->is_base)
            g_string_append_printf(text, "%s ",
                                   accesses[declarations_access(writer->table, record, field)]);
        if (type_field_is_aligned(record, field))
            g_string_append_printf(text, "%s(%" PRIu32 ") ",
                                   writer->language == LANGUAGE_CXX ? "alignas" : "_Alignas",
                                   field->alignment);
        add_c_declaration(writer, entry.type, field->name ?: "", text);
        if (field->bit_size)
            g_string_append_printf(text, " : %" PRIu32, field->bit_size);
    }
}

const char *declarations_type(struct type_table *table, enum source_language language,
                              const struct type *record, const struct field *field)
{
    struct writer writer = {table, language};
    const struct entry_ref type = next_entry(&writer, type_table_field_entry(record, field)).type;
    if (!type.offset) // The record may be made up, and so have no entries.
        return member_type_name(type_of_field(record, field));
    g_autoptr(GString) text = g_string_new(NULL);
    if (language == LANGUAGE_RUST)
        add_rust_type(&writer, type, text);
    else if (language == LANGUAGE_GO)
        add_go_type(&writer, record, type, text);
    else
        add_c_declaration(&writer, type, "", text);
    return g_intern_string(text->str);
}

const char *declarations_member(struct type_table *table, enum source_language language,
                                const struct type *record, const struct field *field)
{
    struct writer writer = {table, language, .with_bodies = true};
    if (!type_table_field_entry(record, field).offset)
        return NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    add_member(&writer, record, field, text);
    if (language == LANGUAGE_CXX)
        g_string_replace(text, "(anonymous namespace)::", "", 0);
    return writer.steps < STEPS_MAX ? g_intern_string(text->str) : NULL;
}

enum member_access declarations_access(const struct type_table *table, const struct type *record,
                                       const struct field *field)
{
    const struct entries *entries = type_table_entries(table);
    const uint64_t stated =
        read_entry(entries, type_table_field_entry(record, field)).accessibility;
    if (!stated)
        return read_entry(entries, type_table_entry(record)).tag == DW_TAG_class_type
                   ? ACCESS_PRIVATE
                   : ACCESS_PUBLIC;
    return stated == DW_ACCESS_public      ? ACCESS_PUBLIC
           : stated == DW_ACCESS_protected ? ACCESS_PROTECTED
                                           : ACCESS_PRIVATE;
}
