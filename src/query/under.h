// The filter --under, for one thread. It remembers its answer for each site and each call chain.
#pragma once

#include "query/filter.h"

struct under;

// The arguments outlive it.
struct under *under_create(const struct filter *filter, const struct catalog *catalog);
void under_destroy(struct under *under);

// Whether a function of the filter is at the cell's site or anywhere in the chain.
bool under_holds(struct under *under, const struct cell *cell, uint32_t chain);
