// What to do about a profile. docs/data.md gives each rule.
#pragma once

#include "views/input.h"

// One problem that a report names, with its evidence and what to do.
struct finding {
    const char *kind;
    char *title, *evidence;
    const char *advice;
    double share;         // How much of the total it concerns.
    const char *share_of; // "cost", or "load latency".
};

// Adds the collectors that findings need.
void findings_prepare(struct session_request *request);

// Of struct finding: at most five, the one with the largest share first.
GArray *findings_create(const struct session *session, const struct profile *profile);
