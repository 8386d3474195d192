// One thread's part of the reading. It takes a run of samples through the four stages, a batch at a
// time: parse, decode, locate and collect.
#pragma once

#include "perfdata/sample_parser.h"
#include "session/state.h"
#include "session/user_stacks.h"

// Where the samples of one event go. The decoder is NULL for an event that is left out.
struct route {
    struct decoder *decoder; // It has the traits, and in the end what all threads have seen.
    guint profile;           // Its index in the workers' `profiles`.
    bool filtered;           // Its samples lack a field that the filter tests.
};

// What all workers of one recording share. It changes only while none of them runs.
struct workers {
    struct session *session;
    struct history *history;
    GArray *routes;            // By event.
    GPtrArray *profiles;       // The session's, and those that are joined to them.
    pthread_mutex_t hand_over; // For the session's results.
    struct listings *listings;
    struct user_stacks *stacks; // NULL unless call chains are needed.
    uint64_t omitted_pid;       // That of the recorder if its samples are left out, or 0.
};

// The samples of one run that wait for the collectors that want them in file order.
struct deferred;

struct deferred *deferred_create(void);
void deferred_destroy(struct deferred *deferred);

struct worker;

struct worker *worker_create(struct workers *workers);
void worker_destroy(struct worker *worker);

bool worker_read(struct worker *worker, struct sample_walk *walk, struct deferred *deferred,
                 GError **error);

// Gives the deferred samples to their collectors, and empties `deferred`. It is called for each run
// in file order, on the thread of this worker. `locator` lives as long as the session.
bool worker_collect_deferred(struct worker *worker, struct deferred *deferred,
                             struct locator *locator, GError **error);

// Moves all that it has collected into the session's results.
void worker_merge(struct worker *worker);
