// Which of a process's JIT code was at an address, and when. Code lives until other code is put
// over any part of it. The history never changes, so any thread may search it.
#pragma once

#include "perfdata/jitdump.h"

#define NO_JIT_CODE UINT32_MAX

// An answer, and the addresses and times for which it holds. Ends are exclusive.
struct jit_find {
    uint32_t index; // In the list, or NO_JIT_CODE.
    uint64_t start, end;
    uint64_t since, until;
};

struct jit_history;

// Sorts `list`, which is of struct jit_code and must outlive the result, by time.
struct jit_history *jit_history_create(GArray *list);
void jit_history_destroy(struct jit_history *history);
DEFINE_CLEANUP(jit_history)

// Where no code lives at that time, it gives the next to come: a runtime may tell of code after it
// has begun to run, or only at exit.
struct jit_find jit_history_find(const struct jit_history *history, uint64_t address,
                                 uint64_t time);

// The part of the list that gives the same answers for `addresses`, which are uint64_t in
// ascending order.
GArray *jit_history_excerpt(const struct jit_history *history, const GArray *addresses);
