#include "perfdata/alloc_events.h"

#include <string.h>
#include <zstd.h>

#define UNPACKED_MAX 60000 // However badly this compresses, it fits in one record.
#define EVENT_SIZE_MIN 3
#define EVENT_SIZE_MAX 40
#define KIND_BITS 3
#define NEW_STACK (1 << KIND_BITS)
#define SIZE_SHIFT (KIND_BITS + 1)
#define STACK_SLOTS 256

G_STATIC_ASSERT(UNPACKED_MAX <= EVENT_SIZE_MIN * PAYLOAD_EVENTS_MAX);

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

// It reads up to 10 bytes, whatever the number's length. Lengths vary too much for a branch on each
// byte to be predicted, so it takes eight at once and squeezes out their top bits.
static inline uint64_t take_number(const uint8_t **at)
{
    uint64_t word;
    memcpy(&word, *at, sizeof word);
    word = GUINT64_FROM_LE(word);
    const uint64_t ends = ~word & 0x8080808080808080;
    word &= ends ^ (ends - 1);
    word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
    word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
    word = (word & 0x000000000fffffff) | (word & 0x0fffffff00000000) >> 4;
    *at += ends ? __builtin_ctzll(ends) / 8 + 1 : 8;
    for (unsigned shift = 56; !ends && (*at)[-1] & 0x80 && shift < 64; shift += 7)
        word |= (uint64_t)(*(*at)++ & 0x7f) << shift;
    return word;
}

static inline uint64_t take_difference(const uint8_t **at, uint64_t *last)
{
    const uint64_t number = take_number(at);
    return *last += number >> 1 ^ -(number & 1);
}

unsigned alloc_events_decode(struct cursor payload, struct alloc_event *events)
{
    g_autofree uint8_t *bytes = g_malloc(UNPACKED_MAX + EVENT_SIZE_MAX);
    const size_t size = ZSTD_decompress(bytes, UNPACKED_MAX, payload.next, cursor_left(&payload));
    if (ZSTD_isError(size))
        return 0;
    memset(bytes + size, 0, EVENT_SIZE_MAX); // The last event may run past the end.
    uint64_t time = 0, address = 0, stacks[STACK_SLOTS] = {0};
    unsigned count = 0;
    const uint8_t *at = bytes;
    while (at < bytes + size) {
        const uint64_t first = take_number(&at);
        const uint8_t kind = first & (NEW_STACK - 1);
        uint64_t stack = stacks[*at];
        if (first & NEW_STACK) {
            memcpy(&stack, at, sizeof stack);
            stacks[stack % STACK_SLOTS] = stack;
        }
        at += first & NEW_STACK ? sizeof stack : 1;
        take_difference(&at, &address);
        events[count++] = (struct alloc_event){
            kind != ALLOC_OWNER && kind != ALLOC_FRAME ? take_difference(&at, &time) : 0, address,
            stack, first >> SIZE_SHIFT & ALLOC_SIZE_MASK, kind};
    }
    return at == bytes + size ? count : 0;
}
