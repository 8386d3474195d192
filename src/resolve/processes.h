// Follows mappings through fork, exec and exit, to tell which site an address was at a given time.
#pragma once

#include "resolve/image.h"

#define MAPPINGS_MAX 4000000

struct processes;

// `images` outlives it.
struct processes *processes_create(struct images *images);
void processes_destroy(struct processes *processes);

// Changes must come in order. Fails if more than MAPPINGS_MAX would be in force.
bool processes_apply(struct processes *processes, const struct change *change, GError **error);

// Frees what no sample from `order` on can need.
void processes_forget_before(struct processes *processes, uint64_t order);

// The site of an address in the mode, process and time of a sample.
struct site processes_locate(struct processes *processes, const struct raw_sample *sample,
                             uint64_t address);
