// A tally that is cheap to add to, and small while it has few samples. Apart from the sums, a
// sample is only appended to a log of a few bytes each. Histograms are made when the log grows
// long, or when a view asks. So adding touches two or three cache lines, where a tally would take a
// dozen.
//
// A view that shows only means for its rows needs no log of a busy cell. Running sums then take the
// log's place, and the tally that they make has no histograms and no unweighted sums of metrics.
#pragma once

#include "aggregate/tally.h"

#include <glib.h>

// All zeros is an empty one.
struct packed_tally {
    union {
        uint8_t *log;
        struct running_sums *running; // Two of them, if `room` is UINT16_MAX.
    };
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
                            unsigned count, GStringChunk *pool, bool only_means);

// Leaves `from` empty.
void packed_tally_move(struct packed_tally *into, struct packed_tally *from, GStringChunk *pool);

void tally_add_packed(struct tally *into, const struct packed_tally *from);

// Adds one metric's weighted sum, and the sum of its weights, without the work of a histogram.
void packed_tally_sum_metric(const struct packed_tally *tally, enum metric metric, struct wide *sum,
                             uint64_t *weight);
