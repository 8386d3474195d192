// Unwinds samples as they are recorded. Each comes from the kernel with the user registers and a
// copy of the stack, and goes to the file with a plain call chain in their place.
#pragma once

#include "perfdata/sideband.h"
#include "record/setup.h"

struct unwinding;

// NULL unless the setup copies stacks. The recording's events are those that were opened. Their
// attributes are changed to describe the samples that unwinding_take() returns.
struct unwinding *unwinding_create(const struct setup *setup, struct recording *recording);
void unwinding_destroy(struct unwinding *unwinding);
DEFINE_CLEANUP(unwinding)

// For the mappings and threads that were there before the recording.
void unwinding_add_sideband(struct unwinding *unwinding, const struct sideband *record);

// Learns the mappings that the samples before `heads` need. `rings` are of struct ring, and
// `scratch` is as for ring_next().
void unwinding_begin_round(struct unwinding *unwinding, const GArray *rings, const uint64_t *heads,
                           uint8_t *scratch);

// The sample as it is to be written, valid until the next call. NULL if it cannot be parsed.
const uint8_t *unwinding_take(struct unwinding *unwinding, const uint8_t *record);

// The mean size of the latest such samples, in bytes.
size_t unwinding_sample_size(const struct unwinding *unwinding);

// Says how many chains were cut short, if many were.
void unwinding_add_note(const struct unwinding *unwinding, GPtrArray *notes);
