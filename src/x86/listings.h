// The functions that have been decoded, each once. Several threads may use it at once.
#pragma once

#include "x86/listing.h"

struct listings;

struct listings *listings_create(void);
void listings_destroy(struct listings *listings);

// A function is known by the address of its bytes. The result lives as long as `listings`.
const struct listing *listings_find(struct listings *listings, const struct code *code, bool wide);
