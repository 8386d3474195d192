// A tally that is cheap to add to, and small while it has few samples. Apart from the sums, a
// sample is only appended to a log of a few bytes each. Histograms are made when the log grows
// long, or when a view asks. So adding touches two or three cache lines, where a tally would take a
// dozen.
#pragma once

#include "aggregate/running_sums.h"
#include "aggregate/tally.h"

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

// Adds each sample to its tally. Returns by how many bytes they have grown, roughly.
size_t packed_tally_add_all(struct packed_tally *const *tallies, const struct sample *samples,
                            unsigned count, GStringChunk *pool);

// The same for samples that are added up already. After that, the tally that it makes has no
// histograms and no unweighted sums of metrics.
size_t packed_tally_add_sums(struct packed_tally *tally, const struct running_sums *running,
                             GStringChunk *pool);

// Leaves `from` empty.
void packed_tally_move(struct packed_tally *into, struct packed_tally *from, GStringChunk *pool);

void tally_add_packed(struct tally *into, const struct packed_tally *from);

// Adds one metric's weighted sum, and the sum of its weights, without the work of a histogram.
void packed_tally_sum_metric(const struct packed_tally *tally, enum metric metric, struct wide *sum,
                             uint64_t *weight);
