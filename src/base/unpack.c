#define ZLIB_CONST
#include "base/unpack.h"

#include <errno.h>
#include <libdeflate.h>
#include <lzma.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#define XZ_MEMORY_MAX (256 << 20)
#define GZIP_FORMAT (MAX_WBITS + 16)

struct buffer {
    uint8_t *data;
    size_t used, room, limit;
};

static bool make_room(struct buffer *buffer)
{
    if (buffer->used < buffer->room)
        return true;
    if (buffer->room > buffer->limit)
        return false;
    buffer->room = MIN(buffer->room + buffer->room / 2 + (1 << 20), buffer->limit + 1);
    uint8_t *larger = g_try_realloc(buffer->data, buffer->room);
    buffer->data = larger ?: buffer->data;
    return larger != NULL;
}

static bool unpack_gzip(const void *data, size_t size, struct buffer *buffer)
{
    z_stream stream = {.next_in = data, .avail_in = (uInt)size};
    int status = inflateInit2(&stream, GZIP_FORMAT);
    while (status == Z_OK && make_room(buffer)) {
        stream.next_out = buffer->data + buffer->used;
        stream.avail_out = (uInt)(buffer->room - buffer->used);
        status = inflate(&stream, Z_NO_FLUSH);
        buffer->used = buffer->room - stream.avail_out;
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END;
}

static bool unpack_xz(const void *data, size_t size, struct buffer *buffer)
{
    lzma_stream stream = {.next_in = data, .avail_in = size};
    lzma_ret status = lzma_stream_decoder(&stream, XZ_MEMORY_MAX, 0);
    while (status == LZMA_OK && make_room(buffer)) {
        stream.next_out = buffer->data + buffer->used;
        stream.avail_out = buffer->room - buffer->used;
        status = lzma_code(&stream, LZMA_FINISH);
        buffer->used = buffer->room - stream.avail_out;
    }
    lzma_end(&stream);
    return status == LZMA_STREAM_END;
}

static bool unpack_zstd(const void *data, size_t size, struct buffer *buffer)
{
    ZSTD_DStream *stream = ZSTD_createDStream();
    ZSTD_inBuffer in = {data, size, 0};
    size_t status = 1;
    while (!ZSTD_isError(status) && (status || in.pos < size) && make_room(buffer)) {
        ZSTD_outBuffer out = {buffer->data, buffer->room, buffer->used};
        status = ZSTD_decompressStream(stream, &out, &in);
        buffer->used = out.pos;
        if (in.pos == size && out.pos < out.size)
            break;
    }
    ZSTD_freeDStream(stream);
    return status == 0 && in.pos == size;
}

GBytes *unpack(enum packing packing, const void *data, size_t size, size_t size_max)
{
    static bool (*const unpackers[])(const void *, size_t, struct buffer *) = {
        [PACKING_GZIP] = unpack_gzip, [PACKING_XZ] = unpack_xz, [PACKING_ZSTD] = unpack_zstd};
    struct buffer buffer = {.limit = MIN(size_max, UNPACKED_SIZE_MAX)};
    if (unpackers[packing](data, size, &buffer) && buffer.used <= buffer.limit)
        return g_bytes_new_take(buffer.data, buffer.used);
    g_free(buffer.data);
    errno = buffer.used > buffer.limit ? EFBIG : EINVAL;
    return NULL;
}

// libdeflate is much faster than zlib, but needs all the room at once.
bool unpack_section(bool is_zstd, const void *data, size_t size, void *out, size_t out_size)
{
    if (is_zstd)
        return ZSTD_decompress(out, out_size, data, size) == out_size;
    struct libdeflate_decompressor *unpacker = libdeflate_alloc_decompressor();
    const bool done = unpacker && libdeflate_zlib_decompress(unpacker, data, size, out, out_size,
                                                             NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(unpacker);
    return done;
}

GBytes *unpack_if_packed(GBytes *bytes, size_t size_max)
{
    static const char *const magics[] = {[PACKING_GZIP] = "\x1f\x8b",
                                         [PACKING_XZ] = "\3757zXZ",
                                         [PACKING_ZSTD] = "\x28\xb5\x2f\xfd"};
    size_t size;
    const void *data = g_bytes_get_data(bytes, &size);
    for (enum packing packing = 0; packing < G_N_ELEMENTS(magics); packing++) {
        if (size > strlen(magics[packing]) &&
            memcmp(data, magics[packing], strlen(magics[packing])) == 0)
            return unpack(packing, data, size, size_max);
    }
    return g_bytes_ref(bytes);
}
