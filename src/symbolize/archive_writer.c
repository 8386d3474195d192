#include "symbolize/archive_writer.h"

#include "base/intern_table.h"
#include "base/text.h"
#include "symbolize/archive.h"

#include <inttypes.h>

#define NAMES_VERSION 1

// JSON's integers are signed, and kernel addresses are not.
static json_t *json_hex(uint64_t number)
{
    return json_sprintf("%" PRIx64, number);
}

static json_t *member_object(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

// NULL for an image of which nothing is known, or that the recording carries itself.
static json_t *object_for(json_t *images, struct resolver *resolver, const struct image *image)
{
    g_autofree char *identity = archive_key(image);
    const struct symbol_status status = resolver_status(resolver, image);
    if (image->jit || (status.unusable && image->kind != IMAGE_UNKNOWN))
        return NULL;
    json_t *object = member_object(images, identity);
    json_object_set_new(object, "no_names", text_to_json(status.names));
    json_object_set_new(object, "no_lines", text_to_json(status.lines));
    json_object_set_new(object, "doubt", text_to_json(status.warning));
    json_object_set_new(object, "built", json_integer(status.built));
    return object;
}

static json_t *json_of_site(struct resolver *resolver, struct site site)
{
    const struct function *function = resolver_function(resolver, site);
    const struct location *location = resolver_location(resolver, site);
    json_t *frames = json_array();
    for (uint32_t i = 0; location && i < location->depth; i++) {
        const struct frame *frame = &location->frames[i];
        json_array_append_new(frames, json_pack("[ooIIs*]", text_to_json(frame->function),
                                                text_to_json(frame->file), (json_int_t)frame->line,
                                                (json_int_t)frame->declared, frame->md5));
    }
    return json_pack("{so so so so ss*}", "function", text_to_json(function->name), "start",
                     json_hex(function->offset), "address",
                     json_hex(resolver_address(resolver, site)), "frames", frames, "language",
                     language_names[resolver_language(resolver, site)]);
}

static void set_at(json_t *image, const char *table, uint64_t offset, json_t *value)
{
    json_auto_t *key = json_hex(offset);
    if (image)
        json_object_set(member_object(image, table), json_string_value(key), value);
    json_decref(value);
}

static json_t *json_of_layout(const struct type_layout *layout)
{
    json_t *members = json_array();
    for (const struct layout_member *each = layout->members; each < layout->members + layout->count;
         each++)
        json_array_append_new(
            members,
            json_pack("[ooIIIiibboIibbbb]", text_to_json(each->name), text_to_json(each->type),
                      (json_int_t)each->offset, (json_int_t)each->size, (json_int_t)each->alignment,
                      (int)each->bit_offset, (int)each->bit_size, each->is_base, each->is_fixed,
                      text_to_json(each->declaration), (json_int_t)each->data_size,
                      (int)each->access, each->is_empty, each->is_aligned, each->is_tag,
                      each->is_niche));
    return json_pack("[osIIos?Ib]", text_to_json(layout->name), layout->keyword,
                     (json_int_t)layout->size, (json_int_t)layout->alignment, members,
                     language_names[layout->language], (json_int_t)layout->asked_alignment,
                     layout->is_typedef);
}

// `indices` has one more than the index of each layout that an image has so far.
static json_t *json_of_access(json_t *image, struct intern_table *indices,
                              struct resolver *resolver, struct site site)
{
    const struct typed_access *access = resolver_access(resolver, site);
    if (access->untyped || !image)
        return json_string(untyped_names[access->untyped].word);
    const struct type_layout *layout = resolver_layout(resolver, site);
    uint64_t *index = intern_table_at(indices, (uint64_t[]){(uintptr_t)image, (uintptr_t)layout});
    if (layout && !*index) {
        if (!json_object_get(image, "layouts"))
            json_object_set_new(image, "layouts", json_array());
        json_array_append_new(json_object_get(image, "layouts"), json_of_layout(layout));
        *index = json_array_size(json_object_get(image, "layouts"));
    }
    return json_pack("[ooIIIosoo]", text_to_json(access->type), text_to_json(access->member),
                     (json_int_t)access->type_size, (json_int_t)access->offset,
                     (json_int_t)access->width, json_hex(access->bits),
                     access->writes ? access->reads ? "rw" : "w" : "r",
                     layout ? json_integer((json_int_t)*index - 1) : json_null(),
                     json_hex(access->alternatives));
}

static void answer(json_t *images, struct intern_table *layouts, struct resolver *resolver,
                   struct lookup lookup)
{
    const struct site site = lookup.site;
    struct code code;
    if (lookup.kind == LOOKUP_SITE) {
        json_t *value = json_of_site(resolver, site);
        set_at(object_for(images, resolver, site.image), "sites", site.offset, value);
    } else if (lookup.kind == LOOKUP_VARIABLE) {
        const struct variable variable = resolver_variable(resolver, site);
        set_at(object_for(images, resolver, site.image), "variables", site.offset,
               json_pack("{so so}", "name", text_to_json(variable.name), "size",
                         json_hex(variable.size)));
    } else if (lookup.kind == LOOKUP_MEMBER) {
        const struct member member = resolver_member(resolver, site, lookup.within);
        set_at(object_for(images, resolver, site.image), "members", site.offset + lookup.within,
               json_pack("{so so}", "path", text_to_json(member.path), "element",
                         json_hex(member.element)));
    } else if (lookup.kind == LOOKUP_ACCESS) {
        json_t *image = object_for(images, resolver, site.image);
        set_at(image, "accesses", site.offset, json_of_access(image, layouts, resolver, site));
    } else if (lookup.kind == LOOKUP_UNPATCHED) {
        set_at(object_for(images, resolver, site.image), "unpatched", site.offset, json_true());
    } else if (resolver_code(resolver, site, &code)) {
        g_autofree char *encoded = g_base64_encode(code.bytes, (size_t)code.size);
        set_at(object_for(images, resolver, site.image), "code", code.start, json_string(encoded));
    }
}

GBytes *archive_make(struct resolver *resolver, const GArray *lookups)
{
    json_t *images = json_object();
    json_auto_t *document = json_pack("{si so}", "version", NAMES_VERSION, "images", images);
    for (guint i = 0; i < lookups->len; i++) {
        const struct lookup lookup = g_array_index(lookups, struct lookup, i);
        if (lookup.kind == LOOKUP_SITE) {
            resolver_expect(resolver, lookup.site);
            resolver_expect_language(resolver, lookup.site);
        }
        if (lookup.kind == LOOKUP_ACCESS)
            resolver_expect_layout(resolver, lookup.site);
    }
    g_autoptr(intern_table_t) layouts = intern_table_create_with_values(2, sizeof(uint64_t));
    for (guint i = 0; i < lookups->len; i++)
        answer(images, layouts, resolver, g_array_index(lookups, struct lookup, i));
    char *text = json_dumps(document, JSON_COMPACT | JSON_SORT_KEYS);
    return g_bytes_new_take(text, strlen(text));
}
