#include "perfdata/alloc_events.h"

#include <string.h>
#include <zstd.h>

#define UNPACKED_MAX 60000 // However badly this compresses, it fits in one record.
#define EVENT_SIZE_MAX 40
#define KIND_BITS 3
#define NEW_STACK (1 << KIND_BITS)
#define SIZE_SHIFT (KIND_BITS + 1)
#define STACK_SLOTS 256

// What an event is written relative to. It is all zeros at the start of a payload.
struct context {
    uint64_t time, address;
    uint64_t stacks[STACK_SLOTS]; // The latest with each low byte.
};

struct alloc_encoder {
    GPtrArray *payloads;
    ZSTD_CCtx *packer;
    struct context context;
    uint32_t pid;
    size_t used;
    uint8_t bytes[UNPACKED_MAX];
};

struct alloc_encoder *alloc_encoder_create(GPtrArray *payloads)
{
    struct alloc_encoder *encoder = g_new0(struct alloc_encoder, 1);
    encoder->payloads = payloads;
    encoder->packer = ZSTD_createCCtx();
    return encoder;
}

void alloc_encoder_destroy(struct alloc_encoder *encoder)
{
    ZSTD_freeCCtx(encoder->packer);
    g_free(encoder);
}

static inline uint8_t *put_number(uint8_t *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at++ = (uint8_t)number;
    return at;
}

static inline uint8_t *put_difference(uint8_t *at, uint64_t *last, uint64_t value)
{
    const uint64_t difference = value - *last;
    *last = value;
    return put_number(at, difference << 1 ^ -(difference >> 63));
}

static inline void put_event(struct alloc_encoder *encoder, const struct alloc_event *event)
{
    struct context *context = &encoder->context;
    uint64_t *slot = &context->stacks[event->stack % STACK_SLOTS];
    const bool is_new = *slot != event->stack;
    uint8_t *at =
        put_number(encoder->bytes + encoder->used,
                   (uint64_t)event->size << SIZE_SHIFT | (is_new ? NEW_STACK : 0) | event->kind);
    *slot = event->stack;
    memcpy(at, slot, sizeof *slot);
    at = put_difference(at + (is_new ? sizeof *slot : 1), &context->address, event->address);
    if (event->kind != ALLOC_OWNER && event->kind != ALLOC_FRAME)
        at = put_difference(at, &context->time, event->time);
    encoder->used = (size_t)(at - encoder->bytes);
}

void alloc_encoder_add(struct alloc_encoder *encoder, uint32_t pid, const struct alloc_event *event)
{
    if (encoder->used > UNPACKED_MAX - 2 * EVENT_SIZE_MAX)
        alloc_encoder_flush(encoder);
    if (pid != encoder->pid || !encoder->used)
        put_event(encoder, &(struct alloc_event){.address = encoder->context.address,
                                                 .size = pid,
                                                 .kind = ALLOC_OWNER});
    encoder->pid = pid;
    put_event(encoder, event);
}

void alloc_encoder_flush(struct alloc_encoder *encoder)
{
    if (!encoder->used)
        return;
    const size_t room = ZSTD_compressBound(encoder->used);
    void *packed = g_malloc(room);
    const size_t size =
        ZSTD_compressCCtx(encoder->packer, packed, room, encoder->bytes, encoder->used, 1);
    // An empty payload tells a reader that events are missing.
    g_ptr_array_add(encoder->payloads, g_bytes_new(packed, ZSTD_isError(size) ? 0 : size));
    g_free(packed);
    encoder->used = 0;
    encoder->context = (struct context){0};
}

static uint64_t take_number(struct cursor *cursor)
{
    uint64_t number = 0;
    uint8_t byte = 0x80;
    for (unsigned shift = 0; byte & 0x80 && shift < 64; shift += 7) {
        cursor_copy(cursor, &byte, 1);
        number |= (uint64_t)(byte & 0x7f) << shift;
    }
    return number;
}

static uint64_t take_difference(struct cursor *cursor, uint64_t *last)
{
    const uint64_t number = take_number(cursor);
    return *last += number >> 1 ^ -(number & 1);
}

bool alloc_events_decode(struct cursor payload, GArray *events)
{
    g_array_set_size(events, 0);
    g_autofree uint8_t *bytes = g_malloc(UNPACKED_MAX);
    const size_t size = ZSTD_decompress(bytes, UNPACKED_MAX, payload.next, cursor_left(&payload));
    if (ZSTD_isError(size) || !size)
        return false;
    struct context context = {0};
    struct cursor cursor = cursor_over(bytes, size);
    while (cursor_left(&cursor) && !cursor.overrun) {
        const uint64_t first = take_number(&cursor);
        struct alloc_event event = {.size = first >> SIZE_SHIFT & ALLOC_SIZE_MASK,
                                    .kind = first & (NEW_STACK - 1)};
        cursor_copy(&cursor, &event.stack, first & NEW_STACK ? sizeof event.stack : 1);
        uint64_t *slot = &context.stacks[event.stack % STACK_SLOTS];
        event.stack = *slot = first & NEW_STACK ? event.stack : *slot;
        event.address = take_difference(&cursor, &context.address);
        if (event.kind != ALLOC_OWNER && event.kind != ALLOC_FRAME)
            event.time = take_difference(&cursor, &context.time);
        g_array_append_val(events, event);
    }
    return !cursor.overrun;
}
