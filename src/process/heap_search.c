#include "process/heap_search.h"

#define FORKS_MAX 64
#define STARTS_TRIED_MAX 256 // In one class. Past that, no name is better than a long search.

// Cuts off the sorted events that come after that address and time, and returns the last that is
// left, or NULL. A search for the next lower address ends near the top, so that is tried first.
static const struct alloc_event *cut_after(struct alloc_list *events, uint64_t address,
                                           uint64_t time)
{
    const struct alloc_event key = {time, address};
    uint32_t low = 0;
    for (uint32_t step = 1; low < events->count; step = MIN(8 * step, events->count)) {
        const uint32_t middle = events->count - MIN(step, (events->count - low + 1) / 2);
        if (alloc_event_order(&events->list[middle], &key) <= 0)
            low = middle + 1;
        else
            events->count = middle;
    }
    return low ? &events->list[low - 1] : NULL;
}

// The last of the sorted events at that address that is not after the time, or NULL.
static const struct alloc_event *last_at(struct alloc_list events, uint64_t address, uint64_t time)
{
    const struct alloc_event *event = cut_after(&events, address, time);
    return event && event->address == address ? event : NULL;
}

// The latest block that covered the address, whether or not it was freed.
static const struct alloc_event *latest_block(const struct alloc_list *classes, uint64_t address,
                                              uint64_t time)
{
    const struct alloc_event *latest = NULL;
    for (unsigned class = 0; class < HEAP_CLASS_FREE; class ++) {
        struct alloc_list events = classes[class];
        uint64_t start = address;
        unsigned tries = 0;
        for (const struct alloc_event *each; (each = cut_after(&events, start, time)) &&
                                             address - each->address < UINT64_C(1) << class;) {
            if (++tries > STARTS_TRIED_MAX)
                return NULL;
            const bool in_time = each->time <= time;
            if (in_time && address - each->address < each->size &&
                (!latest || each->time > latest->time))
                latest = each;
            if (in_time && !each->address)
                break;
            start = each->address - in_time;
        }
    }
    return latest;
}

// Whether an event about that page may have been dropped between the two times.
static bool was_lost(const struct allocations *allocations, enum alloc_loss kind, uint32_t pid,
                     uint64_t address, uint64_t from, uint64_t to)
{
    const struct alloc_event *loss =
        last_at(allocations->losses, alloc_loss_bit(kind, pid, address), to);
    return loss && loss->time + loss->size >= from;
}

// Whether the block is known to hold the address still.
static bool is_live(const struct allocations *allocations, const struct alloc_list *classes,
                    const struct alloc_event *block, uint32_t pid, uint64_t address, uint64_t time)
{
    const struct alloc_event *end = last_at(classes[HEAP_CLASS_FREE], block->address, time);
    if (block->kind == ALLOC_FREE || (end && end->time > block->time))
        return false;
    // The end of a small block shows only in the next block at its address.
    if (allocations_is_small(allocations, block->size))
        return time < allocations->small_until &&
               !was_lost(allocations, ALLOC_LOST_BLOCK, pid, address, block->time, time);
    return !was_lost(allocations, ALLOC_LOST_FREE, pid, block->address, block->time, time) &&
           !was_lost(allocations, ALLOC_LOST_FREE, pid, address, block->time, time);
}

static const uint64_t *find_frames(struct allocations *allocations, struct heap **held,
                                   struct data_access access)
{
    const uint64_t address = access.address;
    uint32_t pid = access.raw->pid;
    uint64_t time = access.raw->time;
    for (unsigned forks = 0; forks < FORKS_MAX && time < allocations->until; forks++) {
        const struct alloc_list *classes =
            allocations_hold(allocations, held, pid, access.raw->time);
        if (!classes)
            break;
        const struct alloc_event *begin = last_at(classes[HEAP_CLASS_BEGIN], 0, time);
        const struct alloc_event *block = latest_block(classes, address, time);
        if (block && (!begin || block->time >= begin->time)) {
            const uint32_t stack = intern_table_find(allocations->stacks, &block->stack);
            return stack != INTERN_NONE && is_live(allocations, classes, block, pid, address, time)
                       ? intern_table_value(allocations->stacks, stack)
                       : NULL;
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

void heap_search(struct allocations *allocations, const struct data_access *accesses,
                 unsigned count, const uint64_t **frames)
{
    struct heap *held = NULL;
    for (unsigned i = 0; i < count; i++)
        frames[i] = find_frames(allocations, &held, accesses[i]);
    allocations_release(allocations, held);
}
