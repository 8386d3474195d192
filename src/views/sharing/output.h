// Writes the result of `memlens sharing`.
#pragma once

#include "render/printout.h"
#include "session/session.h"

void sharing_write(struct printout *output, const struct session *session, const GArray *lines,
                   const GPtrArray *warnings);
