// The events of `record --allocs`, and the shared memory in which the preloaded library hands them
// to the recorder.
#pragma once

#include <stdint.h>

#define ALLOC_LIBRARY "libmemlens-allocs.so"
#define ALLOC_LOG_VARIABLE "MEMLENS_ALLOC_LOG" // The path of a struct alloc_shared.
#define ALLOC_FRAMES 16

// AddressSanitizer ends a program unless it is the first library, or has this option.
#define ALLOC_ASAN_OPTION "verify_asan_link_order=0"

enum alloc_kind {
    ALLOC_NOTHING,
    ALLOC_OWNER, // The events after it, up to the next such, are of the process in `size`.
    ALLOC_BEGIN, // A program starts; or with a pid in `size`, is forked from that process.
    ALLOC_FRAME, // Return address number `size` of a stack.
    ALLOC_BLOCK,
    ALLOC_FREE, // Of the whole block, or with a `size` of so much of a mapping.
    ALLOC_LOSS, // The loss bit in `address` was set between `time` and `size` ns later.
};

// How much of a program the library can follow. It is the `stack` of the library's ALLOC_BEGIN.
enum alloc_reach {
    ALLOC_REACH_ALL,
    ALLOC_REACH_MMAP,      // The executable defines malloc() itself.
    ALLOC_REACH_SANITIZER, // Nothing: a sanitizer must see the program's own calls.
    ALLOC_REACH_NONE,      // The library did not start.
};

#define ALLOC_SIZE_MASK ((UINT64_C(1) << 56) - 1)

struct alloc_event {
    uint64_t time, address;
    uint64_t stack; // A hash of its frames, or 0 for a small block that was not sampled.
    uint64_t size : 56, kind : 8;
};

// Freeing a smaller block is not logged: the next block at its address replaces it.
static inline uint64_t alloc_free_logged_from(uint64_t threshold)
{
    return threshold ?: 4096;
}

// An event that finds no room sets a bit for each page that it concerns. A reader then stops
// trusting the older blocks on those pages, and keeps all others. Pages may share a bit.
enum alloc_loss {
    ALLOC_LOST_BLOCK,
    ALLOC_LOST_FREE,
    ALLOC_LOSS_KINDS,
};

#define ALLOC_LOSS_PAGE_BITS 12
#define ALLOC_LOSS_PAGES (1 << 18)
#define ALLOC_LOSS_WORDS (ALLOC_LOSS_KINDS * ALLOC_LOSS_PAGES / 64)

static inline uint32_t alloc_loss_bit(enum alloc_loss kind, uint32_t pid, uint64_t address)
{
    const uint64_t page = (address >> ALLOC_LOSS_PAGE_BITS) + pid * UINT64_C(0x9e3779b1);
    return (uint32_t)kind * ALLOC_LOSS_PAGES + (uint32_t)(page % ALLOC_LOSS_PAGES);
}

// The time-stamp counter, which is much quicker to read than the clock.
static inline uint64_t alloc_read_ticks(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

#define ALLOC_RINGS 48
#define ALLOC_RING_EVENTS 2048

// Any thread may write to any ring. One that finds a ring held or full tries the next.
struct alloc_ring {
    _Alignas(64) uint32_t holder; // The process that is writing, or 0.
    uint32_t owner;               // That of the last ALLOC_OWNER, or 0.
    uint32_t head, tail;          // Counts of the events written, and of those read.
    uint64_t dropped;             // By the threads that try this ring first.
    _Alignas(64) struct alloc_event events[ALLOC_RING_EVENTS];
};

struct alloc_shared {
    uint64_t threshold;  // Smaller blocks are not followed.
    uint32_t passes;     // How often the recorder has emptied the rings. It starts at 1.
    uint32_t uses_ticks; // Times in the rings are from alloc_read_ticks(), not CLOCK_MONOTONIC.
    uint32_t closed;     // The recording has ended.
    _Alignas(64) uint32_t threads; // Spreads them over the rings.
    _Alignas(64) uint64_t losses[ALLOC_LOSS_WORDS];
    struct alloc_ring rings[ALLOC_RINGS];
};
