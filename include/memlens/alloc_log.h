// What the preloaded library writes to shared memory, and a recording then carries as it is.
#pragma once

#include <stdint.h>

#define ALLOC_LIBRARY "libmemlens-allocs.so"

#define ALLOC_LOG_VARIABLE "MEMLENS_ALLOC_LOG" // Its path.
#define ALLOC_LOG_SIZE (UINT64_C(512) << 20)
#define ALLOC_FRAMES 16

enum alloc_kind {
    ALLOC_NOTHING,
    ALLOC_OWNER, // The events after it, up to the next such, are of the process in `size`.
    ALLOC_BEGIN, // A program starts; or with a pid in `size`, is forked from that process.
    ALLOC_FRAME, // Return address number `size` of a stack.
    ALLOC_BLOCK,
    ALLOC_FREE, // Of the whole block, or with a `size` of so much of a mapping.
};

struct alloc_event {
    uint64_t time, address;
    uint64_t stack; // A hash of its frames.
    uint64_t size : 56, kind : 8;
};

// Each thread takes a chunk at a time. The first chunk is the header.
#define ALLOC_CHUNK_EVENTS 128
#define ALLOC_CHUNK_SIZE (ALLOC_CHUNK_EVENTS * sizeof(struct alloc_event))

struct alloc_header {
    uint64_t chunks;    // That were taken, or asked for in vain.
    uint64_t threshold; // Smaller blocks are not followed.
    uint64_t full_at;   // The time of the first event that found no room, or 0.
    uint64_t closed;    // The recording has ended.
};
