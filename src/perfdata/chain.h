// Walks the call chain of a sample, from the innermost frame out, and adds to it.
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

// Puts user frames behind the kernel's. Returns the memory of the new chain, which the caller
// frees.
static inline void *chain_add_user_frames(struct raw_sample *sample, const uint64_t *frames,
                                          size_t count)
{
    const size_t own = (size_t)sample->chain_size;
    uint64_t *words = g_new(uint64_t, own + 1 + count);
    memcpy(words, sample->chain, own * sizeof *words);
    words[own] = (uint64_t)PERF_CONTEXT_USER;
    memcpy(words + own + 1, frames, count * sizeof *words);
    sample->chain = (const uint8_t *)words;
    sample->chain_size += 1 + count;
    return words;
}
