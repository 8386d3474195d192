// All that `memlens report` shows of one profile, whatever the format.
#pragma once

#include "query/ranking.h"
#include "views/calls/call_tree.h"
#include "views/report/findings.h"

#define REPORT_COLUMNS_MAX 20

enum length {
    LENGTH_USUAL,
    LENGTH_BRIEF,
    LENGTH_EXPLAINED,
};

struct report_request {
    struct column sort;                            // All zeros for the default.
    struct column columns[REPORT_COLUMNS_MAX + 1]; // Ended by zeros. None for the default.
    unsigned top;
    enum direction call_graph;
    bool flame;
    enum length length;
    bool has_top;         // The user gave `top`, so the table is not cut to fit.
    bool undecoded_apart; // Leave CPU time out of `rows`, if they have a cost to show.
};

// How much of a report's cost has no type, and why.
struct untyped_share {
    double share;        // NAN where no types were looked up.
    enum untyped reason; // The one with the largest part of it. TYPED if the share is 0.
    double reason_share; // That part, as a share of the same whole.
    bool of_rows;        // The whole is the cost of the rows that name members, not all the cost.
};

struct report {
    struct view_input input;
    const struct report_request *request;
    const struct profile *profile;
    struct ranking *rows;
    struct ranking *undecoded;       // By the same keys: a timer's CPU time.
    struct ranking *store_misses;    // By line.
    struct call_tree *calls, *flame; // Each NULL unless it was asked for.
    struct untyped_share untyped;
    struct time_split split;
    GArray *findings;
    GArray *columns;                  // Of struct column: those that a table shows.
    uint64_t outcomes[OUTCOME_COUNT]; // Of all the recording's samples.
    double averages[AVERAGE_COUNT];   // NAN where there is none.
    GPtrArray *warnings;              // What is wrong with the recording or with its files.
    GPtrArray *notes;                 // What else a reader should know of this recording.
    GPtrArray *explanations;          // Limits of the method, which most recordings share.
};

// One report for each profile of the session, which outlives them.
GPtrArray *reports_create(const struct session *session, const struct report_request *request,
                          GError **error);

// Of struct column.
GArray *report_columns(const struct filter *filter, const struct profile *profile,
                       const struct ranking_request *rows);
