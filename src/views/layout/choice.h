// Picks the structs that `memlens layout` is asked for.
#pragma once

#include "views/layout/usage.h"

// Whether a word is "struct", "class" or "union".
bool layout_is_keyword(const char *word);

// The first `top` of the usages that have this name, which may begin with a keyword. A NULL name
// takes any, and a `top` of 0 all. It fails if there are none. The array borrows its entries.
GPtrArray *layout_choose(const GPtrArray *usages, const char *name, unsigned top, GError **error);
