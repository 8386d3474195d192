// Tells which allocation held an address at some time, from the log of `record --allocs`.
#pragma once

#include "memlens/alloc_log.h"
#include "process/locator.h"

struct allocations;

// Reads through the log of a recording that has one, as far as it can. The recording outlives it.
struct allocations *allocations_create(const struct recording *recording);
void allocations_destroy(struct allocations *allocations);

// A sentence on why some of the log is of no use, or NULL.
const char *allocations_warning(const struct allocations *allocations);

// The size below which blocks were not followed, or 0. It does not load the log.
uint64_t allocations_threshold(const struct recording *recording);

// Gives for each access the ALLOC_FRAMES return addresses of its block, with 0 for those that are
// not known, or NULL. Several threads may call it at once.
void allocations_find(struct allocations *allocations, const struct data_access *accesses,
                      unsigned count, const uint64_t **frames);
