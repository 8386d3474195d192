#include "perfdata/extension.h"

#include "base/text.h"
#include "base/unpack.h"
#include "memlens/error.h"
#include "perfdata/bytes.h"

#include <errno.h>
#include <unistd.h>
#include <zstd.h>

#define EXTENSION_MAGIC "memlens"
#define EXTENSION_VERSION 1

// The size of perf's own struct for this type. From 2026 on, perf warns of each shorter record.
#define EXTENSION_SIZE_MIN 80

// Keeps the manifest within one record, however long the command is.
#define TEXT_SIZE_MAX 2048
#define NOTES_SIZE_MAX 16384

#define SCAN_STEP (1 << 20)
#define PART_SIZE 60000
#define PACKER_SHARE (8 << 20) // Each thread that packs has at least this much.
#define PACKERS_MAX 8
#define ATTACHMENT_SIZE_MAX (1 << 30) // Packed or not, and of all together.

struct extension_header {
    char magic[8];
    uint16_t kind, version;
    uint32_t size; // Of the payload, without its padding.
};

// The last bytes of the last record.
struct footer {
    char magic[8];
    uint64_t distance; // From the end of the last round to the end of the data.
};

void extension_add(GByteArray *bytes, enum extension_kind kind, const void *payload, size_t size)
{
    const struct extension_header header = {EXTENSION_MAGIC, (uint16_t)kind, EXTENSION_VERSION,
                                            (uint32_t)size};
    const size_t position = bytes_begin_record(bytes, RECORD_EXTENSION, 0);
    bytes_add(bytes, &header, sizeof header);
    bytes_add_padded(bytes, payload, size);
    while (bytes->len - position < EXTENSION_SIZE_MIN)
        bytes_add_u64(bytes, 0);
    bytes_end_record(bytes, position);
}

static json_t *short_text(const char *text)
{
    g_autofree char *start = g_strndup(text, TEXT_SIZE_MAX);
    return text_to_json(start);
}

static json_t *notes_to_json(const GPtrArray *notes)
{
    json_t *array = json_array();
    for (guint i = 0; notes && i < notes->len && json_dumpb(array, NULL, 0, 0) < NOTES_SIZE_MAX;
         i++)
        json_array_append_new(array, short_text(notes->pdata[i]));
    return array;
}

static void take_json(GByteArray *bytes, enum extension_kind kind, json_t *payload)
{
    g_autofree char *text = json_dumps(payload, JSON_COMPACT);
    extension_add(bytes, kind, text, strlen(text));
    json_decref(payload);
}

static json_t *machine_to_json(const struct machine *machine)
{
    return json_pack("{so so so so so sI sI sI sI}", "host", short_text(machine->host), "release",
                     short_text(machine->release), "arch", short_text(machine->arch), "cpu_name",
                     short_text(machine->cpu_name), "vendor", short_text(machine->vendor), "family",
                     (json_int_t)machine->family, "model", (json_int_t)machine->model, "stepping",
                     (json_int_t)machine->stepping, "cpus", (json_int_t)machine->cpus);
}

void extension_add_manifest(GByteArray *bytes, const struct recording *recording)
{
    json_t *events = json_array();
    for (guint i = 0; i < recording->events->len; i++) {
        const struct event *event = recording->events->pdata[i];
        json_array_append_new(events, json_pack("{so so}", "name", short_text(event->name), "pmu",
                                                short_text(event->pmu)));
    }
    json_t *manifest =
        json_pack("{so sb so so so so}", "backend", short_text(recording->backend), "synthetic",
                  recording->synthetic, "command", short_text(recording->command), "machine",
                  machine_to_json(&recording->machine), "events", events, "notes",
                  notes_to_json(recording->notes));
    if (recording->allocs.logged)
        json_object_set_new(manifest, "alloc_min",
                            json_integer((json_int_t)recording->allocs.threshold));
    take_json(bytes, EXTENSION_MANIFEST, manifest);
}

void extension_add_alloc_warnings(GByteArray *bytes, const GPtrArray *warnings)
{
    take_json(bytes, EXTENSION_ALLOC_WARNINGS, json_pack("{so}", "notes", notes_to_json(warnings)));
}

void extension_add_end(GByteArray *bytes, const GPtrArray *notes, const GArray *averages,
                       uint64_t closing)
{
    const size_t position = bytes->len;
    json_t *list = json_array();
    for (guint i = 0; averages && i < averages->len; i++) {
        const struct counted_average *each = &g_array_index(averages, struct counted_average, i);
        json_array_append_new(list, json_pack("{ss sI sf}", "name", average_names[each->average],
                                              "pmu_type", (json_int_t)each->pmu_type, "value",
                                              each->value));
    }
    take_json(bytes, EXTENSION_END,
              json_pack("{so so}", "notes", notes_to_json(notes), "averages", list));
    const struct footer footer = {EXTENSION_MAGIC, closing + bytes->len - position + sizeof footer};
    bytes_add(bytes, &footer, sizeof footer);
    bytes_end_record(bytes, position);
}

void extension_add_attachment(GByteArray *bytes, const char *name, GBytes *content)
{
    size_t size;
    const void *data = g_bytes_get_data(content, &size);
    const size_t room = ZSTD_compressBound(size);
    g_autofree char *packed = g_malloc(room);
    ZSTD_CCtx *packer = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(packer, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(packer, ZSTD_c_nbWorkers,
                           (int)MIN(size / PACKER_SHARE, MIN(g_get_num_processors(), PACKERS_MAX)));
    const size_t packed_size = ZSTD_compress2(packer, packed, room, data, size);
    ZSTD_freeCCtx(packer);
    for (size_t at = 0; !ZSTD_isError(packed_size) && at < packed_size; at += PART_SIZE)
        extension_add(bytes, EXTENSION_PART, packed + at, MIN(packed_size - at, PART_SIZE));
    extension_add(bytes, EXTENSION_ATTACHMENT, name, strlen(name));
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

static void take_notes(const json_t *payload, GPtrArray *sentences)
{
    const json_t *notes = json_object_get(payload, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const char *note = json_string_value(json_array_get(notes, i));
        if (note)
            sentences_add(sentences, "%s", note);
    }
}

static bool read_manifest(struct cursor payload, struct recording *recording, GError **error)
{
    json_auto_t *manifest = json_loadb((const char *)payload.next, cursor_left(&payload), 0, NULL);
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
    const json_t *threshold = json_object_get(manifest, "alloc_min");
    recording->allocs.logged = json_is_integer(threshold);
    recording->allocs.threshold = (uint64_t)json_integer_value(threshold);
    take_notes(manifest, recording->notes);
    return true;
}

static void take_averages(const json_t *end, struct recording *recording)
{
    g_array_set_size(recording->averages, 0);
    const json_t *list = json_object_get(end, "averages");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *object = json_array_get(list, i);
        struct counted_average each = {AVERAGE_COUNT - 1, number_of(object, "pmu_type"),
                                       json_number_value(json_object_get(object, "value"))};
        const char *name = json_string_value(json_object_get(object, "name"));
        while (each.average != AVERAGE_NONE && g_strcmp0(name, average_names[each.average]) != 0)
            each.average--;
        g_array_append_val(recording->averages, each);
    }
}

// `early` is before the samples, which may need the clock rate. The notes wait for their turn.
static void read_end(struct cursor payload, bool early, struct recording *recording)
{
    json_auto_t *end = json_loadb((const char *)payload.next, cursor_left(&payload), 0, NULL);
    take_averages(end, recording);
    if (!early)
        take_notes(end, recording->notes);
}

static void read_alloc_warnings(struct cursor payload, GPtrArray *warnings)
{
    json_auto_t *object = json_loadb((const char *)payload.next, cursor_left(&payload), 0, NULL);
    g_ptr_array_set_size(warnings, 0);
    take_notes(object, warnings);
}

// Sets `too_large` if it would take more than `room`. NULL then, or if it is damaged.
static GBytes *unpack_attachment(const GByteArray *parts, size_t room, bool *too_large)
{
    const unsigned long long stated = ZSTD_getFrameContentSize(parts->data, parts->len);
    *too_large =
        parts->len >= ATTACHMENT_SIZE_MAX || (stated < ZSTD_CONTENTSIZE_ERROR && stated > room);
    if (*too_large)
        return NULL;
    GBytes *content = unpack(PACKING_ZSTD, parts->data, parts->len, room);
    *too_large = !content && errno == EFBIG;
    return content;
}

// An archive of an archive has the newer names first. After one attachment has failed, the rest are
// passed over, so that a file cannot have us unpack a gigabyte again and again.
static void read_attachment(struct cursor name, GByteArray *parts, struct recording *recording)
{
    g_autofree char *key = g_strndup((const char *)name.next, cursor_left(&name));
    const bool skipped =
        recording_attachment(recording, key) || recording->attached_size > ATTACHMENT_SIZE_MAX;
    bool too_large = false;
    GBytes *content =
        skipped ? NULL
        : g_str_equal(key, ATTACHMENT_ALLOCATIONS)
            ? g_bytes_new(parts->data, parts->len)
            : unpack_attachment(parts, ATTACHMENT_SIZE_MAX - recording->attached_size, &too_large);
    g_byte_array_set_size(parts, 0);
    if (skipped)
        return;
    if (!content) {
        recording->attached_size = SIZE_MAX;
        if (too_large)
            recording_warn(recording,
                           "The names and code that the recording carries exceed the limit of %d "
                           "GB, so some are left out.",
                           ATTACHMENT_SIZE_MAX >> 30);
        else
            recording_warn(recording, "The names that the recording carries are damaged.");
        return;
    }
    recording->attached_size += g_bytes_get_size(content);
    if (g_str_equal(key, ATTACHMENT_NODES) || g_str_equal(key, ATTACHMENT_PAGES))
        memory_map_parse(&recording->memory, content);
    g_hash_table_insert(recording->attachments, g_steal_pointer(&key), content);
}

struct extension extension_of(const uint8_t *record)
{
    struct cursor cursor = cursor_in_record(record);
    struct extension_header header;
    cursor_copy(&cursor, &header, sizeof header);
    if (record_header(record).type != RECORD_EXTENSION ||
        memcmp(header.magic, EXTENSION_MAGIC, sizeof header.magic) != 0)
        return (struct extension){0};
    return (struct extension){header.kind, header.version,
                              cursor_over(cursor.next, MIN(header.size, cursor_left(&cursor)))};
}

bool extension_is_periodic(const uint8_t *record)
{
    const unsigned kind = extension_of(record).kind;
    return kind == EXTENSION_MARKS || kind == EXTENSION_COUNTERS || kind == EXTENSION_ALLOCATIONS;
}

static void read_part(struct extension extension, GByteArray *parts, struct recording *recording)
{
    if (extension.kind == EXTENSION_PART && parts->len < ATTACHMENT_SIZE_MAX)
        bytes_add(parts, extension.payload.next, cursor_left(&extension.payload));
    if (extension.kind == EXTENSION_ATTACHMENT)
        read_attachment(extension.payload, parts, recording);
}

static void read_counters(struct cursor payload, GArray *all)
{
    struct counters counters;
    cursor_copy(&payload, &counters, sizeof counters);
    if (counters.time > (all->len ? g_array_index(all, struct counters, all->len - 1).time : 0))
        g_array_append_val(all, counters);
}

static void read_region(struct cursor payload, GHashTable *regions)
{
    void *number = GUINT_TO_POINTER(cursor_u32(&payload) & UINT16_MAX);
    if (!g_hash_table_contains(regions, number))
        g_hash_table_insert(regions, number,
                            g_strndup((const char *)payload.next, cursor_left(&payload)));
}

bool extension_read(struct extension extension, struct recording *recording, GByteArray *parts,
                    GError **error)
{
    if (extension.version > EXTENSION_VERSION)
        return FAIL(error, ERROR_FORMAT,
                    "it has format version %u, and this memlens reads up to %u\n  upgrade memlens",
                    extension.version, EXTENSION_VERSION);
    if (extension.kind == EXTENSION_MANIFEST && !recording->backend && !recording->samples)
        return read_manifest(extension.payload, recording, error);
    if (extension.kind == EXTENSION_COUNTERS)
        read_counters(extension.payload, recording->counters);
    if (extension.kind == EXTENSION_REGION)
        read_region(extension.payload, recording->regions);
    if (extension.kind == EXTENSION_ALLOC_WARNINGS)
        read_alloc_warnings(extension.payload, recording->allocs.warnings);
    if (extension.kind == EXTENSION_END)
        read_end(extension.payload, false, recording);
    read_part(extension, parts, recording);
    return true;
}

void extension_move_end(uint8_t *record, uint64_t closing)
{
    const struct perf_event_header header = record_header(record);
    const struct footer footer = {EXTENSION_MAGIC, closing + header.size};
    if (extension_of(record).kind == EXTENSION_END && header.size >= sizeof footer &&
        memcmp(record + header.size - sizeof footer, footer.magic, sizeof footer.magic) == 0)
        memcpy(record + header.size - sizeof footer, &footer, sizeof footer);
}

void extension_read_closing(int fd, struct file_section data, struct recording *recording)
{
    const uint64_t end = data.offset + data.size;
    struct footer footer;
    if (pread(fd, &footer, sizeof footer, (off_t)(end - sizeof footer)) != sizeof footer ||
        memcmp(footer.magic, EXTENSION_MAGIC, sizeof footer.magic) != 0 ||
        footer.distance > MIN(data.size, ATTACHMENT_SIZE_MAX))
        return;
    g_autofree uint8_t *bytes = g_malloc((size_t)footer.distance + 1);
    const ssize_t size = pread(fd, bytes, (size_t)footer.distance, (off_t)(end - footer.distance));
    g_autoptr(GByteArray) parts = g_byte_array_new();
    struct cursor cursor = cursor_over(bytes, (size_t)MAX(size, 0));
    for (const uint8_t *record; (record = cursor_take_record(&cursor));) {
        const struct extension extension = extension_of(record);
        if (extension.version > EXTENSION_VERSION)
            continue;
        read_part(extension, parts, recording);
        if (extension.kind == EXTENSION_END)
            read_end(extension.payload, true, recording);
    }
}

bool extension_read_allocations(const struct recording *recording,
                                bool (*take)(void *context, struct cursor payload, uint64_t offset),
                                void *context)
{
    const struct logged_allocs *allocs = &recording->allocs;
    g_autofree uint8_t *bytes = g_malloc(SCAN_STEP);
    for (uint64_t at = 0;;) {
        const ssize_t size = pread(allocs->fd, bytes, (size_t)MIN(SCAN_STEP, allocs->size - at),
                                   (off_t)(allocs->offset + at));
        struct cursor cursor = cursor_over(bytes, (size_t)MAX(size, 0));
        size_t used = 0;
        for (const uint8_t *record; (record = cursor_take_record(&cursor));) {
            const struct extension each = extension_of(record);
            if (each.kind == EXTENSION_ALLOCATIONS &&
                !take(context, each.payload,
                      allocs->offset + at + (size_t)(each.payload.next - bytes)))
                return false;
            used += record_header(record).size;
        }
        if (!used) // The end, or damage at which the samples end too.
            return size >= 0;
        at += used;
    }
}
