// The log of `record --allocs`, with each process's events sorted for heap_search.h.
#pragma once

#include "base/intern_table.h"
#include "base/order.h"
#include "memlens/alloc_log.h"
#include "perfdata/recording.h"

#include <pthread.h>

// A process has a list of events for each class. A block's class is the number of bits in its
// size, so a block of class n that holds an address starts less than 2^n bytes below it.
enum {
    HEAP_CLASS_FREE = 60,
    HEAP_CLASS_BEGIN,
    HEAP_CLASS_COUNT,
};

struct alloc_list {
    struct alloc_event *list;
    uint32_t count, room;
};

struct allocations {
    int fd;
    uint64_t threshold;
    uint64_t until, small_until; // From these times on no block has a name, or no small one.
    const char *warning;         // A sentence on why some of the log is of no use, or NULL.
    struct alloc_list losses;    // By the number of their bit, and then time.
    struct intern_table *stacks; // By hash: the frames.

    // The rest is for allocations.c alone.
    uint32_t held;     // The events that are always in memory.
    GHashTable *heaps; // By pid.
    uint32_t payload_count;
    struct decoded_payload *decoded; // A cache, by the low bits of a payload's number.

    pthread_mutex_t lock; // For the rest, and for each heap's `users`, `used_at` and `stay`.
    GHashTable *loaded;   // A set of heaps.
    uint32_t loaded_since_sweep;
};

// Reads through the log of a recording that has one, as far as it can. The recording outlives it.
struct allocations *allocations_create(const struct recording *recording);
void allocations_destroy(struct allocations *allocations);

// The size below which blocks were not followed, or 0. It does not load the log.
uint64_t allocations_threshold(const struct recording *recording);

struct heap;

// The lists of a process, by class, or NULL if it has none. They stay in memory while `*held`
// stands for that process. Each thread has its own `held`, which begins as NULL and is released in
// the end. `now` is the time of the sample that needs them.
const struct alloc_list *allocations_hold(struct allocations *allocations, struct heap **held,
                                          uint32_t pid, uint64_t now);
void allocations_release(struct allocations *allocations, struct heap *held);

// The order of each list: by address, and then by time.
static inline int alloc_event_order(const struct alloc_event *a, const struct alloc_event *b)
{
    return a->address != b->address ? ORDER(a->address, b->address) : ORDER(a->time, b->time);
}

// The log does not say when a small block is freed.
static inline bool allocations_is_small(const struct allocations *allocations, uint64_t size)
{
    return size < alloc_free_logged_from(allocations->threshold);
}
