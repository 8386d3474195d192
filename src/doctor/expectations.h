// What must be true of a recording of the planted workload.
#pragma once

#include "doctor/diagnosis.h"
#include "session/session.h"

// The keys that the session must be made with.
struct keys expectations_keys(void);

// Adds a check for each expectation. `pmus` names those that were to sample, and NULL ends it. Each
// is judged apart, and the worst of them decides. `huge_pages` is whether the workload got any.
void expectations_check(const struct session *session, const char *const *pmus, bool huge_pages,
                        GArray *checks);

// Adds the same checks, as skipped.
void expectations_skip(GArray *checks);
