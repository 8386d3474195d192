#include "query/code_keys.h"

#include "query/line_labels.h"

#include <inttypes.h>

// The second word of a line is a struct location, or else one of these. Pointers are even.
#define NO_PLACE 0
#define PLACE_AT(offset) ((offset) << 1 | 1)

// The first word of a line or an address is its function. The precision is in the low bits, if it
// is one that is marked.
#define MARK_BITS UINT64_C(3)
G_STATIC_ASSERT(PRECISION_LIKELY <= MARK_BITS && PRECISION_UNDECODED <= MARK_BITS);

static const struct function *function_in(struct key_value value)
{
    return pointer_in(value.first & ~MARK_BITS);
}

static char *finish_label(GString *label, struct key_value value, json_t *fields)
{
    const enum precision precision = value.first & MARK_BITS;
    fields_set_text(fields, "attribution", precision_mark(precision));
    return g_string_free(g_string_append(label, precision_suffix(precision)), false);
}

OF_CELL(image_of)
{
    return (struct key_value){key_intern(catalog, cell->site.image->name),
                              key_intern(catalog, cell->site.image->path)};
}

DESCRIBE(describe_image)
{
    return key_set_text(fields, "image", pointer_in(value.first));
}

OF_CELL(function_of)
{
    return (struct key_value){word_of(resolver_function(catalog->resolver, cell->site)), 0};
}

static char *name_function(const struct function *function, uint64_t offset, json_t *fields)
{
    g_autofree char *place = g_strdup_printf("%s+0x%" PRIx64, function->image->name, offset);
    const bool nowhere = function->image->kind == IMAGE_UNKNOWN && !offset;
    char *label = key_set_text(fields, "function", function->name ?: nowhere ? "[unknown]" : place);
    fields_set(fields, "named", json_boolean(function->name));
    return label;
}

DESCRIBE(describe_function)
{
    const struct function *function = pointer_in(value.first);
    return name_function(function, function->offset, fields);
}

const struct location *key_location(const struct catalog *catalog, const struct cell *cell)
{
    return cell_has_line(cell) ? resolver_location(catalog->resolver, cell->site) : NULL;
}

OF_CELL(address_of)
{
    const struct function *function = resolver_function(catalog->resolver, cell->site);
    return (struct key_value){
        word_of(function) | (precision_mark(cell->precision) ? cell->precision : 0),
        cell_has_address(cell) ? PLACE_AT(cell->site.offset - function->offset) : NO_PLACE};
}

OF_CELL(line_of)
{
    struct key_value value = address_of(catalog, cell, word);
    value.second = word_of(key_location(catalog, cell)) ?: value.second;
    return value;
}

static json_t *json_of_inlined(const struct location *location)
{
    json_t *array = json_array();
    for (uint32_t i = 1; location && i < location->depth; i++) {
        const struct frame *frame = &location->frames[i], *caller = frame - 1;
        json_array_append_new(
            array,
            json_pack("{so so sI so sI}", "function", text_to_json(frame->function), "file",
                      text_to_json(frame->file), "line", (json_int_t)frame->line, "call_file",
                      text_to_json(caller->file), "call_line", (json_int_t)caller->line));
    }
    return array;
}

static void set_location_fields(const struct location *location, json_t *fields)
{
    const struct frame *inner = innermost_frame(location);
    fields_set_text(fields, "file", inner ? inner->file : NULL);
    fields_set_integer(fields, "line", inner, inner ? inner->line : 0);
    if (fields)
        fields_set(fields, "inlined", json_of_inlined(location));
}

// Names the function, and the offset in it where the value has one.
static GString *describe_place(struct key_value value, json_t *fields)
{
    const struct function *function = function_in(value);
    const uint64_t within = value.second & 1 ? value.second >> 1 : 0;
    g_autofree char *name = name_function(function, function->offset + within, fields);
    GString *label = g_string_new(name);
    if (function->name && value.second & 1)
        g_string_append_printf(label, "+0x%" PRIx64, within);
    else if (function->name && value.second == NO_PLACE && !(value.first & MARK_BITS))
        g_string_append(label, " (unattributed)");
    return label;
}

static struct labelled_line label_line(const struct catalog *catalog, struct key_value value,
                                       json_t *fields)
{
    struct labelled_line line = {
        function_in(value)->image, value.second & 1 ? NULL : pointer_in(value.second),
        describe_place(value, fields), precision_suffix(value.first & MARK_BITS)};
    set_location_fields(line.location, fields);
    if (!line.location)
        return line;
    g_autoptr(GString) function = line.label;
    // A JIT's name for a function often ends in a line and a column already.
    if (line.image->jit)
        g_string_append(function, " line");
    const struct line_label label =
        line_label_of(catalog, line.image, line.location, function->str, 0);
    line.label = line_label_print(&label);
    return line;
}

DESCRIBE(describe_line)
{
    return finish_label(label_line(catalog, value, fields).label, value, fields);
}

char **key_describe_lines(const struct catalog *catalog, const struct key_value *values,
                          size_t count)
{
    g_autofree struct labelled_line *lines = g_new(struct labelled_line, count);
    for (size_t i = 0; i < count; i++)
        lines[i] = label_line(catalog, values[i], NULL);
    line_labels_set_apart(lines, count);
    char **labels = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++)
        labels[i] = finish_label(lines[i].label, values[i], NULL);
    return labels;
}

char *key_describe_function(const struct function *function)
{
    return name_function(function, function->offset, NULL);
}

char *key_describe_site(const struct catalog *catalog, struct site site, enum precision precision,
                        json_t *fields)
{
    return describe_line(catalog, line_of(catalog, &(struct cell){site, precision}, 0), fields);
}

DESCRIBE(describe_address)
{
    const struct function *function = function_in(value);
    const struct site site = {function->image, function->offset + (value.second >> 1)};
    const bool exact = value.second != NO_PLACE;
    GString *label = describe_place(value, fields);
    g_autofree char *address =
        g_strdup_printf("0x%" PRIx64, resolver_address(catalog->resolver, site));
    fields_set_text(fields, "address", exact ? address : NULL);
    const struct location *location = exact ? resolver_location(catalog->resolver, site) : NULL;
    set_location_fields(location, fields);
    if (location) {
        g_autoptr(GString) line = line_label_print(&(struct line_label){
            " line", location->frames[0].line,
            .library = location->depth > 1 ? innermost_frame(location) : NULL});
        g_string_append(label, line->str);
    }
    return finish_label(label, value, fields);
}

OF_CELL(file_of)
{
    const struct frame *frame = innermost_frame(key_location(catalog, cell));
    return (struct key_value){frame ? key_intern(catalog, frame->file) : 0, 0};
}

DESCRIBE(describe_file)
{
    return key_set_text(fields, "file", pointer_in(value.first));
}

const struct own_line *own_line_find(const struct catalog *catalog, const struct cell *cell,
                                     uint32_t chain)
{
    const struct own_line *line =
        own_code_find(catalog->own, cell->site, cell_has_line(cell) ? OWN_LINE : OWN_FUNCTION);
    for (; !line && chain != NO_CALLER; chain = callchains_outer(catalog->callchains, chain))
        line = own_code_find(catalog->own, callchains_site(catalog->callchains, chain), OWN_LINE);
    return line ?: own_code_none(catalog->own, cell->site.image);
}

char *own_line_describe(const struct own_line *line, json_t *fields)
{
    const struct frame *frame = &line->frame;
    fields_set_text(fields, "own_image", line->image);
    fields_set_text(fields, "own_function", frame->function);
    fields_set_text(fields, "own_file", frame->file);
    fields_set_integer(fields, "own_line", frame->file, frame->line);
    if (!frame->function)
        return g_strdup_printf("[no own frame, in %s]", line->image);
    return frame->file ? g_strdup_printf("%s:%u", frame->function, frame->line)
                       : g_strdup_printf("%s (no line)", frame->function);
}

OF_SAMPLE(chain_of)
{
    return batch->callchains[i];
}

OF_CELL(own_line_of)
{
    return (struct key_value){word_of(own_line_find(catalog, cell, (uint32_t)word)), 0};
}

DESCRIBE(describe_own_line)
{
    return own_line_describe(pointer_in(value.first), fields);
}

const struct key code_keys[] = {
    {"line", "Function", line_of, describe_line, .in_function = true, .reads_lines = true,
     .field_names = {"function", "named", "file", "line", "inlined"}, .identity = IDENTITY_LINE},
    {"function", "Function", function_of, describe_function, .in_function = true,
     .field_names = {"function", "named"}, .identity = IDENTITY_FUNCTION},
    {"address", "Address", address_of, describe_address, .in_function = true, .reads_lines = true,
     .field_names = {"function", "named", "address", "file", "line", "inlined"},
     .identity = IDENTITY_ADDRESS},
    {"file", "File", file_of, describe_file, .reads_lines = true, .identity = IDENTITY_FILE},
    {"image", "Image", image_of, describe_image, .identity = IDENTITY_IMAGE},
    {"own-line",
     "Own Line",
     own_line_of,
     describe_own_line,
     {chain_of, NEEDS_CALLCHAINS, .is_id = true},
     .reads_lines = true,
     .field_names = {"own_image", "own_function", "own_file", "own_line"},
     .identity = IDENTITY_OWN_LINE},
    {0},
};

bool keys_have_own_line(const struct keys *keys)
{
    bool any = false;
    for (unsigned i = 0; i < keys->count; i++)
        any |= keys->list[i]->identity == IDENTITY_OWN_LINE;
    return any;
}

bool keys_read_lines_in(const struct keys *keys, const struct catalog *catalog,
                        const struct image *image)
{
    bool any = false;
    for (unsigned i = 0; !any && i < keys->count; i++)
        any = keys->list[i]->identity == IDENTITY_OWN_LINE ? own_code_may_hold(catalog->own, image)
                                                           : keys->list[i]->reads_lines;
    return any;
}

const struct own_line *own_line_of_cell(const struct keys *keys, const struct catalog *catalog,
                                        const struct profile *profile, const struct cell *cell)
{
    return keys_have_own_line(keys) ? own_line_find(catalog, cell, profile_callchain(profile, cell))
                                    : NULL;
}
