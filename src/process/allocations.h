// Tells which allocation held an address at some time, from the log of `record --allocs`.
#pragma once

#include "memlens/alloc_log.h"
#include "perfdata/recording.h"

struct allocations;

// Loads the whole log of a recording that has one, as far as it can.
struct allocations *allocations_create(const struct recording *recording);
void allocations_destroy(struct allocations *allocations);

// A sentence on why some of the log is of no use, or NULL.
const char *allocations_warning(const struct allocations *allocations);

// The size below which blocks were not followed, or 0. It does not load the log.
uint64_t allocations_threshold(const struct recording *recording);

// The ALLOC_FRAMES return addresses of the block, with 0 for those that are not known, or NULL.
const uint64_t *allocations_find(const struct allocations *allocations, uint32_t pid,
                                 uint64_t address, uint64_t time);
