// A shortcut for the samples of busy cells, where a view shows only means for its rows. Samples of
// one site and kind are added up in one entry of a table, and reach their cell's tally together. A
// hit in L1 then touches one cache line, and needs no log.
#pragma once

#include "aggregate/collector.h"
#include "aggregate/wide.h"

// An entry of an intern table. Its first three words are the key.
struct running_sums {
    uint64_t offset, kind;
    uint32_t image, words; // The image's id, and the words of the cell.

    uint32_t cell; // Its index.
    uint32_t count;
    uint64_t weight;
    uint64_t weighted[METRIC_COUNT];
    uint64_t cost, exposed, weighted_cost; // As in struct sums.
    struct wide squares;
};

struct intern_table *running_sums_create(void);

// Adds each sample that has an entry with room for it. `words` are those of the samples' cells.
// Lists the indices of the other samples in `left`, and returns their number.
unsigned running_sums_add_all(const struct intern_table *table, const struct batch *batch,
                              const uint32_t *words, uint8_t *left);

// The entry for such samples. It is made if need be, or is NULL if the table is full.
struct running_sums *running_sums_for(struct intern_table *table, struct site site, uint64_t kind,
                                      uint32_t words);

// Keeps only its key and its cell.
void running_sums_reset(struct running_sums *sums);
