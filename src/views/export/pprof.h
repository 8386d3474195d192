// A profile in the format of pprof, which is a protocol buffer. Its profile.proto has the fields.
#pragma once

#include "session/session.h"

// The session must have kept call chains.
GByteArray *pprof_create(const struct session *session, const struct profile *profile,
                         bool no_inlines);
