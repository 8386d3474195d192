// Reads the encodings of numbers that DWARF, unwind tables and Go's tables use.
#pragma once

#include "base/cursor.h"

#define LENGTH_IS_64_BIT 0xffffffff

static inline uint8_t take_byte(struct cursor *cursor)
{
    const uint8_t *byte = cursor_take(cursor, 1);
    return byte ? *byte : 0;
}

static inline uint64_t take_number(struct cursor *cursor, size_t size)
{
    uint64_t number = 0;
    cursor_copy(cursor, &number, MIN(size, sizeof number));
    return number;
}

static inline uint64_t take_leb128(struct cursor *cursor, bool is_signed)
{
    if (G_LIKELY(!is_signed && cursor_left(cursor) && *cursor->next < 0x80))
        return *cursor->next++;
    uint64_t number = 0;
    for (unsigned shift = 0;;) {
        const uint8_t byte = take_byte(cursor);
        number |= shift < 64 ? (uint64_t)(byte & 0x7f) << shift : 0;
        shift += shift < 64 ? 7 : 0;
        if (!(byte & 0x80))
            return is_signed && byte & 0x40 && shift < 64 ? number | UINT64_MAX << shift : number;
    }
}
