// Each thread's name, and the marked region that it was in, through time. A process has the name of
// its first thread.
#pragma once

#include "perfdata/sideband.h"

#define UNNAMED_THREAD 0

struct threads;

struct threads *threads_create(void);
void threads_destroy(struct threads *threads);

// Forgets all threads, for the next recording. Names keep their ids.
void threads_reset(struct threads *threads);

// Changes must come in order.
void threads_apply(struct threads *threads, const struct sideband *sideband);
void threads_mark(struct threads *threads, const struct mark *mark);

void threads_forget_before(struct threads *threads, uint64_t timestamp);

// A thread's name, and the timestamps from which and before which it is known to hold.
struct thread_name {
    uint32_t id;      // Equal names have the same one.
    const char *text; // NULL for UNNAMED_THREAD.
    uint64_t since, until;
};

struct thread_name threads_find(const struct threads *threads, uint32_t tid, uint64_t timestamp);

// NULL for UNNAMED_THREAD.
const char *threads_name(const struct threads *threads, uint32_t name_id);

// A number of the recording's, or 0.
uint32_t threads_region(const struct threads *threads, uint32_t tid, uint64_t time);
