// Turns the kernel's samples into those of the file. It unwinds copies of the stack, and takes out
// the program's data before any of it is written.
#pragma once

#include "perfdata/sideband.h"
#include "record/events/setup.h"

struct rewriting;

// NULL if the samples can be written as they are. The recording's events are those that were
// opened. Their attributes are changed to describe the samples that rewriting_take() returns.
struct rewriting *rewriting_create(const struct setup *setup, struct recording *recording);
void rewriting_destroy(struct rewriting *rewriting);
DEFINE_CLEANUP(rewriting)

// For the mappings and threads that were there before the recording.
void rewriting_add_sideband(struct rewriting *rewriting, const struct sideband *record);

// Learns the mappings that the samples before `heads` need. `rings` are of struct ring, and
// `scratch` is as for ring_next().
void rewriting_begin_round(struct rewriting *rewriting, const GArray *rings, const uint64_t *heads,
                           uint8_t *scratch);

// The sample as it is to be written, valid until the next call. NULL if it cannot be parsed.
const uint8_t *rewriting_take(struct rewriting *rewriting, const uint8_t *record);

// The mean size of the latest such samples, in bytes.
size_t rewriting_sample_size(const struct rewriting *rewriting);

void rewriting_add_notes(const struct rewriting *rewriting, GPtrArray *notes);
