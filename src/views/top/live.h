// A session that can be regrouped, sorted and narrowed at will, and that forgets while it is live.
#pragma once

#include "aggregate/bins.h"
#include "query/ranking.h"
#include "views/input.h"

#define LIVE_SECONDS 10

struct live {
    struct session *session;
    bool forgets;
    uint64_t newest;  // The latest second that has been aged.
    char **groupings; // What `grouping` steps through.
    unsigned grouping;
    struct column sort; // Without a measure for the default.

    // As of the last live_refresh().
    struct view_input input;
    GArray *columns;
    struct ranking *ranking;
    uint64_t counted, counted_time; // The samples that there were at that time.
    double rate, kernel_share;      // The first is in samples a second.
};

// Adds to the request all keys that it can be regrouped by. `first` may be NULL.
bool live_prepare(struct live *live, struct session_request *request, const char *first,
                  GError **error);

// Frees what refers to the cells.
void live_release(struct live *live);
void live_clear(struct live *live);

// Drops old samples, and weighs the rest by their age. Cells move, so release it first.
void live_age(struct live *live);
void live_refresh(struct live *live, unsigned rows);

// A row's samples by second, for a recording without latencies.
struct bins live_history(const struct live *live, const struct row *row, unsigned most);
