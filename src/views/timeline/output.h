// Writes the result of `memlens timeline`.
#pragma once

#include "render/printout.h"
#include "session/session.h"

void timeline_write(struct printout *output, const struct session *session, const GArray *rows,
                    const GPtrArray *warnings);
