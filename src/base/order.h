// What sorting, searching and hashing share.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

// 2^64 divided by the golden ratio. The high bits of a product with it make a good hash.
#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

// For a comparison function.
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static inline int order_u64(const void *left, const void *right)
{
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

static inline int order_double(const void *left, const void *right)
{
    return ORDER(*(const double *)left, *(const double *)right);
}

// How many of `count` elements have a key of at most `value`. The keys ascend, and begin at
// `first`, `stride` bytes apart.
static inline size_t count_up_to(const void *first, size_t stride, size_t count, uint64_t value)
{
    size_t low = 0;
    while (low < count) {
        const size_t middle = (low + count) / 2;
        uint64_t key;
        memcpy(&key, (const char *)first + middle * stride, sizeof key);
        if (key <= value)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}
