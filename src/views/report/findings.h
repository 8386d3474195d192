// What to do about a profile. docs/data.md gives each rule.
#pragma once

#include "session/session.h"
#include "views/report/finding.h"

// Adds the collectors that findings need.
void findings_prepare(struct session_request *request);

// Of struct finding: at most five, the one with the largest share first.
GArray *findings_create(const struct session *session, const struct profile *profile);
