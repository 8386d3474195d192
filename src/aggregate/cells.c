#include "aggregate/cells.h"

#include "base/order.h"
#include "memlens/error.h"

// Past these, a thread hands its cells over.
#define THREAD_CELLS_MAX 50000
#define THREAD_BYTES_MAX (24 << 20)

#define BUSY_SAMPLES 6 // From so many on, a cell gets running sums.
#define POOL_STEP (64 << 10)
#define KEY_WIDTH (offsetof(struct cell, tally) / sizeof(uint64_t))
G_STATIC_ASSERT(KEY_WIDTH == 3 && sizeof(struct cell) % sizeof(uint64_t) == 0);

union cell_key {
    uint64_t words[KEY_WIDTH];
    struct {
        struct site site;
        enum precision precision;
        enum op op;
        enum level level;
        bool hidden : 1;
        enum profile_kind kind : 7;
        uint32_t words;
    } as;
};

static void *create(const void *options)
{
    struct cells *cells = g_new(struct cells, 1);
    *cells = (struct cells){options,
                            intern_table_create_with_values(KEY_WIDTH, sizeof(struct packed_tally)),
                            .logs = g_string_chunk_new(POOL_STEP)};
    cells->words = intern_table_create_with_values(1 + cells->options->key_count, sizeof(uint64_t));
    if (cells->options->detail == CELLS_MEANS) {
        cells->running = running_sums_create();
        cells->by_level = g_malloc0_n(LEVEL_COUNT, sizeof *cells->by_level);
    }
    return cells;
}

// Leaves those of `from` empty. `cells` may be NULL.
static void move_histograms(struct cells *cells, struct cells *from)
{
    for (unsigned level = 0; from->by_level && level < LEVEL_COUNT; level++) {
        for (unsigned metric = 0; metric < METRIC_COUNT; metric++) {
            if (cells)
                distribution_merge(&cells->by_level[level][metric], &from->by_level[level][metric]);
            distribution_clear(&from->by_level[level][metric]);
        }
    }
}

static void destroy(void *self)
{
    struct cells *cells = self;
    FOR_EACH_CELL (cell, cells)
        packed_tally_clear(&cell->tally);
    intern_table_destroy(cells->table);
    intern_table_destroy(cells->words);
    g_string_chunk_free(cells->logs);
    g_clear_pointer(&cells->running, intern_table_destroy);
    move_histograms(NULL, cells);
    g_free(cells->by_level);
    g_free(cells);
}

// Positions are kept complemented, so that a new entry's 0 is later than any.
static void note_position(const struct intern_table *words, uint32_t index, uint64_t complement)
{
    uint64_t *first = intern_table_value(words, index);
    *first = MAX(*first, complement);
}

// False if the cells are not worth keeping, since a second reading will make them anew.
static bool find_words(struct cells *cells, const struct batch *batch, uint32_t *indices)
{
    const struct cells_options *options = cells->options;
    const size_t width = 1 + options->key_count;
    uint64_t keys[BATCH_SIZE * (1 + SAMPLE_KEYS_MAX)], column[BATCH_SIZE], any = options->key_count;
    for (size_t i = 0; i < batch->count; i++)
        any |= keys[i * width] = batch->callchains[i];
    // The usual report has neither keys nor chains, and need not look up each sample.
    if (!any) {
        const uint32_t index = intern_table_add(cells->words, &any);
        for (size_t i = 0; i < batch->count; i++)
            indices[i] = index;
        return true;
    }
    for (size_t k = 0; k < options->key_count; k++) {
        options->keys[k]->of_batch(batch, column);
        for (size_t i = 0; i < batch->count; i++)
            keys[i * width + 1 + k] = column[i];
    }
    if (batch->catalog->can_read_again && catalog_is_crowded(batch->catalog))
        return false;
    intern_table_add_all(cells->words, keys, batch->count, indices);
    for (size_t i = 0; i < batch->count; i++)
        note_position(cells->words, indices[i], ~batch->samples[i].raw->position);
    return true;
}

// Which metrics a sample has cannot be predicted, so those with each are listed without a branch.
static void add_to_histograms(const struct cells *cells, const struct batch *batch)
{
    uint32_t drawn = 0, any = 0;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        drawn |= traits_draw_metric(batch->traits, metric) ? HAS_METRIC(metric) : 0;
    const struct sample *with_any[BATCH_SIZE], *listed[BATCH_SIZE];
    size_t any_count = 0;
    for (const struct sample *each = batch->samples; each < batch->samples + batch->count; each++) {
        with_any[any_count] = each;
        any_count += sample_has(each, drawn);
        any |= each->has;
    }
    for (unsigned left = any & drawn; left; left &= left - 1) {
        const unsigned metric = (unsigned)__builtin_ctz(left);
        size_t count = 0;
        for (size_t i = 0; i < any_count; i++) {
            listed[count] = with_any[i];
            count += sample_has(with_any[i], HAS_METRIC(metric));
        }
        for (size_t i = 0; i < count; i++)
            distribution_add(&cells->by_level[listed[i]->level][metric], listed[i]->metrics[metric],
                             listed[i]->weight);
    }
}

// `words` has those of each sample's cell. `indices` gets the cells.
static void add_to_cells(struct cells *cells, const struct batch *batch, const uint32_t *words,
                         uint32_t *indices)
{
    union cell_key keys[BATCH_SIZE];
    struct packed_tally *tallies[BATCH_SIZE];
    for (unsigned i = 0; i < batch->count; i++) {
        const struct sample *sample = &batch->samples[i];
        keys[i].words[0] = 0; // A pointer may be shorter than its word.
        keys[i].as =
            (typeof(keys->as)){batch->sites[i], sample->precision,   sample->op, sample->level,
                               false,           batch->traits->kind, words[i]};
    }
    intern_table_add_all(cells->table, keys->words, batch->count, indices);
    for (unsigned i = 0; i < batch->count; i++)
        tallies[i] = &cells_at(cells, indices[i])->tally;
    if (cells->options->detail == CELLS_SUMS) {
        for (unsigned i = 0; i < batch->count; i++)
            sums_add(&tallies[i]->sums, &batch->samples[i]);
    } else {
        cells->bytes += packed_tally_add_all(tallies, batch->samples, batch->count, cells->logs);
    }
}

static void move_to_cell(struct cells *cells, struct running_sums *sums)
{
    if (sums->count)
        cells->bytes +=
            packed_tally_add_sums(&cells_at(cells, sums->cell)->tally, sums, cells->logs);
    running_sums_reset(sums);
}

static void end_running_sums(struct cells *cells)
{
    for (uint32_t i = 0; cells->running && i < cells->running->count; i++)
        move_to_cell(cells, (void *)intern_table_get(cells->running, i));
    if (cells->running)
        intern_table_empty(cells->running);
}

// The samples that no running sums take go to their cells. If such a cell is busy, it gets empty
// running sums for the next ones.
static void add_to_running_sums(struct cells *cells, const struct batch *batch, uint32_t *words)
{
    uint8_t left[BATCH_SIZE];
    struct sample samples[BATCH_SIZE];
    struct site sites[BATCH_SIZE];
    uint32_t indices[BATCH_SIZE];
    const struct batch rest = {running_sums_add_all(cells->running, batch, words, left), samples,
                               sites, .traits = batch->traits};
    for (unsigned i = 0; i < rest.count; i++) {
        samples[i] = batch->samples[left[i]];
        sites[i] = batch->sites[left[i]];
        words[i] = words[left[i]];
    }
    add_to_cells(cells, &rest, words, indices);
    for (unsigned i = 0; i < rest.count; i++) {
        struct running_sums *sums =
            cells_at(cells, indices[i])->tally.sums.samples >= BUSY_SAMPLES
                ? running_sums_for(cells->running, sites[i], samples[i].kind, words[i])
                : NULL;
        if (sums) {
            sums->cell = indices[i];
            move_to_cell(cells, sums);
        }
    }
}

static bool add_batch(void *self, const struct batch *batch, GError **error)
{
    struct cells *cells = self;
    uint32_t words[BATCH_SIZE], indices[BATCH_SIZE];
    if (cells->options->detail != CELLS_NONE && batch->count && find_words(cells, batch, words)) {
        // Running sums would lose the bursts of timed loads.
        if (cells->running && batch->traits->kind == PROFILE_SAMPLED)
            add_to_running_sums(cells, batch, words);
        else
            add_to_cells(cells, batch, words, indices);
        if (cells->by_level)
            add_to_histograms(cells, batch);
    }
    return cells_count(cells) <= CELLS_MAX ||
           FAIL(error, ERROR_LIMIT, "it has more than %d distinct keys\n  group by fewer",
                CELLS_MAX);
}

static void swap(struct cells *a, struct cells *b)
{
    const struct cells held = *a;
    *a = *b;
    *b = held;
}

// Leaves `from` empty. Cells without samples are dropped.
static void move_cells(struct cells *cells, struct cells *from)
{
    for (uint32_t first = 0; first < cells_count(from);) {
        union cell_key keys[BATCH_SIZE];
        struct cell *moved[BATCH_SIZE];
        uint32_t indices[BATCH_SIZE];
        unsigned count = 0;
        for (; count < BATCH_SIZE && first < cells_count(from); first++) {
            struct cell *cell = moved[count] = cells_at(from, first);
            if (!cell->tally.sums.samples)
                continue;
            memcpy(&keys[count], cell, sizeof *keys);
            keys[count].as.hidden = false;
            keys[count].as.words =
                intern_table_add(cells->words, intern_table_get(from->words, cell->words));
            note_position(cells->words, keys[count++].as.words,
                          *(const uint64_t *)intern_table_value(from->words, cell->words));
        }
        intern_table_add_all(cells->table, keys->words, count, indices);
        for (unsigned i = 0; i < count; i++)
            packed_tally_move(&cells_at(cells, indices[i])->tally, &moved[i]->tally, cells->logs);
    }
    move_histograms(cells, from);
    intern_table_empty(from->table);
    intern_table_empty(from->words);
    g_string_chunk_clear(from->logs);
    from->bytes = 0;
}

static void merge(void *self, void *from)
{
    end_running_sums(self);
    end_running_sums(from);
    // Merge the smaller table into the larger, to keep peak memory down.
    if (cells_count(self) < cells_count(from))
        swap(self, from);
    move_cells(self, from);
}

static bool is_large(const void *self)
{
    return cells_count(self) > THREAD_CELLS_MAX ||
           ((const struct cells *)self)->bytes > THREAD_BYTES_MAX;
}

const struct collector cells_collector = {
    NEEDS_TIMED_LOADS | NEEDS_PAGE_WALKS, false, create, destroy, add_batch, merge, is_large};
const struct collector ordered_cells_collector = {
    NEEDS_TIMED_LOADS | NEEDS_PAGE_WALKS, false, create, destroy, add_batch, merge,
    .pick_in_order = collector_pick_all};

uint64_t cell_word(const struct cells *cells, const struct cell *cell, const struct sample_key *key)
{
    unsigned index = 0;
    while (cells->options->keys[index] != key)
        index++;
    return intern_table_get(cells->words, cell->words)[1 + index];
}

void cells_sift(struct cells *cells,
                bool (*keeps)(void *context, const struct cells *cells, struct cell *cell),
                void *context)
{
    FOR_EACH_CELL (cell, cells) {
        if (!keeps(context, cells, cell))
            packed_tally_clear(&cell->tally);
    }
    struct cells *kept = create(cells->options);
    move_cells(kept, cells);
    swap(cells, kept);
    destroy(kept);
}

// A copy of all words, in which each id is replaced by the position of its first sample. 0 stays.
static uint64_t *sortable_words(const struct cells *cells)
{
    const struct intern_table *words = cells->words;
    uint64_t *sortable = g_new(uint64_t, (size_t)words->count * words->width + 1);
    for (unsigned k = 0; k < words->width; k++) {
        const bool is_id = k == 0 || cells->options->keys[k - 1]->is_id;
        g_autoptr(intern_table_t) ids = intern_table_create_with_values(1, sizeof(uint64_t));
        for (uint32_t i = 0; is_id && i < words->count; i++)
            note_position(ids, intern_table_add(ids, intern_table_get(words, i) + k),
                          *(const uint64_t *)intern_table_value(words, i));
        for (uint32_t i = 0; i < words->count; i++) {
            const uint64_t *word = intern_table_get(words, i) + k;
            sortable[(size_t)i * words->width + k] =
                is_id && *word ? 1 + ~*(const uint64_t *)intern_table_at(ids, word) : *word;
        }
    }
    return sortable;
}

struct sort_entry {
    uint64_t offset;
    uint32_t image, index;
    uint32_t kind, words;
};

struct sort_words {
    const uint64_t *words;
    size_t width;
};

static int compare_entries(const void *left, const void *right, void *context)
{
    const struct sort_entry *a = left, *b = right;
    const struct sort_words *all = context;
    int order = ORDER(a->image, b->image) ?: ORDER(a->offset, b->offset);
    for (size_t k = 0; !order && k < all->width; k++)
        order = ORDER(all->words[a->words * all->width + k], all->words[b->words * all->width + k])
                    ?: k ? 0
                         : ORDER(a->kind, b->kind);
    return order;
}

// Puts the cell from order[i] at i. It works in place, one cycle of the permutation after another.
static void permute(const struct cells *cells, uint32_t *order)
{
    for (uint32_t first = 0; first < cells_count(cells); first++) {
        const struct cell held = *cells_at(cells, first);
        uint32_t ahead = first;
        for (unsigned i = 0; i < PREFETCH_CELLS; i++)
            ahead = order[ahead];
        for (uint32_t at = first, next; order[at] != at; at = next) {
            ahead = order[ahead];
            __builtin_prefetch(cells_at(cells, ahead));
            __builtin_prefetch(&cells_at(cells, ahead)->tally.unpacked);
            next = order[at];
            *cells_at(cells, at) = next == first ? held : *cells_at(cells, next);
            order[at] = at;
        }
    }
}

void cells_sort(struct cells *cells)
{
    const uint32_t count = cells_count(cells);
    end_running_sums(cells);
    g_clear_pointer(&cells->table->slots, g_free);
    g_autofree uint64_t *words = sortable_words(cells);
    g_autofree struct sort_entry *sources = g_new(struct sort_entry, count + 1);
    for (uint32_t i = 0; i < count; i++) {
        const struct cell *cell = cells_at(cells, i);
        sources[i] = (struct sort_entry){
            cell->site.offset, cell->site.image->id, i,
            (uint32_t)(cell->precision << 16 | cell->op << 8 | cell->level), cell->words};
    }
    qsort_r(sources, count, sizeof *sources, compare_entries,
            &(struct sort_words){words, cells->words->width});
    g_autofree uint32_t *order = g_new(uint32_t, count + 1);
    for (uint32_t i = 0; i < count; i++)
        order[i] = sources[i].index;
    permute(cells, order);
}
