// Moves records from the rings to the file.
#pragma once

#include "perfdata/format.h"
#include "record/command/descendants.h"
#include "record/events/task_filter.h"
#include "record/jobs/alloc_log.h"
#include "record/jobs/coverage.h"
#include "record/jobs/load_timer.h"
#include "record/jobs/page_watch.h"
#include "record/jobs/region_log.h"
#include "record/jobs/rewriting.h"
#include "record/jobs/symbol_capture.h"
#include "record/jobs/thinning.h"
#include "record/periods/period_control.h"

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
