// Finds the programs that `record --allocs` could not follow: the kernel reports each exec, and the
// preloaded library reports each program in which it starts.
#pragma once

#include "memlens/alloc_log.h"
#include "perfdata/sideband.h"

struct alloc_reach_table;

struct alloc_reach_table *alloc_reach_create(void);
void alloc_reach_destroy(struct alloc_reach_table *table);

void alloc_reach_see_exec(struct alloc_reach_table *table, const struct sideband *exec);
void alloc_reach_see_begin(struct alloc_reach_table *table, uint32_t pid,
                           const struct alloc_event *begin);

// Pairs the two kinds of report. All execs before `time` must have been shown.
void alloc_reach_settle(struct alloc_reach_table *table, uint64_t time);

// Appends a sentence for each reason why programs that started before `time` were not followed.
void alloc_reach_describe(const struct alloc_reach_table *table, uint64_t time,
                          GPtrArray *sentences);
