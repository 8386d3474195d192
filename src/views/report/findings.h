// What to do about a profile. docs/findings.md gives each rule.
#pragma once

#include "views/report/finding.h"
#include "views/report/gains.h"

// Adds the collectors that findings need.
void findings_prepare(struct session_request *request);

// Estimates the gains, sets `split`, and returns an array of struct finding: at most five, the one
// with the largest gain first.
GArray *findings_create(const struct session *session, struct profile *profile,
                        struct time_split *split);
