#include "perfdata/stream.h"

#include "memlens/error.h"

#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

// Small enough to stay in the L2 cache between the read and the search for records.
#define BLOCK_SIZE (256 << 10)
// A file is mapped instead, which saves a copy of it. Mapped pages count as our memory.
#define MAPPED_SIZE (4 << 20)
#define MAPPED_ALIGNMENT (2 << 20) // So that the kernel can map huge pages of the file whole.

// Real recordings pack by under 100 to 1, and zstd can do 30,000.
#define PACKING_RATIO_MAX 1000
#define UNPACKED_FREELY (64 << 20)

#define RUN_SIZE_MAX (256 << 10) // A run is one job for a thread.
#define PREFETCH_RECORDS 32

struct block {
    struct stream *stream;
    unsigned users;
    uint8_t *bytes;
    size_t mapped; // Its size, if it is a part of the file.
};

// Bytes that have arrived and are not yet handed out. There is one for the file, and one for what
// its compressed records hold, which is a single zstd stream whose records straddle the outer ones.
struct window {
    struct block *block;
    size_t next, end;
    uint64_t skip; // Trace data still to step over.
};

struct stream {
    int fd;
    uint64_t unread; // Of the input's limit.
    uint64_t received;
    uint64_t offset, mappable; // Of the first record, and how many bytes from there may be mapped.
    uint64_t position;
    struct window outer, inner;
    ZSTD_DStream *zstd;
    ZSTD_inBuffer compressed; // Points into the outer window, which waits until it is used up.
    bool decompressing;
    uint64_t unpacked;
    GPtrArray *spares; // Blocks with no user.
};

static struct block *take_block(struct stream *stream)
{
    struct block *block = stream->spares->len
                              ? g_ptr_array_steal_index(stream->spares, stream->spares->len - 1)
                              : g_malloc(sizeof *block + BLOCK_SIZE);
    *block = (struct block){stream, 1, (uint8_t *)(block + 1), 0};
    return block;
}

static void drop_block(struct block *block)
{
    if (--block->users)
        return;
    if (block->mapped) {
        munmap(block->bytes, block->mapped);
        g_free(block);
    } else {
        g_ptr_array_add(block->stream->spares, block);
    }
}

struct stream *stream_create(const struct input *input)
{
    struct stream *stream = g_new0(struct stream, 1);
    stream->fd = input->fd;
    stream->unread = input->limit;
    stream->offset = input->offset;
    stream->mappable = input->present;
    stream->zstd = ZSTD_createDStream();
    stream->spares = g_ptr_array_new_with_free_func(g_free);
    stream->outer.block = take_block(stream);
    stream->inner.block = take_block(stream);
    return stream;
}

void stream_destroy(struct stream *stream)
{
    ZSTD_freeDStream(stream->zstd);
    drop_block(stream->outer.block);
    drop_block(stream->inner.block);
    g_ptr_array_unref(stream->spares);
    g_free(stream);
}

// Kept runs point into a full block, so the record that it ends within moves to another.
static void make_room(struct stream *stream, struct window *window)
{
    if (window->end < BLOCK_SIZE && !window->block->mapped)
        return;
    struct block *block = take_block(stream);
    memcpy(block->bytes, window->block->bytes + window->next, window->end - window->next);
    drop_block(window->block);
    *window = (struct window){block, 0, window->end - window->next, window->skip};
}

static uint64_t trailing_data_size(const uint8_t *record)
{
    struct cursor cursor = cursor_in_record(record);
    switch (record_header(record).type) {
    case RECORD_TRACING_DATA:
        return cursor_u32(&cursor);
    case RECORD_AUXTRACE:
        return cursor_u64(&cursor);
    default:
        return 0;
    }
}

// Takes in the samples in a row that the run begins with, as far as they are whole.
static void measure_samples(struct run *run, size_t size, unsigned time_offset)
{
    size_t done = 0;
    uint64_t samples = 0, before_earliest = UINT64_MAX, latest = 0;
    while (size - done >= sizeof(struct perf_event_header) && done < RUN_SIZE_MAX) {
        const struct perf_event_header header = record_header(run->bytes + done);
        // Most samples have the size of their neighbours, so this is where a later one begins.
        const uintptr_t later =
            (uintptr_t)run->bytes + done + (size_t)PREFETCH_RECORDS * header.size;
        __builtin_prefetch((const void *)later);
        __builtin_prefetch((const void *)(later + time_offset));
        if (header.type != PERF_RECORD_SAMPLE || header.size < sizeof header ||
            header.size > size - done)
            break;
        uint64_t time = 0;
        if (time_offset && header.size >= time_offset + sizeof time)
            memcpy(&time, run->bytes + done + time_offset, sizeof time);
        before_earliest = MIN(before_earliest, time - 1); // A time of 0 is none.
        latest = MAX(latest, time);
        done += header.size;
        samples++;
    }
    *run = (struct run){run->bytes, done, 0, run->block, samples, before_earliest + 1, latest};
}

// STREAM_END and STREAM_CUT only mean that the window needs more bytes.
static enum stream_status take_run(struct window *window, unsigned time_offset, struct run *run)
{
    const size_t skipped = (size_t)MIN(window->skip, window->end - window->next);
    window->next += skipped;
    window->skip -= skipped;

    const uint8_t *bytes = window->block->bytes + window->next;
    const size_t left = window->end - window->next;
    if (left < sizeof(struct perf_event_header))
        return left || window->skip ? STREAM_CUT : STREAM_END;
    const struct perf_event_header header = record_header(bytes);
    if (header.size < sizeof header)
        return STREAM_DAMAGED;
    if (header.size > left)
        return STREAM_CUT;

    *run = (struct run){.bytes = bytes, .size = header.size, .block = window->block};
    if (header.type == PERF_RECORD_SAMPLE)
        measure_samples(run, left, time_offset);
    window->next += run->size;
    window->skip = trailing_data_size(bytes);
    return STREAM_RUN;
}

static bool begin_decompressing(struct stream *stream, const uint8_t *record)
{
    struct cursor cursor = cursor_in_record(record);
    const bool counted = record_header(record).type == RECORD_COMPRESSED2;
    const uint64_t size = counted ? cursor_u64(&cursor) : cursor_left(&cursor);
    stream->compressed = (ZSTD_inBuffer){cursor_take(&cursor, size), (size_t)size, 0};
    stream->decompressing = true;
    return !cursor.overrun;
}

static bool decompress(struct stream *stream)
{
    make_room(stream, &stream->inner);
    ZSTD_outBuffer out = {stream->inner.block->bytes, BLOCK_SIZE, stream->inner.end};
    if (ZSTD_isError(ZSTD_decompressStream(stream->zstd, &out, &stream->compressed)))
        return false;
    stream->unpacked += out.pos - stream->inner.end;
    stream->inner.end = out.pos;
    stream->decompressing = stream->compressed.pos < stream->compressed.size || out.pos == out.size;
    return true;
}

// The new block begins with what the old one has left. Gives how many more bytes it has, or 0.
static size_t map_more(struct stream *stream)
{
    struct window *window = &stream->outer;
    const uint64_t end = stream->offset + stream->received;
    const size_t more =
        (size_t)MIN(stream->mappable - stream->received, MAPPED_SIZE - end % MAPPED_SIZE);
    const uint64_t next = stream->offset + stream_consumed(stream);
    const size_t before = (size_t)(next % MAPPED_ALIGNMENT),
                 size = before + window->end - window->next + more;
    uint8_t *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, stream->fd, (off_t)(next - before));
    if (bytes == MAP_FAILED)
        return 0;
    drop_block(window->block);
    *window =
        (struct window){g_memdup2(&(struct block){stream, 1, bytes, size}, sizeof(struct block)),
                        before, size, window->skip};
    stream->received += more;
    stream->unread -= more;
    lseek(stream->fd, (off_t)(stream->offset + stream->received), SEEK_SET);
    return more;
}

static ssize_t receive(struct stream *stream, GError **error)
{
    struct window *window = &stream->outer;
    const size_t mapped = stream->received < stream->mappable ? map_more(stream) : 0;
    if (mapped)
        return (ssize_t)mapped;
    make_room(stream, window);
    const size_t room = (size_t)MIN(BLOCK_SIZE - window->end, stream->unread);
    const ssize_t size =
        input_read_some(stream->fd, window->block->bytes + window->end, room, error);
    if (size > 0) {
        window->end += (size_t)size;
        stream->received += (size_t)size;
        stream->unread -= (size_t)size;
    }
    return size;
}

static enum stream_status find_run(struct stream *stream, unsigned time_offset, struct run *run,
                                   GError **error)
{
    for (;;) {
        const enum stream_status inner = take_run(&stream->inner, time_offset, run);
        if (inner == STREAM_RUN || inner == STREAM_DAMAGED)
            return inner;
        if (stream->decompressing) {
            if (!decompress(stream))
                return STREAM_DAMAGED;
            if (stream->unpacked <= UNPACKED_FREELY + PACKING_RATIO_MAX * stream_consumed(stream))
                continue;
            g_set_error(error, MEMLENS_ERROR, ERROR_LIMIT,
                        "it unpacks to more than %d times its size", PACKING_RATIO_MAX);
            return STREAM_FAILED;
        }

        const enum stream_status outer = take_run(&stream->outer, time_offset, run);
        if (outer == STREAM_RUN) {
            const uint32_t type = record_header(run->bytes).type;
            if (type != RECORD_COMPRESSED && type != RECORD_COMPRESSED2)
                return STREAM_RUN;
            if (!begin_decompressing(stream, run->bytes))
                return STREAM_DAMAGED;
        } else if (outer == STREAM_DAMAGED) {
            return outer;
        } else {
            const ssize_t size = receive(stream, error);
            if (size < 0)
                return STREAM_FAILED;
            if (size == 0)
                return outer == STREAM_END ? inner : outer;
        }
    }
}

enum stream_status stream_next(struct stream *stream, unsigned time_offset, struct run *run,
                               GError **error)
{
    const enum stream_status status = find_run(stream, time_offset, run, error);
    if (status == STREAM_RUN) {
        run->position = stream->position;
        stream->position += run->size;
    }
    return status;
}

void stream_keep(const struct run *run)
{
    run->block->users++;
}

void stream_release(const struct run *run)
{
    drop_block(run->block);
    if (run->completed) {
        g_array_unref(run->completed->samples);
        g_ptr_array_unref(run->completed->chains);
        g_free(run->completed);
    }
}

uint64_t stream_consumed(const struct stream *stream)
{
    return stream->received - (stream->outer.end - stream->outer.next);
}
