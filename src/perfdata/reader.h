// Reads a perf.data file, directory or pipe from start to end, in bounded memory. It starts no
// thread.
#pragma once

#include "perfdata/ordered_events.h"

// Fills in `recording` as it goes. "-" is standard input. Damage among the records is no failure:
// it ends the reading, and adds a warning to the recording.
bool reader_read(const char *path, struct recording *recording, const struct visitor *visitor,
                 GError **error);
