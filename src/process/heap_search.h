// Tells which allocation held an address at some time.
#pragma once

#include "process/allocations.h"
#include "process/locator.h"

// Gives for each access the ALLOC_FRAMES return addresses of its block, with 0 for those that are
// not known, or NULL. Several threads may call it at once.
void heap_search(struct allocations *allocations, const struct data_access *accesses,
                 unsigned count, const uint64_t **frames);
