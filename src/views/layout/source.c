#include "views/layout/source.h"

#include "base/names.h"
#include "base/text.h"

#include <inttypes.h>

#define INDENT "    "

struct writer {
    GString *text;
    const struct proposal *proposal;
    const struct type_layout *layout;
    const char *name;   // Without namespaces and template arguments. Empty if it has none.
    unsigned alignment; // To ask for on the struct itself, or 0.
};

// A hot member stays in its cache lines if its offset, less `lowest`, is at most `room`. An offset
// below `lowest` fails that test too, since offsets are unsigned.
struct offset_range {
    const char *member;
    uint64_t lowest, room;
};

// What differs between languages.
struct syntax {
    const char *name;
    const char *terminator; // Of a member.
    // A member begins a new cache line by the words before it, or by padding. `hole` is the number
    // of unused bytes before it.
    const char *align_to_line;
    void (*pad)(const struct writer *writer, const struct placement *place, uint64_t hole);
    void (*open)(const struct writer *writer);
    void (*close)(const struct writer *writer, const GArray *ranges);
};

// Names come from the binary, so a newline in one must not begin a line of source.
static void G_GNUC_PRINTF(2, 3) add_line(const struct writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *printable = text_printable(line, false);
    g_string_append_printf(writer->text, "%s\n", printable);
}

static bool is_identifier(const char *name)
{
    return name && g_regex_match_simple("^(?!_\\z)[A-Za-z_]\\w*\\z", name, G_REGEX_RAW, 0);
}

static char *minus_lowest(const struct offset_range *range)
{
    return range->lowest ? g_strdup_printf(" - %" PRIu64, range->lowest) : g_strdup("");
}

// `statement` is such as "static_assert(", and `offset` such as "offsetof(struct order".
static void add_assertions(const struct writer *writer, const GArray *ranges, const char *statement,
                           const char *offset)
{
    for (guint i = 0; i < ranges->len; i++) {
        const struct offset_range *range = &g_array_index(ranges, struct offset_range, i);
        g_autofree char *less = minus_lowest(range);
        add_line(writer, "%s%s, %s)%s <= %" PRIu64 ", \"keep %s in cache line %" PRIu64 "\");",
                 statement, offset, range->member, less, range->room, range->member,
                 range->lowest / LINE_SIZE);
    }
}

static void c_open(const struct writer *writer)
{
    g_autofree char *attribute =
        g_strdup_printf("__attribute__((aligned(%u))) ", writer->alignment);
    const bool has_tag = *writer->name && !writer->layout->is_typedef;
    add_line(writer, "%sstruct %s%s%s{", writer->layout->is_typedef ? "typedef " : "",
             writer->alignment ? attribute : "", has_tag ? writer->name : "", has_tag ? " " : "");
}

static void c_close(const struct writer *writer, const GArray *ranges)
{
    const bool is_typedef = writer->layout->is_typedef;
    add_line(writer, "}%s%s;", is_typedef ? " " : "", is_typedef ? writer->name : "");
    g_autofree char *offset =
        g_strconcat("offsetof(", is_typedef ? "" : "struct ", writer->name, NULL);
    if (ranges->len && !type_usage_is_in_kernel(writer->proposal->usage))
        add_line(writer, "#include <stddef.h>");
    add_assertions(writer, ranges, "_Static_assert(", offset);
}

static void cxx_open(const struct writer *writer)
{
    g_autoptr(GString) head = g_string_new(writer->layout->keyword);
    if (writer->alignment)
        g_string_append_printf(head, " alignas(%u)", writer->alignment);
    g_string_append_printf(head, " %s", writer->name);
    for (uint32_t i = 0, bases = 0; i < writer->layout->count; i++) {
        const struct layout_member *member = &writer->layout->members[i];
        if (member->is_base)
            g_string_append_printf(head, "%s%s", bases++ ? ", " : " : ",
                                   member->declaration ?: layout_member_label(member));
    }
    add_line(writer, "%s {", head->str);
    add_line(writer, INDENT "// Keep its functions, and its members' initializers.");
}

// In a member function the class is complete, and its private members can be named.
static void cxx_close(const struct writer *writer, const GArray *ranges)
{
    g_autofree char *offset = g_strconcat("offsetof(", writer->name, NULL);
    if (ranges->len) {
        add_line(writer, "#pragma GCC diagnostic push");
        add_line(writer, "#pragma GCC diagnostic ignored \"-Winvalid-offsetof\"");
        add_line(writer, INDENT "static void assert_layout() { // This needs <cstddef>.");
        add_assertions(writer, ranges, INDENT INDENT "static_assert(", offset);
        add_line(writer, INDENT "}");
        add_line(writer, "#pragma GCC diagnostic pop");
    }
    add_line(writer, "};");
}

static void rust_open(const struct writer *writer)
{
    const bool has_order = !layout_is_enum(writer->layout);
    if (writer->alignment)
        add_line(writer, "#[repr(%salign(%u))]", has_order ? "C, " : "", writer->alignment);
    else if (has_order)
        add_line(writer, "#[repr(C)]");
    add_line(writer, "%s %s {", writer->layout->keyword, writer->name);
}

static void rust_pad(const struct writer *writer, const struct placement *place, uint64_t hole)
{
    if (hole)
        add_line(writer, INDENT "_padding%" PRIu64 ": [u8; %" PRIu64 "],",
                 place->offset / LINE_SIZE, hole);
}

static void rust_close(const struct writer *writer, const GArray *ranges)
{
    add_line(writer, "}");
    g_autofree char *offset = g_strconcat("core::mem::offset_of!(", writer->name, NULL);
    add_assertions(writer, ranges, "const _: () = assert!(", offset);
    if (writer->proposal->kind == PROPOSAL_BOX_VARIANT)
        add_line(writer, "const _: () = assert!(core::mem::size_of::<%s>() <= %" PRIu64 ");",
                 writer->name, writer->proposal->after->size);
}

static void go_open(const struct writer *writer)
{
    add_line(writer, "type %s struct {", writer->name);
}

static void go_pad(const struct writer *writer, G_GNUC_UNUSED const struct placement *place,
                   G_GNUC_UNUSED uint64_t hole)
{
    add_line(writer, INDENT "_ [64]byte");
}

static void go_close(const struct writer *writer, const GArray *ranges)
{
    if (writer->proposal->after->has_own_lines)
        add_line(writer, INDENT "_ [64]byte");
    add_line(writer, "}");
    if (ranges->len)
        add_line(writer, "// If a hot field leaves its cache line, one of these is negative and "
                         "does not compile. Import \"unsafe\".");
    for (guint i = 0; i < ranges->len; i++) {
        const struct offset_range *range = &g_array_index(ranges, struct offset_range, i);
        g_autofree char *less = minus_lowest(range);
        add_line(writer, "const _ = %" PRIu64 " - (unsafe.Offsetof(%s{}.%s)%s)", range->room,
                 writer->name, range->member, less);
    }
}

static const struct syntax syntaxes[LANGUAGE_COUNT] = {
    [LANGUAGE_OTHER] = {"c", ";", "alignas(64) ", NULL, c_open, c_close},
    [LANGUAGE_C] = {"c", ";", "_Alignas(64) ", NULL, c_open, c_close},
    [LANGUAGE_CXX] = {"cpp", ";", "alignas(64) ", NULL, cxx_open, cxx_close},
    [LANGUAGE_RUST] = {"rust", ",", "", rust_pad, rust_open, rust_close},
    [LANGUAGE_GO] = {"go", "", "", go_pad, go_open, go_close},
};

const char *source_language(const struct type_layout *layout)
{
    return syntaxes[layout->language].name;
}

char *source_declaration(const struct layout_member *member)
{
    if (member->declaration)
        return g_strdup(member->declaration);
    const char *type = member->type ?: "?";
    GString *text = g_string_new(type);
    // As in C, where the name of an array or of a pointer to a function goes within its type.
    if (member->name) {
        const char *after_template = strrchr(type, '>') ?: type;
        const char *pointer = strstr(after_template, "(*");
        const char *at = pointer ? pointer + 1 + strspn(pointer + 1, "*")
                                 : after_template + strcspn(after_template, "[");
        g_autofree char *name =
            g_strconcat(at > type && strchr("*& ", at[-1]) ? "" : " ", member->name, NULL);
        g_string_insert(text, at - type, name);
    }
    if (member->bit_size)
        g_string_append_printf(text, ":%u", member->bit_size);
    return g_string_free(text, false);
}

// "Dump { data: [u8; 99] }" becomes "Dump { data: Box<[u8; 99]> }". A variant that may have several
// fields gets a struct for them, which is written at once.
static char *box_variant(const struct writer *writer, const struct layout_member *variant)
{
    g_autofree char *declaration = source_declaration(variant);
    g_auto(GStrv) parts = g_regex_split_simple("^(\\w+(?:\\(| \\{ \\w+: ))([^,]*)(\\)| \\})\\z",
                                               declaration, G_REGEX_RAW, 0);
    if (g_strv_length(parts) > 3)
        return g_strconcat(parts[1], "Box<", parts[2], ">", parts[3], NULL);
    const char *name = layout_member_label(variant),
               *fields = declaration + strcspn(declaration, "( ");
    add_line(writer, "struct %sFields%s%s", name, fields, *fields == '(' ? ";" : "");
    return g_strdup_printf("%s(Box<%sFields>)", name, name);
}

// The compiler adds a tag or a vtable pointer by itself, and base classes are in the head.
static bool is_declared_in_body(const struct type_layout *layout,
                                const struct layout_member *member)
{
    return !member->is_tag && !(layout->language == LANGUAGE_CXX &&
                                (member->is_base || (member->is_fixed && !member->declaration)));
}

static void add_members(const struct writer *writer, const char *boxed)
{
    static const char *const labels[ACCESS_COUNT] = {"public", "protected", "private"};
    const struct proposal *proposal = writer->proposal;
    const struct type_layout *layout = writer->layout;
    const struct syntax *syntax = &syntaxes[layout->language];
    const bool has_lines = !layout_is_enum(layout) && proposal->after->size > LINE_SIZE &&
                           proposal->kind != PROPOSAL_SEPARATE_OBJECTS;
    enum member_access access =
        g_str_equal(layout->keyword, "class") ? ACCESS_PRIVATE : ACCESS_PUBLIC;
    uint64_t end = 0, line = UINT64_MAX;
    for (uint32_t i = 0; i < layout->count; i++) {
        const struct placement *place = &proposal->after->placements[i];
        const struct layout_member *member = &layout->members[place->member];
        const uint64_t hole = arrangement_hole(proposal->after, layout, i, &end) / 8;
        if (!is_declared_in_body(layout, member))
            continue;
        if (layout->language == LANGUAGE_CXX && member->access != access)
            add_line(writer, "%s:", labels[access = member->access]);
        if (place->starts_line && syntax->pad)
            syntax->pad(writer, place, hole);
        if (has_lines && member->size && place->offset / LINE_SIZE != line)
            add_line(writer, INDENT "// Cache line %" PRIu64, line = place->offset / LINE_SIZE);
        g_autofree char *declaration = boxed && place->member == proposal->boxed
                                           ? g_strdup(boxed)
                                           : source_declaration(member);
        add_line(writer, INDENT "%s%s%s%s", place->starts_line ? syntax->align_to_line : "",
                 declaration, syntax->terminator,
                 has_lines && proposal->constraints[place->member].heat == HEAT_HOT ? " // hot"
                                                                                    : "");
    }
}

// No language gives the offset of a bit-field, so those have no range.
static GArray *hot_ranges(const struct writer *writer)
{
    const struct proposal *proposal = writer->proposal;
    GArray *ranges = g_array_new(false, false, sizeof(struct offset_range));
    if (!proposal_has_new_order(proposal) || writer->layout->language == LANGUAGE_OTHER ||
        !*writer->name)
        return ranges;
    for (uint32_t i = 0; i < proposal->after->count; i++) {
        const struct placement *place = &proposal->after->placements[i];
        const struct layout_member *member = &writer->layout->members[place->member];
        if (proposal->constraints[place->member].heat != HEAT_HOT || member->bit_size ||
            member->is_fixed || !member->size || !is_identifier(member->name))
            continue;
        const uint64_t lowest = place->offset / LINE_SIZE * LINE_SIZE,
                       last_line = (place->offset + place->size - 1) / LINE_SIZE;
        const struct offset_range range = {member->name, lowest,
                                           (last_line + 1) * LINE_SIZE - place->size - lowest};
        g_array_append_val(ranges, range);
    }
    return ranges;
}

char *source_of_proposal(const struct proposal *proposal)
{
    const struct type_layout *layout = proposal->usage->layout;
    if (!layout_is_enum(layout) && !layout_can_be_reordered(layout))
        return NULL;
    g_autofree char *path = name_without_arguments(layout->name);
    const char *name = path + strlen(path);
    while (name > path && !strchr(":.", name[-1]))
        name--;
    const bool aligns = proposal->after->has_own_lines && layout_can_be_aligned(layout);
    const struct writer writer = {g_string_new(NULL), proposal, layout,
                                  is_identifier(name) ? name : "",
                                  MAX(layout->asked_alignment, aligns ? LINE_SIZE : 0)};
    if (strpbrk(layout->name, "<["))
        add_line(&writer, "// The types are those of %s. Put its parameters back.", layout->name);
    g_autofree char *boxed = proposal->kind == PROPOSAL_BOX_VARIANT
                                 ? box_variant(&writer, &layout->members[proposal->boxed])
                                 : NULL;
    g_autoptr(GArray) ranges = hot_ranges(&writer);
    syntaxes[layout->language].open(&writer);
    add_members(&writer, boxed);
    syntaxes[layout->language].close(&writer, ranges);
    return g_string_free(writer.text, false);
}
