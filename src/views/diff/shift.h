// A line that is inserted in a function moves those after it away from the declaration.
#pragma once

#include "views/diff/identity.h"

// Takes such a move out of the offsets of build 1, where its samples clearly fit build 0 better
// without it. `lists` is as identities_create() gives it.
void shift_lines(const struct view_input *runs, size_t count, const GPtrArray *lists);
