// What a view asks of a session, and what the session holds once it has read the recordings.
#pragma once

#include "query/clock_rate.h"
#include "query/filter.h"
#include "query/keys.h"

struct session;

enum next_round {
    ROUND_READ,
    ROUND_SKIP, // Its samples are dropped.
    ROUND_NONE, // The reading ends.
};

struct session_request {
    struct keys keys; // All that any view of the session will group by.
    struct filter filter;
    struct unit_request unit;
    struct symbol_options symbols;
    enum cells_detail detail;
    struct collections collections; // Beside the cells, which every session has.
    uint32_t needs;                 // NEEDS_* bits, beyond those of the keys and collectors.
    unsigned threads;               // At most. 0 for the default.
    struct progress progress;
    // Or NULL. The new session uses this one's resolver, so that each file is opened only once.
    const struct session *sibling;

    // These may be NULL. The first comes once the events are known, before any sample.
    void (*begin)(void *context, const struct session *session);
    // For a live view, after each round, with the profiles up to date.
    enum next_round (*round)(void *context, struct session *session);
    void *context;
};

// One recording, and what it takes to look its samples up after the reading.
struct session_input {
    struct recording *recording;
    struct history *history;
    struct locator *locator;
};

struct session {
    const struct session_request *request;
    const char *path;            // Of the first recording.
    struct recording *recording; // The first, with the counts of all.
    const struct backend *backend;
    double seconds;            // How much of all its recordings lies in the filter's spans of time.
    uint64_t recorder_samples; // Those of memlens itself that the filter dropped.
    // At least one, the largest first. There are several where events must not be pooled, as with
    // the two PMUs of a hybrid CPU.
    GPtrArray *profiles;
    struct collections collections; // With a result for each that spans profiles.
    struct catalog catalog;
    bool matches_inlined;      // --function also matches where a function is inlined.
    GArray *lookups;           // Of struct lookup, with NEEDS_LOOKUPS.
    GPtrArray *chain_warnings; // Those of its warnings that are about unwinding perf's stacks.

    // For the pipeline.
    uint32_t needs;
    struct cells_options cells_options;
    GArray *inputs;
    struct shared_names *names;
    struct images *images; // Those of `names`.
    struct vmas *vmas;
    bool dropped_data; // There were too many mappings to follow those of data.
};

// The one that a view shows if it can show only one.
static inline const struct profile *session_largest_profile(const struct session *session)
{
    return session->profiles->pdata[0];
}

// Of the request's filter as it is now. The caller destroys it.
static inline struct name_filter *session_name_filter(const struct session *session)
{
    return name_filter_create(&session->request->filter, session->catalog.resolver,
                              session->matches_inlined);
}
