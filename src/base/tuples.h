// Gives each distinct tuple of words a dense index. It is on the path of every sample.
#pragma once

#include "memlens/cleanup.h"

#include <stdbool.h>
#include <stdint.h>

struct tuples;

struct tuples *tuples_create(unsigned width);
void tuples_destroy(struct tuples *tuples);
DEFINE_CLEANUP(tuples)

// A new tuple gets the next index.
uint32_t tuples_intern(struct tuples *tuples, const uint64_t *words);

bool tuples_has(const struct tuples *tuples, const uint64_t *words);
uint32_t tuples_count(const struct tuples *tuples);
unsigned tuples_width(const struct tuples *tuples);

// Two steps that ask the CPU to fetch what tuples_intern() will read. The second, some time after
// the first, also gives the likely index, or UINT32_MAX.
uint64_t tuples_prefetch_slot(const struct tuples *tuples, const uint64_t *words);
uint32_t tuples_prefetch_tuple(const struct tuples *tuples, uint64_t hash);

// Valid until the next new tuple.
const uint64_t *tuples_get(const struct tuples *tuples, uint32_t index);
