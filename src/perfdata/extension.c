#include "perfdata/extension.h"

#include "memlens/error.h"
#include "perfdata/bytes.h"
#include "perfdata/cursor.h"

#include <jansson.h>

#define EXTENSION_MAGIC "memlens"
#define EXTENSION_VERSION 1

// Keeps the manifest within one record, however long the command is.
#define TEXT_SIZE_MAX 2048

struct extension_header {
    char magic[8];
    uint16_t kind, version;
    uint32_t size; // Of the payload, without its padding.
};

static void add_extension(GByteArray *bytes, enum extension_kind kind, const char *payload,
                          size_t size)
{
    const struct extension_header header = {EXTENSION_MAGIC, (uint16_t)kind, EXTENSION_VERSION,
                                            (uint32_t)size};
    const size_t position = bytes_begin_record(bytes, RECORD_EXTENSION, 0);
    bytes_add(bytes, &header, sizeof header);
    bytes_add_padded(bytes, payload, size);
    bytes_end_record(bytes, position);
}

static json_t *text_to_json(const char *text)
{
    if (!text)
        return json_null();
    g_autofree char *valid = g_utf8_make_valid(text, (gssize)strnlen(text, TEXT_SIZE_MAX));
    return json_string(valid);
}

static json_t *machine_to_json(const struct machine *machine)
{
    return json_pack("{so so so so so sI sI sI sI}", "host", text_to_json(machine->host), "release",
                     text_to_json(machine->release), "arch", text_to_json(machine->arch),
                     "cpu_name", text_to_json(machine->cpu_name), "vendor",
                     text_to_json(machine->vendor), "family", (json_int_t)machine->family, "model",
                     (json_int_t)machine->model, "stepping", (json_int_t)machine->stepping, "cpus",
                     (json_int_t)machine->cpus);
}

void extension_add_manifest(GByteArray *bytes, const struct recording *recording)
{
    json_t *events = json_array();
    for (guint i = 0; i < recording->events->len; i++) {
        const struct event *event = recording->events->pdata[i];
        json_array_append_new(events, json_pack("{so so}", "name", text_to_json(event->name), "pmu",
                                                text_to_json(event->pmu)));
    }
    json_t *notes = json_array();
    for (guint i = 0; i < recording->notes->len; i++)
        json_array_append_new(notes, text_to_json(recording->notes->pdata[i]));

    json_auto_t *manifest =
        json_pack("{so sb so so so so}", "backend", text_to_json(recording->backend), "synthetic",
                  recording->synthetic, "command", text_to_json(recording->command), "machine",
                  machine_to_json(&recording->machine), "events", events, "notes", notes);
    g_autofree char *text = json_dumps(manifest, JSON_COMPACT);
    add_extension(bytes, EXTENSION_MANIFEST, text, strlen(text));
}

void extension_add_end(GByteArray *bytes)
{
    add_extension(bytes, EXTENSION_END, "", 0);
}

static void take_text(const json_t *object, const char *key, char **member)
{
    const char *text = json_string_value(json_object_get(object, key));
    if (text && *text)
        recording_set_text(member, text);
}

static uint32_t number_of(const json_t *object, const char *key)
{
    return (uint32_t)json_integer_value(json_object_get(object, key));
}

static void machine_from_json(const json_t *object, struct machine *machine)
{
    take_text(object, "host", &machine->host);
    take_text(object, "release", &machine->release);
    take_text(object, "arch", &machine->arch);
    take_text(object, "cpu_name", &machine->cpu_name);
    take_text(object, "vendor", &machine->vendor);
    machine->family = number_of(object, "family");
    machine->model = number_of(object, "model");
    machine->stepping = number_of(object, "stepping");
    machine->cpus = number_of(object, "cpus");
}

static bool read_manifest(const uint8_t *payload, size_t size, struct recording *recording,
                          GError **error)
{
    json_auto_t *manifest = json_loadb((const char *)payload, size, 0, NULL);
    if (!json_string_length(json_object_get(manifest, "backend")))
        return FAIL(error, ERROR_FORMAT, "the record that describes this recording is damaged");

    take_text(manifest, "backend", &recording->backend);
    take_text(manifest, "command", &recording->command);
    recording->synthetic |= json_is_true(json_object_get(manifest, "synthetic"));
    machine_from_json(json_object_get(manifest, "machine"), &recording->machine);
    for (guint i = 0; i < recording->events->len; i++) {
        struct event *event = recording->events->pdata[i];
        const json_t *object = json_array_get(json_object_get(manifest, "events"), i);
        take_text(object, "name", &event->name);
        take_text(object, "pmu", &event->pmu);
    }
    const json_t *notes = json_object_get(manifest, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const char *note = json_string_value(json_array_get(notes, i));
        if (note)
            g_ptr_array_add(recording->notes, g_strdup(note));
    }
    return true;
}

bool extension_read(const uint8_t *record, struct recording *recording, uint32_t *kind,
                    GError **error)
{
    struct cursor cursor = cursor_in_record(record);
    struct extension_header header;
    cursor_copy(&cursor, &header, sizeof header);
    const bool ours = memcmp(header.magic, EXTENSION_MAGIC, sizeof header.magic) == 0;
    *kind = ours ? header.kind : 0;
    if (*kind != EXTENSION_MANIFEST || recording->backend || recording->samples)
        return true;
    if (header.version > EXTENSION_VERSION)
        return FAIL(error, ERROR_FORMAT,
                    "it has format version %u, and this memlens reads up to %u\n  upgrade memlens",
                    header.version, EXTENSION_VERSION);
    const size_t size = MIN(header.size, cursor_left(&cursor));
    return read_manifest(cursor.next, size, recording, error);
}
