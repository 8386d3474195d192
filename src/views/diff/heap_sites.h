// A heap object is named by the line that allocates it, and an edit above moves that line.
#pragma once

#include "query/key.h"
#include "views/input.h"

// `key` has IDENTITY_ALLOCATION. Returns, for each run, a table from the name of each heap object
// whose line has moved to the name that it has in the first build.
GPtrArray *heap_sites_pair(const struct view_input *runs, size_t count, const struct key *key);
