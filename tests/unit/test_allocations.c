// Which block held an address, against a plain search through the events.
#include "base/quantity.h"
#include "process/heap_search.h"
#include "tests/unit/unit.h"

#include <zstd.h>

#define PROCESSES 12
#define BLOCKS 30000 // Of each process. Together they are too many to stay unpacked.
#define LIFETIME (10 * NS_PER_SECOND)
#define STACKS 50
#define HEADER_EVENTS (4096 / sizeof(struct alloc_event))

// Blocks are small, so none is freed. They are in no order of time, and many share a start.
static struct alloc_event random_block(GRand *random, unsigned process, unsigned index)
{
    const uint64_t base = g_rand_boolean(random) ? 0x550000000000 : 0x7f0000000000;
    return (struct alloc_event){process * LIFETIME + index * 7919 % BLOCKS * (LIFETIME / BLOCKS),
                                base + 64 * (uint64_t)g_rand_int_range(random, 0, 2000),
                                (uint64_t)g_rand_int_range(random, 0, STACKS),
                                1U << g_rand_int_range(random, 0, 10), ALLOC_BLOCK};
}

static uint64_t stack_by_search(const struct alloc_event *blocks, uint64_t address, uint64_t time)
{
    struct alloc_event latest = {0};
    for (const struct alloc_event *each = blocks; each < blocks + BLOCKS; each++) {
        if (each->time <= time && each->time >= latest.time && address - each->address < each->size)
            latest = *each;
    }
    return latest.stack;
}

TEST(a_block_is_found_in_any_order_of_processes_and_times)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    const size_t count = HEADER_EVENTS + STACKS + (size_t)PROCESSES * (1 + BLOCKS);
    g_autofree struct alloc_event *events = g_new0(struct alloc_event, count);
    struct alloc_event *next = events + HEADER_EVENTS, *blocks[PROCESSES];
    for (uint64_t stack = 1; stack < STACKS; stack++) // Its one frame is its number.
        *next++ = (struct alloc_event){.address = stack, .stack = stack, .kind = ALLOC_FRAME};
    for (unsigned process = 0; process < PROCESSES; process++) {
        *next++ = (struct alloc_event){.size = 1 + process, .kind = ALLOC_OWNER};
        blocks[process] = next;
        for (unsigned i = 0; i < BLOCKS; i++)
            *next++ = random_block(random, process, i);
    }
    const size_t room = ZSTD_compressBound(count * sizeof *events);
    void *packed = g_malloc(room);
    struct recording *recording = recording_create();
    g_hash_table_insert(
        recording->attachments, g_strdup(ATTACHMENT_ALLOCATIONS),
        g_bytes_new_take(packed, ZSTD_compress(packed, room, events, count * sizeof *events, 1)));

    struct allocations *allocations = allocations_create(recording);
    unsigned named = 0;
    for (unsigned i = 0; i < 1200; i++) { // It returns to each process after that has ended.
        const unsigned process = i / 25 % PROCESSES;
        const struct alloc_event near = random_block(random, process, i);
        const struct raw_sample raw = {.time = near.time, .pid = 1 + process};
        const struct data_access access = {&raw, near.address + near.size / 2};
        const uint64_t *frames;
        heap_search(allocations, &access, 1, &frames);
        CHECK_NUMBER(frames ? *frames : 0,
                     stack_by_search(blocks[process], access.address, raw.time));
        named += frames != NULL;
    }
    CU_ASSERT(named > 600);
    allocations_destroy(allocations);
    recording_destroy(recording);
}
