// Collects how each instruction moves through memory, from the timer's samples and timed loads.
#pragma once

#include "aggregate/collector.h"

struct access_pattern {
    // From the timer's samples, between which the instruction runs many times.
    uint32_t samples;
    uint32_t pairs;        // Of successive samples of one thread that both have an address.
    uint32_t rising;       // Those in which the address rose.
    uint32_t falling;      // Or fell.
    uint32_t fast;         // Or moved by 1 GB a second or more.
    uint32_t after_access; // Samples whose thread's tick before was at some access too.
    // The pairs of two ticks in a row, and how far the address moved in them: up, and down.
    struct movement {
        uint32_t pairs;
        uint64_t bytes, ns;
    } movements[2];
    uint64_t varying;         // The bits in which its addresses differ, or the values of a chain.
    uint64_t bytes;           // A bit for each byte of a cache line that it touched, in any line.
    uint64_t lowest, highest; // Of its addresses. Both are 0 if it has none.
    struct site variables[2]; // One of its addresses, as locator_statics() gives it.
    uint8_t size;
    bool divides;

    // From timed loads, which come in runs of successive executions.
    uint32_t timed, misses;
    uint32_t bursts;   // That they came in. 0 for an older recording.
    uint32_t pointers; // Those that followed a pointer.
    uint32_t repeats;  // Those whose step was that of the load before, and not 0.
    uint32_t stride;   // The length of the repeated steps, if most have one length.

    // How many bytes of a cache line it uses, with the instructions near it that read or write the
    // same memory. Those are the other members of a struct, or the copies in an unrolled loop.
    unsigned bytes_used;
};

extern const struct collector access_pattern_collector;

// Of all threads together. All zeros for a site without samples.
struct access_pattern access_pattern_of(const void *collected, struct site site);
