// The cache lines that threads contend for. docs/data.md gives the rule.
#pragma once

#include "aggregate/contention.h"
#include "query/code_keys.h"
#include "session/session.h"

struct contended_line {
    struct place_in_memory place;
    bool is_true_sharing;     // The threads use the same bytes.
    GPtrArray *line_accesses; // Of const struct line_access, by offset.
    uint32_t threads, samples, hitm, store_misses;
    double share; // Of the cost.
};

enum sharing_order {
    BY_COST,
    BY_HITM,
    BY_STORE_MISSES,
};

void sharing_prepare(struct session_request *request);

// Of struct contended_line. A `top` of 0 is all. With a `filter`, it gives only lines in which some
// access passes the tests of types and objects.
GArray *sharing_find(const struct session *session, enum sharing_order order, unsigned top,
                     const struct filter *filter);

// Asks the resolver all that a view of them would, for an archive.
void sharing_ask(const struct session *session);

// Says that the members of these lines will be asked for, so that they are found together.
void sharing_expect_members(const struct catalog *catalog, const GArray *lines);

// The member that an access uses. NULL if only its object is known.
const char *sharing_member(const struct catalog *catalog, const struct line_access *access);

// The members that a line's threads use, such as "a.x and a.y". The caller frees it.
char *sharing_members(const struct catalog *catalog, const struct contended_line *line);

// "function:line", or as much as is known. The caller frees it.
char *sharing_source(const struct catalog *catalog, const struct line_access *access,
                     json_t *fields);
