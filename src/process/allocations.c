#include "process/allocations.h"

#include "base/order.h"
#include "base/unpack.h"
#include "perfdata/alloc_events.h"
#include "perfdata/extension.h"

#include <stdbool.h>
#include <string.h>
#include <zstd.h>

// An entry takes 40 bytes. Past the first limit only blocks of 4 KB or more are kept.
#define SMALL_ENTRIES_MAX 80000000
#define ENTRIES_MAX 100000000
#define FORKS_MAX 64
#define STARTS_TRIED_MAX 256 // In one class. Past that, no name is better than a long search.

// Blocks are classed by the bits in their size, so that one that holds an address starts near it.
enum {
    CLASS_FREE = 60,
    CLASS_BEGIN,
    CLASS_LOSS, // Of pid 0. It starts at the number of its bit, and its size is its duration.
};

// Older recordings have the log as one attachment: this header, and from a fixed offset the events.
struct attached_header {
    uint64_t chunks, threshold;
    uint64_t full_at; // The time of the first event that found no room, or 0.
};

#define ATTACHED_EVENTS_OFFSET 4096
#define ATTACHED_SIZE_MAX (1 << 30)

// In the order of their members.
struct entry {
    uint64_t group; // The pid and the class.
    uint64_t start, time;
    uint64_t size, stack;
};

struct allocations {
    uint64_t threshold;
    uint64_t until, small_until; // From these times on no block has a name, or no small one.
    const char *warning;
    uint32_t pid; // That of the events being loaded.
    GArray *entries;
    uint64_t classes;   // A bit for each that occurs.
    GHashTable *stacks; // By hash: the hash, and then the frames.
};

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    return a->start != b->start ? ORDER(a->start, b->start) : ORDER(a->time, b->time);
}

static void add_frame(struct allocations *allocations, const struct alloc_event *event)
{
    uint64_t *stack = g_hash_table_lookup(allocations->stacks, &event->stack);
    if (!stack) {
        stack = g_new0(uint64_t, 1 + ALLOC_FRAMES);
        stack[0] = event->stack;
        g_hash_table_add(allocations->stacks, stack);
    }
    stack[1 + event->size % ALLOC_FRAMES] = event->address;
}

static void add_entry(struct allocations *allocations, uint32_t pid, unsigned class,
                      const struct alloc_event *event, uint64_t stack)
{
    const struct entry entry = {(uint64_t)pid << 8 | class, event->address, event->time,
                                event->size, stack};
    g_array_append_val(allocations->entries, entry);
    allocations->classes |= UINT64_C(1) << class;
}

static bool is_small(const struct allocations *allocations, uint64_t size)
{
    return size < alloc_free_logged_from(allocations->threshold);
}

static bool has_room(struct allocations *allocations, const struct alloc_event *event)
{
    const bool small = event->kind == ALLOC_BLOCK && is_small(allocations, event->size);
    if (allocations->entries->len < (small ? SMALL_ENTRIES_MAX : ENTRIES_MAX))
        return true;
    uint64_t *until = small ? &allocations->small_until : &allocations->until;
    *until = MIN(*until, event->time);
    allocations->warning =
        "The recording has more allocations than a report can hold, so its later "
        "part has fewer heap names. Record with --alloc-min 4K.";
    return false;
}

static void add_event(struct allocations *allocations, const struct alloc_event *event)
{
    const uint32_t pid = allocations->pid;
    const unsigned size_class = g_bit_storage((gulong)event->size);
    if (event->kind == ALLOC_OWNER)
        allocations->pid = (uint32_t)event->size;
    else if (event->kind == ALLOC_FRAME)
        add_frame(allocations, event);
    else if (event->kind == ALLOC_NOTHING || !has_room(allocations, event))
        return;
    else if (event->kind == ALLOC_BLOCK)
        add_entry(allocations, pid, size_class, event, event->stack);
    else if (event->kind == ALLOC_FREE) // What munmap() takes becomes a block with no stack.
        add_entry(allocations, pid, event->size ? size_class : CLASS_FREE, event, 0);
    else if (event->kind == ALLOC_BEGIN)
        add_entry(allocations, pid, CLASS_BEGIN, event, 0);
    else if (event->kind == ALLOC_LOSS)
        add_entry(allocations, 0, CLASS_LOSS, event, 0);
}

static bool add_payload(void *context, struct cursor payload)
{
    g_autoptr(GArray) events = g_array_new(false, false, sizeof(struct alloc_event));
    if (!alloc_events_decode(payload, events))
        return false;
    for (guint i = 0; i < events->len; i++)
        add_event(context, &g_array_index(events, struct alloc_event, i));
    return true;
}

// All zeros for a log that has none.
static struct attached_header attached_header_of(GBytes *packed)
{
    struct attached_header header = {0};
    ZSTD_DStream *stream = ZSTD_createDStream();
    ZSTD_decompressStream(
        stream, &(ZSTD_outBuffer){&header, sizeof header, 0},
        &(ZSTD_inBuffer){g_bytes_get_data(packed, NULL), g_bytes_get_size(packed), 0});
    ZSTD_freeDStream(stream);
    return header;
}

static bool add_attached(struct allocations *allocations, GBytes *packed)
{
    g_autoptr(GBytes) log = unpack(PACKING_ZSTD, g_bytes_get_data(packed, NULL),
                                   g_bytes_get_size(packed), ATTACHED_SIZE_MAX);
    if (!log)
        return false;
    size_t size;
    const struct alloc_event *events = g_bytes_get_data(log, &size);
    for (size_t i = ATTACHED_EVENTS_OFFSET / sizeof *events; i < size / sizeof *events; i++)
        add_event(allocations, &events[i]);
    const uint64_t full_at = attached_header_of(packed).full_at;
    if (full_at) {
        allocations->until = full_at;
        allocations->warning = "The log of allocations filled up, and heap memory has no names "
                               "from then on. Record with --alloc-min.";
    }
    return true;
}

struct allocations *allocations_create(const struct recording *recording)
{
    struct allocations *allocations = g_new(struct allocations, 1);
    *allocations = (struct allocations){
        allocations_threshold(recording), UINT64_MAX, UINT64_MAX,
        .entries = g_array_new(false, false, sizeof(struct entry)),
        .stacks = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL)};
    GBytes *attached = recording_attachment(recording, ATTACHMENT_ALLOCATIONS);
    if (attached ? !add_attached(allocations, attached)
                 : !extension_read_allocations(recording, add_payload, allocations)) {
        g_array_set_size(allocations->entries, 0);
        allocations->warning =
            attached || recording->allocs.fd >= 0
                ? "The log of allocations is damaged, so heap memory has no names."
                : "Heap memory has no names, because the recording was read from a pipe.";
    }
    g_array_sort(allocations->entries, compare_entries);
    return allocations;
}

void allocations_destroy(struct allocations *allocations)
{
    g_array_unref(allocations->entries);
    g_hash_table_unref(allocations->stacks);
    g_free(allocations);
}

const char *allocations_warning(const struct allocations *allocations)
{
    return allocations->warning;
}

uint64_t allocations_threshold(const struct recording *recording)
{
    GBytes *attached = recording_attachment(recording, ATTACHMENT_ALLOCATIONS);
    return attached ? attached_header_of(attached).threshold : recording->allocs.threshold;
}

// The last of its group that is not after the key, or NULL.
static const struct entry *last_up_to(const struct allocations *allocations, struct entry key)
{
    const struct entry *entries = (const void *)allocations->entries->data;
    size_t low = 0, high = allocations->entries->len;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (compare_entries(&entries[middle], &key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low && entries[low - 1].group == key.group ? &entries[low - 1] : NULL;
}

// The latest block that covered the address, whether or not it was freed.
static const struct entry *latest_block(const struct allocations *allocations, uint64_t pid,
                                        uint64_t address, uint64_t time)
{
    const struct entry *latest = NULL;
    for (unsigned class = 0; class < CLASS_FREE; class ++) {
        struct entry key = {pid << 8 | class, address, time};
        unsigned tries = 0;
        for (const struct entry *each; allocations->classes >> class & 1 &&
                                       (each = last_up_to(allocations, key)) &&
                                       address - each->start < UINT64_C(1) << class;) {
            if (++tries > STARTS_TRIED_MAX)
                return NULL;
            const bool in_time = each->time <= time;
            if (in_time && address - each->start < each->size &&
                (!latest || each->time > latest->time))
                latest = each;
            if (in_time && !each->start)
                break;
            key.start = each->start - in_time;
        }
    }
    return latest;
}

// Whether an event about that page may have been dropped between the two times.
static bool was_lost(const struct allocations *allocations, enum alloc_loss kind, uint32_t pid,
                     uint64_t address, uint64_t from, uint64_t to)
{
    if (!(allocations->classes >> CLASS_LOSS & 1))
        return false;
    const uint64_t bit = alloc_loss_bit(kind, pid, address);
    const struct entry *loss = last_up_to(allocations, (struct entry){CLASS_LOSS, bit, to});
    return loss && loss->start == bit && loss->time + loss->size >= from;
}

// Whether the block is known to hold the address still.
static bool is_live(const struct allocations *allocations, const struct entry *block, uint32_t pid,
                    uint64_t address, uint64_t time)
{
    const struct entry *end = last_up_to(
        allocations, (struct entry){(uint64_t)pid << 8 | CLASS_FREE, block->start, time});
    if (end && end->start == block->start && end->time > block->time)
        return false;
    // The end of a small block shows only in the next block at its address.
    if (is_small(allocations, block->size))
        return time < allocations->small_until &&
               !was_lost(allocations, ALLOC_LOST_BLOCK, pid, address, block->time, time);
    return !was_lost(allocations, ALLOC_LOST_FREE, pid, block->start, block->time, time) &&
           !was_lost(allocations, ALLOC_LOST_FREE, pid, address, block->time, time);
}

const uint64_t *allocations_find(const struct allocations *allocations, uint32_t pid,
                                 uint64_t address, uint64_t time)
{
    for (unsigned forks = 0; forks < FORKS_MAX && time < allocations->until; forks++) {
        const struct entry *begin =
            last_up_to(allocations, (struct entry){(uint64_t)pid << 8 | CLASS_BEGIN, 0, time});
        const struct entry *block = latest_block(allocations, pid, address, time);
        if (block && (!begin || block->time >= begin->time)) {
            const uint64_t *stack = g_hash_table_lookup(allocations->stacks, &block->stack);
            return stack && is_live(allocations, block, pid, address, time) ? stack + 1 : NULL;
        }
        // A child has its parent's blocks, unless it has replaced them.
        if (!begin || !begin->size ||
            was_lost(allocations, ALLOC_LOST_BLOCK, pid, address, begin->time, time) ||
            was_lost(allocations, ALLOC_LOST_FREE, pid, address, begin->time, time))
            break;
        pid = (uint32_t)begin->size;
        time = begin->time;
    }
    return NULL;
}
