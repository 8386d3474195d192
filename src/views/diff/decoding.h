// Time at Access cannot be compared with plain CPU time. That would happen where only one of two
// timer recordings comes with the code of some image.
#pragma once

#include "views/input.h"

// False, with a warning, if an image that matters was decoded in one run and not at all in another.
bool decoding_is_even(const struct view_input *runs, size_t count, GPtrArray *warnings);
