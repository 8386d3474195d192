#include "record/latency/code_table.h"

#include "x86/step_decoder.h"

#include <string.h>

#define RUN_BYTES 512
#define INSTRUCTION_BYTES_MAX 15
G_STATIC_ASSERT(STEPS_MAX *BLOCK_STEPS_LIMIT == 1 << BLOCK_BITS);
#define WINDOW_BYTES sizeof(((struct code_window *)NULL)->words)

// Instructions that follow each other, up to the first that always goes elsewhere.
struct straight_run {
    uint64_t address;
    size_t size;   // Of `bytes`.
    size_t starts; // Instructions may begin before this offset.
    uint8_t bytes[RUN_BYTES + WINDOW_BYTES];
};

static uint64_t hash_at(const struct straight_run *run, size_t offset)
{
    struct code_window window = {.size = MIN(run->size - offset, WINDOW_BYTES)};
    memcpy(window.words, run->bytes + offset, window.size);
    return code_window_hash(&window);
}

static bool is_known(const struct code_table *table, uint64_t hash)
{
    return index_bucket_find(&table->maps.index[hash % INDEX_BUCKETS], hash);
}

// A full bucket loses an entry, whose code is decoded again if a burst needs it.
static void add_entry(const struct code_table *table, uint64_t hash, uint32_t first, uint32_t count)
{
    struct index_bucket *bucket = &table->maps.index[hash % INDEX_BUCKETS];
    unsigned place = first % BUCKET_ENTRIES;
    for (unsigned i = 0; i < BUCKET_ENTRIES; i++)
        place = bucket->entries[i] ? place : i;
    const uint32_t block = first * BLOCK_STEPS_LIMIT + MIN(count, BLOCK_STEPS_LIMIT - 1);
    __atomic_store_n(&bucket->entries[place], hash >> BLOCK_BITS << BLOCK_BITS | block,
                     __ATOMIC_RELEASE);
}

// A burst that sees the generation change drops its loads, so the old steps may be written over.
static void make_room(struct code_table *table)
{
    if (table->step_count + RUN_BYTES <= STEPS_MAX)
        return;
    memset(table->maps.index, 0, INDEX_BUCKETS * sizeof *table->maps.index);
    __atomic_add_fetch(&table->maps.settings->generation, 1, __ATOMIC_SEQ_CST);
    table->step_count = 0;
}

// Appends the addresses that the run leads to to `next`, and returns its number of steps.
static unsigned add_run(struct code_table *table, const struct straight_run *run, GArray *next)
{
    make_room(table);
    struct step *steps = &table->maps.steps[table->step_count];
    uint64_t hashes[RUN_BYTES];
    size_t offsets[RUN_BYTES + 1] = {0};
    unsigned count = 0;
    for (bool goes_on = true; goes_on; count++) {
        const size_t offset = offsets[count];
        if (offset >= run->starts || is_known(table, hashes[count] = hash_at(run, offset)))
            break;
        struct step *step = &steps[count];
        if (!step_decode(run->bytes + offset, run->size - offset, step))
            *step = (struct step){.operation = DO_STOP, .length = 1};
        offsets[count + 1] = offset + step->length;
        const uint64_t after = run->address + offsets[count + 1];
        goes_on = step->operation != DO_JUMP && step->operation != DO_RETURN &&
                  step->operation != DO_STOP;
        if (step_is_direct(step))
            g_array_append_val(next, (uint64_t){after + (uint64_t)step->immediate});
    }
    // A step is valid only for a window that holds all its bytes.
    for (unsigned i = 0, end = 0; i < count; i++) {
        while (end < count && offsets[end + 1] <= offsets[i] + WINDOW_BYTES)
            end++;
        add_entry(table, hashes[i], table->step_count + i, end - i);
    }
    if (offsets[count] >= RUN_BYTES)
        g_array_append_val(next, (uint64_t){run->address + offsets[count]});
    table->step_count += count;
    return count;
}

unsigned code_table_add(struct code_table *table, struct live_code *code, uint32_t tid,
                        const struct burst *burst, unsigned most)
{
    g_autoptr(GArray) queue = g_array_new(false, false, sizeof(uint64_t));
    g_array_append_vals(queue, &burst->last_ip, 1);
    struct straight_run run;
    unsigned added = 0;
    for (guint i = 0; i < queue->len && (!i || added < most); i++) {
        run.address = g_array_index(queue, uint64_t, i);
        run.size = live_code_read(code, tid, run.address, run.bytes, sizeof run.bytes);
        run.starts = MIN(run.size, RUN_BYTES);
        added += add_run(table, &run, queue);
    }
    // The process may have ended, or changed its code, or we may not be allowed to read it. The
    // burst's own copy still gives the steps that begin there.
    run = (struct straight_run){burst->last_ip, MIN(burst->window.size, WINDOW_BYTES)};
    memcpy(run.bytes, burst->window.words, run.size);
    run.starts = run.size > INSTRUCTION_BYTES_MAX ? run.size - INSTRUCTION_BYTES_MAX : 1;
    return added + add_run(table, &run, queue);
}
