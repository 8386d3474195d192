// The main collector: samples added up by site, before anything is named.
#pragma once

#include "aggregate/collector.h"
#include "aggregate/packed_tally.h"

#define SAMPLE_KEYS_MAX 4
#define CELLS_MAX 20000000
#define PREFETCH_CELLS 8 // How far a loop over cells looks ahead.

// Samples that no view can tell apart. All before `tally` is its key in an intern table.
struct cell {
    struct site site;
    enum precision precision;
    enum op op;
    enum level level;
    bool hidden : 1;            // By a filter on names.
    enum profile_kind kind : 7; // Of the profile that holds it.
    uint32_t words;             // The index of its call chain and its values of the sample keys.
    struct packed_tally tally;
};

// Adds a cell to a row. A cell of timed loads goes to the row's joined tally.
static inline void tally_add_cell(struct tally *tally, const struct cell *cell)
{
    tally_add_packed(tally_join(tally, cell->kind), &cell->tally);
}

// What it adds to the sums of a row's samples. A cell of timed loads adds nothing.
static inline const struct sums *cell_sampled_sums(const struct cell *cell)
{
    static const struct sums none;
    return cell->kind == PROFILE_SAMPLED ? &cell->tally.sums : &none;
}

// Whether its site is one instruction's address. Undecoded user code is often a JIT's, whose
// addresses mean nothing to a reader.
static inline bool cell_has_address(const struct cell *cell)
{
    return cell->precision == PRECISION_INSTRUCTION || cell->precision == PRECISION_LIKELY ||
           (cell->precision == PRECISION_UNDECODED && cell->site.image->kernel);
}

// Whether its site is known well enough to stand for a line.
static inline bool cell_has_line(const struct cell *cell)
{
    return cell->precision == PRECISION_LINE || cell_has_address(cell);
}

// A way to tell samples apart that their site does not settle, such as their thread.
struct sample_key {
    void (*of_batch)(const struct batch *batch, uint64_t *words); // A word for each sample.
    uint32_t needs;
    bool is_id;    // Its words are ids of no fixed order, so sort by their first samples.
    bool in_order; // In a first reading, it must see the samples in file order.
};

// How much of a profile a view uses.
enum cells_detail {
    CELLS_WHOLE,
    // A cell has only counts and means. Histograms are kept for each memory level, so a filter on
    // names cannot take samples out of them, and must not be used.
    CELLS_MEANS,
    CELLS_SUMS, // No counts or histograms.
    CELLS_NONE,
};

struct cells_options {
    unsigned key_count;
    const struct sample_key *keys[SAMPLE_KEYS_MAX];
    enum cells_detail detail;
};

struct cells {
    const struct cells_options *options;
    struct intern_table *table; // Its entries are the cells.
    struct intern_table *words; // Each one's value is the position of its first sample.
    GStringChunk *logs;         // The pool of their tallies.
    size_t bytes;               // That the tallies hold, roughly.

    // NULL unless the detail is CELLS_MEANS.
    struct intern_table *running; // Of struct running_sums. A merge or a sort empties it.
    struct distribution (*by_level)[METRIC_COUNT]; // Only of metrics that a report draws.
};

// The second is for keys that are `in_order`.
extern const struct collector cells_collector, ordered_cells_collector;

static inline uint32_t cells_count(const struct cells *cells)
{
    return cells->table->count;
}

static inline struct cell *cells_at(const struct cells *cells, uint32_t index)
{
    return (struct cell *)intern_table_get(cells->table, index);
}

#define FOR_EACH_CELL(cell, cells)                                                                 \
    for (struct cell * (cell) = cells_at(cells, 0); (cell) < cells_at(cells, cells_count(cells));  \
         (cell)++)

static inline uint32_t cell_callchain(const struct cells *cells, const struct cell *cell)
{
    return (uint32_t)intern_table_get(cells->words, cell->words)[0];
}

// `key` is among those of the options.
uint64_t cell_word(const struct cells *cells, const struct cell *cell,
                   const struct sample_key *key);

// Puts the cells in order of their code, so that no result depends on which thread met them first.
// No sample may be added after that.
void cells_sort(struct cells *cells);

// Drops the cells for which `keeps` is false. It may change the sums of those that it keeps.
void cells_sift(struct cells *cells,
                bool (*keeps)(void *context, const struct cells *cells, struct cell *cell),
                void *context);
