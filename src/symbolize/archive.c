#include "symbolize/archive.h"

#include "base/text.h"

#include <inttypes.h>

#define VARIABLE_BIAS (UINT64_C(1) << 62)

struct archived_image {
    const json_t *object;
    struct symbols *variables;
    struct symbol_status status;
    struct symbols *code;         // A symbol's name is the function's bytes.
    GHashTable *site_in_function; // The key of one site, by the `start` of its function.
};

struct archive {
    json_t *document;
    GHashTable *images; // By identity.
};

static uint64_t hex_of(const json_t *text)
{
    return g_ascii_strtoull(json_string_value(text) ?: "", NULL, 16);
}

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static const char *text_at(const json_t *array, size_t index)
{
    return json_string_value(json_array_get(array, index));
}

static void image_destroy(void *image)
{
    symbols_destroy(((struct archived_image *)image)->code);
    symbols_destroy(((struct archived_image *)image)->variables);
    g_hash_table_unref(((struct archived_image *)image)->site_in_function);
    g_free(image);
}

static struct archived_image *parse_image(json_t *object)
{
    struct archived_image *image = g_new(struct archived_image, 1);
    *image = (struct archived_image){
        .object = object,
        .status = {.names = text_of(object, "no_names") ?: "the archive has none.",
                   .lines = text_of(object, "no_lines"),
                   .warning = text_of(object, "doubt"),
                   .built = json_integer_value(json_object_get(object, "built"))},
        .code = symbols_create(),
        .variables = symbols_create(),
        .site_in_function = g_hash_table_new(NULL, NULL),
    };
    const char *offset;
    json_t *encoded;
    json_object_foreach (json_object_get(object, "code"), offset, encoded) {
        size_t size;
        g_autofree char *bytes = (char *)g_base64_decode(json_string_value(encoded) ?: "", &size);
        symbols_add_sized(image->code, g_ascii_strtoull(offset, NULL, 16), size,
                          symbols_keep_text(image->code, bytes, size), BINDING_LOCAL);
    }
    symbols_sort(image->code);
    json_t *site;
    json_object_foreach (json_object_get(object, "sites"), offset, site)
        g_hash_table_insert(image->site_in_function,
                            GSIZE_TO_POINTER(hex_of(json_object_get(site, "start"))),
                            UNCONST(offset));
    json_t *variable;
    json_object_foreach (json_object_get(object, "variables"), offset, variable) {
        // Variables before the code have negative offsets, so add a bias to all.
        const uint64_t start = g_ascii_strtoull(offset, NULL, 16) + VARIABLE_BIAS;
        symbols_add_sized(image->variables, start, hex_of(json_object_get(variable, "size")),
                          text_of(variable, "name"), BINDING_LOCAL);
    }
    symbols_sort(image->variables);
    return image;
}

struct archive *archive_parse(GBytes *text)
{
    struct archive *archive = g_new(struct archive, 1);
    archive->document = json_loadb(g_bytes_get_data(text, NULL), g_bytes_get_size(text), 0, NULL);
    archive->images = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, image_destroy);
    const char *identity;
    json_t *object;
    json_object_foreach (json_object_get(archive->document, "images"), identity, object)
        g_hash_table_insert(archive->images, UNCONST(identity), parse_image(object));
    return archive;
}

void archive_destroy(struct archive *archive)
{
    g_hash_table_unref(archive->images);
    json_decref(archive->document);
    g_free(archive);
}

// It must stay the same from release to release.
char *archive_key(const struct image *image)
{
    g_autofree char *id = build_id_text(&image->build_id);
    g_autofree char *path = g_uri_escape_string(image->path, "/[]", false);
    return g_strdup_printf("%c %" PRIx64 " %u %s %s",
                           image->kernel   ? 'k'
                           : image->narrow ? 'n'
                                           : 'u',
                           image->base, image->pid, id, path);
}

const struct archived_image *archive_find(const struct archive *archive, const struct image *image)
{
    g_autofree char *identity = archive_key(image);
    return g_hash_table_lookup(archive->images, identity);
}

static const json_t *value_at(const struct archived_image *image, const char *table,
                              uint64_t offset)
{
    char key[sizeof offset * 2 + 1];
    g_snprintf(key, sizeof key, "%" PRIx64, offset);
    return json_object_get(json_object_get(image->object, table), key);
}

// A later release may charge a sample to another instruction than the archive's writer did. Another
// site of the same function then stands in for it, and `*offset` becomes that of this site.
static const json_t *site_near(const struct archived_image *image, uint64_t *offset)
{
    const json_t *site = value_at(image, "sites", *offset);
    const struct symbol *function = site ? NULL : symbols_find(image->code, *offset);
    const char *key =
        function ? g_hash_table_lookup(image->site_in_function, GSIZE_TO_POINTER(function->start))
                 : NULL;
    if (!key)
        return site;
    *offset = g_ascii_strtoull(key, NULL, 16);
    return value_at(image, "sites", *offset);
}

struct symbol archived_image_symbol(const struct archived_image *image, uint64_t offset)
{
    const json_t *site = site_near(image, &offset);
    return (struct symbol){.start = site ? hex_of(json_object_get(site, "start")) : offset,
                           .name = text_of(site, "function")};
}

GArray *archived_image_frames(const struct archived_image *image, uint64_t offset)
{
    GArray *frames = g_array_new(false, false, sizeof(struct frame));
    const json_t *list = json_object_get(value_at(image, "sites", offset), "frames");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *each = json_array_get(list, i);
        const struct frame frame = {text_at(each, 0), text_at(each, 1),
                                    (uint32_t)json_integer_value(json_array_get(each, 2)),
                                    (uint32_t)json_integer_value(json_array_get(each, 3)),
                                    text_at(each, 4)};
        if (frame.file)
            g_array_append_val(frames, frame);
    }
    return frames;
}

uint64_t archived_image_address(const struct archived_image *image, uint64_t offset)
{
    uint64_t found = offset;
    const uint64_t address = hex_of(json_object_get(site_near(image, &found), "address"));
    return address ? address - found + offset : offset;
}

static enum source_language language_named(const char *name)
{
    enum source_language language = LANGUAGE_COUNT - 1;
    while (language != LANGUAGE_OTHER && g_strcmp0(name, language_names[language]) != 0)
        language--;
    return language;
}

enum source_language archived_image_language(const struct archived_image *image, uint64_t offset)
{
    return language_named(text_of(value_at(image, "sites", offset), "language"));
}

bool archived_image_code(const struct archived_image *image, uint64_t offset, struct code *code)
{
    const struct symbol *found = symbols_find(image->code, offset);
    if (found)
        *code =
            (struct code){(const uint8_t *)found->name, found->end - found->start, found->start};
    return found != NULL;
}

bool archived_image_is_unpatched(const struct archived_image *image, uint64_t offset)
{
    return json_is_true(value_at(image, "unpatched", offset));
}

struct variable archived_image_variable(const struct archived_image *image, uint64_t offset)
{
    const struct symbol *found = symbols_find(image->variables, offset + VARIABLE_BIAS);
    return found ? (struct variable){found->name, found->start - VARIABLE_BIAS,
                                     found->end - found->start}
                 : (struct variable){0};
}

struct member archived_image_member(const struct archived_image *image, uint64_t offset)
{
    const json_t *member = value_at(image, "members", offset);
    return (struct member){text_of(member, "path") ?: "",
                           (uint32_t)hex_of(json_object_get(member, "element"))};
}

static uint64_t number_at(const json_t *array, size_t index, uint64_t most)
{
    const json_int_t number = json_integer_value(json_array_get(array, index));
    return number < 0 ? 0 : MIN((uint64_t)number, most);
}

void archived_image_access(const struct archived_image *image, uint64_t offset,
                           struct typed_access *access)
{
    const json_t *stored = value_at(image, "accesses", offset);
    for (unsigned reason = TYPED + 1; reason < UNTYPED_COUNT; reason++) {
        if (g_strcmp0(json_string_value(stored), untyped_names[reason].word) == 0)
            access->untyped = reason;
    }
    if (!text_at(stored, 0))
        return;
    const char *use = text_at(stored, 6) ?: "";
    *access = (struct typed_access){TYPED,
                                    text_at(stored, 0),
                                    text_at(stored, 1),
                                    number_at(stored, 2, TYPE_SIZE_MAX),
                                    number_at(stored, 3, TYPE_SIZE_MAX),
                                    (uint32_t)number_at(stored, 4, UINT32_MAX),
                                    hex_of(json_array_get(stored, 5)),
                                    json_is_integer(json_array_get(stored, 7)),
                                    strchr(use, 'r'),
                                    strchr(use, 'w'),
                                    hex_of(json_array_get(stored, 8))};
}

static bool flag_at(const json_t *array, size_t index)
{
    return json_is_true(json_array_get(array, index));
}

static struct layout_member parse_member(const json_t *stored)
{
    return (struct layout_member){.name = text_at(stored, 0),
                                  .type = text_at(stored, 1) ?: "",
                                  .offset = number_at(stored, 2, TYPE_SIZE_MAX),
                                  .size = number_at(stored, 3, TYPE_SIZE_MAX),
                                  .alignment = (uint32_t)number_at(stored, 4, UINT32_MAX) ?: 1,
                                  .bit_offset = (uint32_t)number_at(stored, 5, 7),
                                  .bit_size = (uint32_t)number_at(stored, 6, BIT_FIELD_SIZE_MAX),
                                  .is_base = flag_at(stored, 7),
                                  .is_fixed = flag_at(stored, 8),
                                  .declaration = text_at(stored, 9),
                                  .data_size = number_at(stored, 10, TYPE_SIZE_MAX),
                                  .access =
                                      (enum member_access)number_at(stored, 11, ACCESS_COUNT - 1),
                                  .is_empty = flag_at(stored, 12),
                                  .is_aligned = flag_at(stored, 13),
                                  .is_tag = flag_at(stored, 14),
                                  .is_niche = flag_at(stored, 15)};
}

size_t archived_image_layout_index(const struct archived_image *image, uint64_t offset)
{
    const json_t *index = json_array_get(value_at(image, "accesses", offset), 7);
    return json_is_integer(index) ? (size_t)json_integer_value(index) : SIZE_MAX;
}

struct type_layout *archived_image_layout(const struct archived_image *image, size_t index)
{
    static const char *const keywords[] = {"struct", "class", "union", "enum", NULL};
    const json_t *stored = json_array_get(json_object_get(image->object, "layouts"), index);
    if (!text_at(stored, 0) || !g_strv_contains(keywords, text_at(stored, 1) ?: ""))
        return NULL;
    const json_t *members = json_array_get(stored, 4);
    const uint32_t count = (uint32_t)json_array_size(members);
    struct type_layout *layout = g_malloc(sizeof *layout + count * sizeof *layout->members);
    *layout = (struct type_layout){.name = text_at(stored, 0),
                                   .keyword = text_at(stored, 1),
                                   .size = number_at(stored, 2, TYPE_SIZE_MAX),
                                   .alignment = (uint32_t)number_at(stored, 3, UINT32_MAX) ?: 1,
                                   .language = language_named(text_at(stored, 5)),
                                   .asked_alignment = (uint32_t)number_at(stored, 6, UINT32_MAX),
                                   .is_typedef = flag_at(stored, 7),
                                   .count = count};
    for (uint32_t i = 0; i < count; i++)
        layout->members[i] = parse_member(json_array_get(members, i));
    return layout;
}

struct symbol_status archived_image_status(const struct archived_image *image)
{
    return image->status;
}
