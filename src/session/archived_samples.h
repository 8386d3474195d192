// Copies a recording into an archive, without the program's data.
#pragma once

#include "session/state.h"

// The session has read one recording, and has kept its lookups. The other arguments are as for
// splice_recording().
bool archive_samples(const struct session *session, int out, const GByteArray *attachments,
                     bool compress, GError **error);
