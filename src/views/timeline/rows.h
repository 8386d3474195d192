// All that `memlens timeline` shows, whatever the format.
#pragma once

#include "aggregate/timeline.h"
#include "query/column.h"
#include "views/input.h"

#define TIMELINE_COLUMNS 18
#define TIMELINE_CPU_TIME 14 // The index of that column. Those after it need bursts.

struct timeline_span;

// One without `value` is the column of that name in query/column.c, which has its kind and its
// usual heading. One without a brief heading is only in JSON and CSV.
struct timeline_column {
    const char *name, *heading, *brief;
    double (*value)(const struct timeline_span *span, enum counter counter);
    enum counter counter;
    enum figure_kind kind; // Read it with timeline_kind().
};

extern const struct timeline_column timeline_columns[TIMELINE_COLUMNS];

enum figure_kind timeline_kind(const struct timeline_column *column);

struct timeline_row {
    double start, end;                   // In seconds since the first sample.
    const struct function *top_function; // Or NULL.
    bool has_latencies;
    double figures[TIMELINE_COLUMNS]; // NAN for what is absent.
};

// Of struct timeline_row. The profile has a timeline.
GArray *timeline_rows_create(const struct session *session, const struct profile *profile);
