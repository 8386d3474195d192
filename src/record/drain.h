// Moves records from the rings to the file.
#pragma once

#include "perfdata/format.h"
#include "record/allocs/alloc_log.h"
#include "record/coverage.h"
#include "record/descendants.h"
#include "record/latency/load_timer.h"
#include "record/page_watch.h"
#include "record/periods/period_control.h"
#include "record/regions/region_log.h"
#include "record/rewriting.h"
#include "record/symbols/symbol_capture.h"
#include "record/task_filter.h"
#include "record/thinning.h"

struct drain {
    const GArray *rings;
    struct task_filter *task_filter;
    struct symbol_capture *symbol_capture;
    struct writer *writer;
    struct page_watch *pages; // Or NULL, like the next.
    struct region_log *regions;
    uint64_t max_size; // Of the file. 0 for no limit.
    bool steady;       // Write an end-of-round record even when the round is empty.
    bool full;
    struct thinning *thinning;
    struct period_control *periods;
    struct load_timer *load_timer;   // Or NULL.
    struct coverage *coverage;       // Or NULL.
    struct rewriting *rewriting;     // Or NULL.
    struct descendants *descendants; // NULL unless the events follow a command.
    struct alloc_log *allocs;        // Or NULL.
    uint64_t samples, lost, throttles;
    uint8_t scratch[RECORD_SIZE_MAX];
};

// Empties each ring once.
void drain_round(struct drain *drain);
