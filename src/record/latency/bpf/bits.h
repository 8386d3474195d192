// Arithmetic on bits and bytes for which BPF has no instruction.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))

// The low `size` bytes, for a size from 1 to 8.
INLINE uint64_t low_bytes(uint64_t value, uint32_t size)
{
    return value & UINT64_MAX >> ((64 - 8 * size) & 63);
}

INLINE int64_t sign_extended(uint64_t value, uint32_t size)
{
    const uint32_t unused = (64 - 8 * size) & 63;
    return (int64_t)(value << unused) >> unused;
}

// A bit for each of `size` bytes, for a size from 1 to 64.
INLINE uint64_t byte_bits(uint32_t size)
{
    return UINT64_MAX >> ((64 - size) & 63);
}

// Turns each of 8 bits into a whole byte.
INLINE uint64_t bytes_of_bits(uint64_t bits)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    const uint64_t picked = (bits & 0xff) * ones & UINT64_C(0x8040201008040201);
    return ((picked + 0x7f * ones) >> 7 & ones) * 0xff;
}

INLINE uint64_t count_ones(uint64_t value)
{
    value -= value >> 1 & UINT64_C(0x5555555555555555);
    value = (value & UINT64_C(0x3333333333333333)) + (value >> 2 & UINT64_C(0x3333333333333333));
    return ((value + (value >> 4)) & UINT64_C(0x0f0f0f0f0f0f0f0f)) * UINT64_C(0x0101010101010101) >>
           56;
}

// How many bits it takes to write the value.
INLINE uint64_t bit_width(uint64_t value)
{
#pragma GCC unroll 6
    for (unsigned shift = 1; shift < 64; shift *= 2)
        value |= value >> shift;
    return count_ones(value);
}

INLINE uint64_t trailing_zeros(uint64_t value)
{
    return bit_width(~value & (value - 1));
}

// The upper half of a product of 128 bits.
INLINE uint64_t multiply_high(uint64_t a, uint64_t b, bool is_signed)
{
    const uint64_t a_low = (uint32_t)a, b_low = (uint32_t)b;
    const uint64_t first = (a >> 32) * b_low + (a_low * b_low >> 32);
    const uint64_t second = a_low * (b >> 32) + (uint32_t)first;
    const uint64_t high = (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
    return is_signed ? high - (-(a >> 63) & b) - (-(b >> 63) & a) : high;
}
