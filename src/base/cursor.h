// Reads binary data within bounds. A read past the end gives zeros and sets `overrun`, so a parser
// checks once, when it is done.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *next, *end;
    bool overrun;
};

// NULL, as for a section that is missing, is no bytes.
static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    const uint8_t *const start = bytes ? bytes : "";
    return (struct cursor){start, start + (bytes ? size : 0), false};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->next);
}

// Steps over `size` bytes and returns their start, or NULL on overrun.
static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t size)
{
    if (G_UNLIKELY(size > cursor_left(cursor))) {
        cursor->overrun = true;
        cursor->next = cursor->end;
        return NULL;
    }
    cursor->next += size;
    return cursor->next - size;
}

static inline const uint8_t *cursor_take_array(struct cursor *cursor, uint64_t count, uint64_t size)
{
    uint64_t total;
    return cursor_take(cursor, __builtin_mul_overflow(count, size, &total) ? UINT64_MAX : total);
}

static inline __attribute__((always_inline)) void cursor_copy(struct cursor *cursor, void *out,
                                                              size_t size)
{
    const uint8_t *bytes = cursor_take(cursor, size);
    if (G_LIKELY(bytes))
        memcpy(out, bytes, size);
    else
        memset(out, 0, size);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    uint32_t value;
    cursor_copy(cursor, &value, sizeof value);
    return value;
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
    uint64_t value;
    cursor_copy(cursor, &value, sizeof value);
    return value;
}

// Text that ends in a NUL within the next `size` bytes, all of which it steps over. "" on overrun.
static inline const char *cursor_text(struct cursor *cursor, uint64_t size)
{
    const uint8_t *bytes = cursor_take(cursor, size);
    if (bytes && memchr(bytes, '\0', (size_t)size))
        return (const char *)bytes;
    cursor->overrun = true;
    return "";
}
