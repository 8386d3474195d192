// Gives a back end the machine code around an address, for one thread.
#pragma once

#include "process/locator.h"
#include "symbolize/resolver.h"
#include "x86/listing.h"

struct code_cache;

// The arguments outlive it.
struct code_cache *code_cache_create(struct locator *locator, struct resolver *resolver,
                                     struct listings *listings);
void code_cache_destroy(struct code_cache *cache);

const struct code_source *code_cache_source(const struct code_cache *cache);
