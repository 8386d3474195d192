// Walks the call chain of a sample, from the innermost frame out.
#pragma once

#include <stdbool.h>
#include <string.h>

#include "memlens/event.h"

// Begins as {sample}.
struct chain_walk {
    const struct raw_sample *sample;
    uint64_t next;

    uint64_t address; // Within the instruction: a return address less one.
    uint16_t mode;    // As in a record's `misc`.
    bool interrupted; // It is the first of its mode, and so no return address.
};

static inline bool chain_next(struct chain_walk *walk)
{
    for (bool first = walk->next == 0; walk->next < walk->sample->chain_size;) {
        uint64_t word;
        memcpy(&word, walk->sample->chain + walk->next++ * sizeof word, sizeof word);
        if (word < (uint64_t)PERF_CONTEXT_MAX) {
            walk->mode =
                walk->next == 1 ? walk->sample->misc & PERF_RECORD_MISC_CPUMODE_MASK : walk->mode;
            walk->address = word - !first;
            walk->interrupted = first;
            return true;
        }
        walk->mode = word == (uint64_t)PERF_CONTEXT_KERNEL ? PERF_RECORD_MISC_KERNEL
                     : word == (uint64_t)PERF_CONTEXT_USER ? PERF_RECORD_MISC_USER
                                                           : 0;
        first = true;
    }
    return false;
}
