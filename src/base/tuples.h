// Gives each distinct tuple of words a dense index. It is on the path of every sample.
#pragma once

#include "memlens/cleanup.h"

#include <stdint.h>

struct tuples;

struct tuples *tuples_create(unsigned width);
void tuples_destroy(struct tuples *tuples);
DEFINE_CLEANUP(tuples)

// A new tuple gets the next index.
uint32_t tuples_intern(struct tuples *tuples, const uint64_t *words);

// Valid until the next new tuple.
const uint64_t *tuples_get(const struct tuples *tuples, uint32_t index);
