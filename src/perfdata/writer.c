#include "perfdata/writer.h"

#include "memlens/error.h"
#include "perfdata/bytes.h"
#include "perfdata/feature_writer.h"
#include "perfdata/packer.h"

#include <errno.h>
#include <unistd.h>

#define IDS_IN_RECORD_MAX 8000
#define BUFFER_SIZE (64 << 10) // Anything larger goes to the file without a copy.

struct writer {
    int fd;
    int failure; // The errno of the first write that failed.
    const struct recording *recording;
    struct file_header header;
    uint64_t written;
    uint64_t round_end; // Where the last round ended, or 0.
    GByteArray *buffer;
    GByteArray *build_ids;
    GHashTable *paths_with_ids;
    ZSTD_CCtx *packer;    // NULL unless the kernel's records are compressed.
    GByteArray *unpacked; // Those that wait for it.
};

static void write_at(struct writer *writer, uint64_t offset, const void *data, size_t size)
{
    for (size_t done = 0; done < size && !writer->failure;) {
        const ssize_t count = TEMP_FAILURE_RETRY(
            writer->recording->piped ? write(writer->fd, (const uint8_t *)data + done, size - done)
                                     : pwrite(writer->fd, (const uint8_t *)data + done, size - done,
                                              (off_t)(offset + done)));
        if (count < 0)
            writer->failure = errno;
        else
            done += (size_t)count;
    }
}

static void write_at_end(struct writer *writer, const void *data, size_t size)
{
    write_at(writer, writer->written, data, size);
    writer->written += size;
}

static void empty_buffer(struct writer *writer)
{
    write_at_end(writer, writer->buffer->data, writer->buffer->len);
    g_byte_array_set_size(writer->buffer, 0);
}

// The ids come first, and then the attrs that point at them.
static void add_events(struct writer *writer)
{
    const GPtrArray *events = writer->recording->events;
    const uint32_t attr_size = ((const struct event *)events->pdata[0])->attr.size;
    g_autoptr(GByteArray) entries = g_byte_array_new();
    bytes_add(writer->buffer, &writer->header, sizeof writer->header);
    for (guint i = 0; i < events->len; i++) {
        const struct event *event = events->pdata[i];
        g_assert(event->attr.size == attr_size && attr_size <= sizeof event->attr);
        const struct file_section ids = {writer->buffer->len, event->ids->len * sizeof(uint64_t)};
        bytes_add(writer->buffer, event->ids->data, (size_t)ids.size);
        bytes_add(entries, &event->attr, attr_size);
        bytes_add(entries, &ids, sizeof ids);
    }
    writer->header.attr_size = attr_size + sizeof(struct file_section);
    writer->header.attrs = (struct file_section){writer->buffer->len, entries->len};
    bytes_add(writer->buffer, entries->data, entries->len);
}

// Ids that do not fit go into further records, each of which begins with the last id so far.
static void add_piped_event(GByteArray *buffer, const struct event *event)
{
    const uint64_t *ids = (const void *)event->ids->data;
    guint first = 0;
    do {
        const guint count = MIN(event->ids->len - first, IDS_IN_RECORD_MAX);
        const size_t position = bytes_begin_record(buffer, RECORD_ATTR, 0);
        bytes_add(buffer, &event->attr, event->attr.size);
        if (count)
            bytes_add(buffer, &ids[first], count * sizeof *ids);
        bytes_end_record(buffer, position);
        first += IDS_IN_RECORD_MAX - 1;
    } while (first + 1 < event->ids->len);
}

static void begin_pipe(struct writer *writer)
{
    bytes_add_u64(writer->buffer, PERF_MAGIC);
    bytes_add_u64(writer->buffer, PIPE_HEADER_SIZE);
    for (guint i = 0; i < writer->recording->events->len; i++)
        add_piped_event(writer->buffer, writer->recording->events->pdata[i]);
}

struct writer *writer_create(int fd, const struct recording *recording)
{
    struct writer *writer = g_new(struct writer, 1);
    *writer = (struct writer){
        .fd = fd,
        .recording = recording,
        .header = {.magic = PERF_MAGIC, .size = sizeof writer->header},
        .buffer = g_byte_array_new(),
        .build_ids = g_byte_array_new(),
        .paths_with_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .packer = recording->compressed ? ZSTD_createCCtx() : NULL,
        .unpacked = g_byte_array_new(),
    };
    if (writer->packer)
        ZSTD_CCtx_setParameter(writer->packer, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    if (recording->piped)
        begin_pipe(writer);
    else
        add_events(writer);
    writer->header.data.offset = writer->buffer->len;
    extension_add_manifest(writer->buffer, recording);
    writer_flush(writer, NULL);
    return writer;
}

void writer_destroy(struct writer *writer)
{
    g_byte_array_unref(writer->buffer);
    g_byte_array_unref(writer->build_ids);
    g_hash_table_unref(writer->paths_with_ids);
    ZSTD_freeCCtx(writer->packer);
    g_byte_array_unref(writer->unpacked);
    g_free(writer);
}

static void pack(struct writer *writer)
{
    GByteArray *buffer = writer->buffer;
    if (!packer_pack(writer->packer, writer->unpacked->data, writer->unpacked->len, buffer))
        writer->failure = ENOMEM;
    g_byte_array_set_size(writer->unpacked, 0);
    if (buffer->len > BUFFER_SIZE)
        empty_buffer(writer);
}

void writer_add_records(struct writer *writer, const void *records, size_t size)
{
    if (writer->packer) {
        if (writer->unpacked->len + size > PACKED_STEP)
            pack(writer);
        bytes_add(writer->unpacked, records, size);
        return;
    }
    if (writer->buffer->len + size > BUFFER_SIZE)
        empty_buffer(writer);
    if (size > BUFFER_SIZE)
        write_at_end(writer, records, size);
    else
        bytes_add(writer->buffer, records, size);
}

// An id of 0 tells readers that the layout is the first event's.
static void add_trailer(struct writer *writer, const struct sideband *sideband)
{
    const struct event *first = writer->recording->events->pdata[0];
    const uint64_t type = first->attr.sample_type;
    if (type & PERF_SAMPLE_TID) {
        bytes_add_u32(writer->buffer, sideband->pid);
        bytes_add_u32(writer->buffer, sideband->tid);
    }
    bytes_add_u64(writer->buffer, sideband->timestamp);
    const uint64_t zeroed =
        PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
    for (int words = __builtin_popcountll(type & zeroed); words > 0; words--)
        bytes_add_u64(writer->buffer, 0);
}

void writer_add_sideband(struct writer *writer, const struct sideband *sideband)
{
    const size_t position = sideband_begin_record(sideband, writer->buffer);
    add_trailer(writer, sideband);
    bytes_end_record(writer->buffer, position);
}

void writer_add_build_id(struct writer *writer, const char *path, const struct build_id *id,
                         bool kernel)
{
    if (!g_hash_table_add(writer->paths_with_ids, g_strdup(path)))
        return;
    feature_add_build_id_record(writer->buffer, path, id, kernel);
    feature_add_build_id_record(writer->build_ids, path, id, kernel);
}

void writer_add_attachment(struct writer *writer, const char *name, GBytes *content)
{
    extension_add_attachment(writer->buffer, name, content);
}

void writer_take_memory_map(struct writer *writer, const char *name, struct memory_map *map)
{
    g_autoptr(GBytes) text = memory_map_print(map);
    if (g_bytes_get_size(text))
        writer_add_attachment(writer, name, text);
    memory_map_clear(map);
}

void writer_add_extension(struct writer *writer, enum extension_kind kind, const void *payload,
                          size_t size)
{
    extension_add(writer->buffer, kind, payload, size);
    if (writer->buffer->len > BUFFER_SIZE)
        empty_buffer(writer);
}

void writer_add_region(struct writer *writer, uint32_t number, const char *path)
{
    g_autoptr(GByteArray) payload = g_byte_array_new();
    bytes_add_u32(payload, number);
    bytes_add(payload, path, strlen(path));
    extension_add(writer->buffer, EXTENSION_REGION, payload->data, payload->len);
}

void writer_add_alloc_warnings(struct writer *writer, const GPtrArray *warnings)
{
    extension_add_alloc_warnings(writer->buffer, warnings);
}

void writer_add_loss(struct writer *writer, uint64_t count)
{
    const struct event *first = writer->recording->events->pdata[0];
    const size_t position = bytes_begin_record(writer->buffer, PERF_RECORD_LOST, 0);
    bytes_add_u64(writer->buffer, first->ids->len ? g_array_index(first->ids, uint64_t, 0) : 0);
    bytes_add_u64(writer->buffer, count);
    add_trailer(writer, &(struct sideband){0});
    bytes_end_record(writer->buffer, position);
}

void writer_end_round(struct writer *writer)
{
    pack(writer);
    bytes_end_record(writer->buffer, bytes_begin_record(writer->buffer, RECORD_FINISHED_ROUND, 0));
    writer->round_end = writer_size(writer);
}

static bool write_header(struct writer *writer, GError **error)
{
    if (!writer->recording->piped)
        write_at(writer, 0, &writer->header, sizeof writer->header);
    if (writer->failure)
        return FAIL(error, ERROR_SYSTEM, "cannot write the recording: %s",
                    g_strerror(writer->failure));
    return true;
}

bool writer_flush(struct writer *writer, GError **error)
{
    pack(writer);
    empty_buffer(writer);
    writer->header.data.size = writer->written - writer->header.data.offset;
    return write_header(writer, error);
}

bool writer_finish(struct writer *writer, const GPtrArray *notes, const GArray *averages,
                   GError **error)
{
    pack(writer);
    extension_add_end(writer->buffer, notes, averages,
                      writer->round_end ? writer_size(writer) - writer->round_end : 0);
    if (!writer_flush(writer, error))
        return false;
    if (!writer->recording->piped)
        feature_add_table(writer->buffer, writer->recording, writer->build_ids, &writer->header);
    empty_buffer(writer);
    return write_header(writer, error);
}

uint64_t writer_size(const struct writer *writer)
{
    return writer->written + writer->buffer->len;
}
