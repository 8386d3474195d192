// Which events measure the same thing in the same way, and so may share a profile.
#pragma once

#include "aggregate/profile.h"

// The first back end that claims any of the recording's events whose name holds `wanted`, which
// may be NULL.
const struct backend *pooling_choose_backend(const struct recording *recording, const char *wanted,
                                             GError **error);

bool pooling_claims(const struct backend *backend, const struct recording *recording,
                    const struct event *event, const char *wanted);

// Adds an event to a profile of events like it, or to a new one. Returns the profile that takes its
// samples. For timed loads, that is joined to one of `profiles`.
struct profile *pooling_join(GPtrArray *profiles, const struct backend *backend,
                             struct event *event, const struct traits *traits,
                             const struct collections *wanted);

// What keeps two profiles of one back end apart, such as "thresholds", or NULL.
const char *pooling_difference(const struct backend *backend, const struct profile *a,
                               const struct profile *b);
