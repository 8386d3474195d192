// A heap object is named by the line that allocates it, and an edit above moves that line.
#pragma once

#include "session/diff_input.h"

// `names` has, for each run, a set of the names of its objects. Returns, for each run, a table from
// each name whose line has moved to the name that it has in the first build.
GPtrArray *heap_sites_pair(const struct diff_input *runs, const GPtrArray *names);
