// Reads the encodings of numbers that DWARF, unwind tables and Go's tables use.
#pragma once

#include "base/cursor.h"

#include <dwarf.h>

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

static inline struct cursor take_block(struct cursor *cursor, uint64_t size)
{
    struct cursor block = cursor_over(cursor_take(cursor, size), (size_t)size);
    block.overrun = cursor->overrun;
    return block;
}

// Steps over a unit, and returns what follows its length. Offsets in it have 4 or 8 bytes.
static inline struct cursor take_unit(struct cursor *cursor, size_t *offset_size)
{
    const uint32_t length = cursor_u32(cursor);
    *offset_size = length == LENGTH_IS_64_BIT ? sizeof(uint64_t) : sizeof(uint32_t);
    return take_block(cursor, length == LENGTH_IS_64_BIT ? cursor_u64(cursor) : length);
}

// For an operation of an expression. False unless it pushes a constant.
static inline bool take_constant(struct cursor *cursor, uint8_t operation, uint64_t *constant)
{
    if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31) {
        *constant = (uint64_t)operation - DW_OP_lit0;
    } else if (operation == DW_OP_constu || operation == DW_OP_consts) {
        *constant = take_leb128(cursor, operation == DW_OP_consts);
    } else if (operation >= DW_OP_const1u && operation <= DW_OP_const8s) {
        // They come in pairs, unsigned and signed, of 1, 2, 4 and 8 bytes.
        const unsigned index = (unsigned)operation - DW_OP_const1u, size = 1U << index / 2;
        const uint64_t sign = index % 2 ? UINT64_C(1) << (8 * size - 1) : 0;
        *constant = (take_number(cursor, size) ^ sign) - sign;
    } else {
        return false;
    }
    return true;
}
