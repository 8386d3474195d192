// The program's end of the rings. It never waits: what finds no room is dropped, and marked as
// lost.
#pragma once

#include "memlens/alloc_log.h"
#include "preload/stack.h"

#include <stddef.h>

// NULL in a process that is not followed.
extern struct alloc_shared *log_shared __attribute__((visibility("hidden")));

// Maps the rings, and tells the recorder that this program has started.
void log_open(const char *path, enum alloc_reach reach);

static inline bool log_is_open(void)
{
    return log_shared && !log_shared->closed;
}

// In the unit that the recorder has asked for.
uint64_t log_time(void);
void log_block(uintptr_t address, size_t size, struct call call);
// `size` is 0 for a whole block.
void log_free(uintptr_t address, size_t size, uint64_t time);
