// The figures of `memlens timeline`, for each interval of time.
#pragma once

#include "render/printout.h"
#include "session/session.h"

// The session's largest profile must have a timeline.
void timeline_write(struct printout *output, const struct session *session,
                    const GPtrArray *warnings);
