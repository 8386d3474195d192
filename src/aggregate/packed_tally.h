// A tally that is cheap to add to, and small while it has few samples. Apart from the sums, a
// sample is only appended to a log of a few bytes each. Histograms are made when the log grows
// long, or when a view asks. So adding touches two or three cache lines, where a tally would take a
// dozen.
//
// A view that shows no histogram of a row needs none for a cell. Then the log stays short, and when
// it is full its values go to histograms that many tallies share. The tally keeps only their sums.
#pragma once

#include "aggregate/tally.h"

#include <glib.h>

// All zeros is an empty one.
struct packed_tally {
    uint8_t *log;
    uint16_t size, room; // Of the log.
    uint32_t weight;     // Of its last sample.
    struct sums sums;
    struct tally *unpacked; // Earlier samples, without their sums. NULL if there are none.
};

void packed_tally_clear(struct packed_tally *tally);

// A `pool` holds short logs, and so saves a malloc() for each. It may be NULL, or else must outlive
// the tallies that are added to.

// A histogram of each metric, for all tallies of one level.
struct shared_histograms {
    struct distribution metrics[METRIC_COUNT];
};

// Adds each sample to its tally. Returns by how many bytes they have grown, roughly. `by_level` is
// NULL if each tally is to have its own histograms.
size_t packed_tally_add_all(struct packed_tally *const *tallies, const struct sample *samples,
                            unsigned count, GStringChunk *pool, struct shared_histograms *by_level);

// Leaves `from` empty. `shared` is for their level, or NULL as above.
void packed_tally_move(struct packed_tally *into, struct packed_tally *from, GStringChunk *pool,
                       struct shared_histograms *shared);

void tally_add_packed(struct tally *into, const struct packed_tally *from);

// The same, less the values that have gone to shared histograms.
void tally_add_unshared(struct tally *into, const struct packed_tally *from);

// Adds one metric's weighted sum, and the sum of its weights, without the work of a histogram.
void packed_tally_sum_metric(const struct packed_tally *tally, enum metric metric, struct wide *sum,
                             uint64_t *weight);
