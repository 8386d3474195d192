#include "base/tuples.h"

#include <stdbool.h>
#include <string.h>

#define FIRST_BITS 6

struct tuples {
    unsigned width;
    unsigned bits;
    uint32_t count;
    uint32_t *slots; // An index plus one, or 0. At most a quarter are in use.
    uint64_t *words;
};

static inline uint64_t hash_of(const struct tuples *tuples, const uint64_t *words)
{
    uint64_t hash = 0;
    for (unsigned i = 0; i < tuples->width; i++)
        hash = ((hash ^ (hash >> 29)) + words[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return hash;
}

uint64_t tuples_prefetch_slot(const struct tuples *tuples, const uint64_t *words)
{
    const uint64_t hash = hash_of(tuples, words);
    __builtin_prefetch(&tuples->slots[hash >> (64 - tuples->bits)]);
    return hash;
}

uint32_t tuples_prefetch_tuple(const struct tuples *tuples, uint64_t hash)
{
    const uint32_t slot = tuples->slots[hash >> (64 - tuples->bits)];
    __builtin_prefetch(tuples_get(tuples, slot - (slot > 0)));
    return slot - 1;
}

static inline uint32_t *find_slot(const struct tuples *tuples, const uint64_t *words)
{
    const uint64_t hash = hash_of(tuples, words);
    const size_t mask = ((size_t)1 << tuples->bits) - 1;
    for (size_t at = (size_t)(hash >> (64 - tuples->bits));; at = (at + 1) & mask) {
        if (!tuples->slots[at])
            return &tuples->slots[at];
        const uint64_t *other = tuples_get(tuples, tuples->slots[at] - 1);
        uint64_t difference = 0;
        for (unsigned i = 0; i < tuples->width; i++)
            difference |= other[i] ^ words[i];
        if (!difference)
            return &tuples->slots[at];
    }
}

static void resize(struct tuples *tuples, unsigned bits)
{
    const size_t slots = (size_t)1 << bits;
    tuples->bits = bits;
    tuples->words = g_renew(uint64_t, tuples->words, slots / 4 * tuples->width);
    g_free(tuples->slots);
    tuples->slots = g_new0(uint32_t, slots);
    for (uint32_t i = 0; i < tuples->count; i++)
        *find_slot(tuples, tuples_get(tuples, i)) = i + 1;
}

struct tuples *tuples_create(unsigned width)
{
    struct tuples *tuples = g_new0(struct tuples, 1);
    tuples->width = width;
    resize(tuples, FIRST_BITS);
    return tuples;
}

void tuples_destroy(struct tuples *tuples)
{
    g_free(tuples->slots);
    g_free(tuples->words);
    g_free(tuples);
}

uint32_t tuples_intern(struct tuples *tuples, const uint64_t *words)
{
    uint32_t *slot = find_slot(tuples, words);
    if (G_LIKELY(*slot))
        return *slot - 1;
    memcpy(tuples->words + (size_t)tuples->count * tuples->width, words,
           tuples->width * sizeof *words);
    *slot = ++tuples->count;
    if (tuples->count == 1U << (tuples->bits - 2))
        resize(tuples, tuples->bits + 1);
    return tuples->count - 1;
}

const uint64_t *tuples_get(const struct tuples *tuples, uint32_t index)
{
    return tuples->words + (size_t)index * tuples->width;
}

bool tuples_has(const struct tuples *tuples, const uint64_t *words)
{
    return *find_slot(tuples, words) != 0;
}

uint32_t tuples_count(const struct tuples *tuples)
{
    return tuples->count;
}

unsigned tuples_width(const struct tuples *tuples)
{
    return tuples->width;
}
