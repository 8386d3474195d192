#include "base/intern_table.h"

#include "base/order.h"

#define FIRST_BITS 6
#define CACHE_LINE 64

// The width is an argument of these, so that it can be a constant.
static inline size_t home_of(const struct intern_table *table, const uint64_t *key, unsigned width)
{
    uint64_t hash = 0;
#pragma GCC unroll 4
    for (unsigned i = 0; i < width; i++)
        hash = ((hash ^ (hash >> 29)) + key[i]) * HASH_MULTIPLIER;
    return (size_t)((hash ^ (hash >> 32)) * HASH_MULTIPLIER >> (64 - table->bits));
}

static inline uint32_t *find_from(const struct intern_table *table, size_t at, const uint64_t *key,
                                  unsigned width)
{
    for (const size_t mask = ((size_t)1 << table->bits) - 1; table->slots[at];
         at = (at + 1) & mask) {
        const uint64_t *other = intern_table_get(table, table->slots[at] - 1);
        uint64_t difference = 0;
#pragma GCC unroll 4
        for (unsigned i = 0; i < width; i++)
            difference |= other[i] ^ key[i];
        if (!difference)
            break;
    }
    return &table->slots[at];
}

// A small table is kept sparser, since there a collision costs more than the memory does.
static uint32_t room_of(unsigned bits)
{
    return (uint32_t)((UINT64_C(1) << bits) / (bits <= 18 ? 8 : 2));
}

// The entries start on a cache line boundary, so that as few as possible straddle two lines.
static void move_words(struct intern_table *table, size_t room)
{
    const size_t entry_size = table->stride * sizeof(uint64_t);
    const size_t old_start = (uintptr_t)table->words - (uintptr_t)table->block;
    table->block = g_realloc(table->block, room * entry_size + CACHE_LINE);
    table->words = (void *)(table->block + -(uintptr_t)table->block % CACHE_LINE);
    memmove(table->words, table->block + old_start, table->count * entry_size);
}

static void resize(struct intern_table *table, unsigned bits)
{
    const size_t mask = ((size_t)1 << bits) - 1;
    table->bits = bits;
    g_free(table->slots);
    move_words(table, room_of(bits));
    table->slots = g_new0(uint32_t, mask + 1);
    for (uint32_t i = 0; i < table->count; i++) {
        if (i + 16 < table->count)
            __builtin_prefetch(
                &table->slots[home_of(table, intern_table_get(table, i + 16), table->width)]);
        size_t at = home_of(table, intern_table_get(table, i), table->width);
        while (table->slots[at])
            at = (at + 1) & mask;
        table->slots[at] = i + 1;
    }
}

struct intern_table *intern_table_create_with_values(unsigned width, size_t value_size)
{
    struct intern_table *table = g_new(struct intern_table, 1);
    *table = (struct intern_table){width, width + (unsigned)(value_size + 7) / 8};
    resize(table, FIRST_BITS);
    return table;
}

void intern_table_destroy(struct intern_table *table)
{
    g_free(table->slots);
    g_free(table->block);
    g_free(table);
}

uint32_t intern_table_add(struct intern_table *table, const uint64_t *key)
{
    uint32_t *slot = find_from(table, home_of(table, key, table->width), key, table->width);
    if (G_LIKELY(*slot))
        return *slot - 1;
    uint64_t *words = intern_table_get(table, table->count);
    for (unsigned i = 0; i < table->stride; i++)
        words[i] = i < table->width ? key[i] : 0;
    *slot = ++table->count;
    if (table->count == room_of(table->bits))
        resize(table, table->bits + 1);
    return table->count - 1;
}

uint32_t intern_table_find(const struct intern_table *table, const uint64_t *key)
{
    return *find_from(table, home_of(table, key, table->width), key, table->width) - 1;
}

static inline __attribute__((always_inline)) void find_all(const struct intern_table *shared,
                                                           const uint64_t *keys, unsigned count,
                                                           uint32_t *indices, unsigned width)
{
    const struct intern_table copy = *shared, *table = &copy; // A copy can stay in registers.
    size_t homes[INTERN_AT_ONCE_MAX];
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&table->slots[homes[i] = home_of(table, keys + i * width, width)]);
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(intern_table_get(table, MAX(table->slots[homes[i]], 1) - 1));
    for (size_t i = 0; i < count; i++)
        indices[i] = *find_from(table, homes[i], keys + i * width, width) - 1;
}

void intern_table_find_all(const struct intern_table *table, const uint64_t *keys, unsigned count,
                           uint32_t *indices)
{
    if (table->width == 2)
        find_all(table, keys, count, indices, 2);
    else if (table->width == 3)
        find_all(table, keys, count, indices, 3);
    else
        find_all(table, keys, count, indices, table->width);
}

void intern_table_add_all(struct intern_table *table, const uint64_t *keys, unsigned count,
                          uint32_t *indices)
{
    intern_table_find_all(table, keys, count, indices);
    for (size_t i = 0; i < count; i++) {
        if (G_UNLIKELY(indices[i] == INTERN_NONE))
            indices[i] = intern_table_add(table, keys + i * table->width);
    }
}

void intern_table_empty(struct intern_table *table)
{
    table->count = 0;
    resize(table, FIRST_BITS);
}

uint32_t intern_table_rewind(struct intern_table *table)
{
    const uint32_t count = table->count;
    table->count = 0;
    memset(table->slots, 0, sizeof *table->slots << table->bits);
    return count;
}
