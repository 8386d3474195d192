// A linker that folds identical functions into one leaves all their symbols at that address, but
// the lines are those of only one. The function must have that one's name.
#pragma once

#include "symbolize/dwarf/helpers.h"
#include "symbolize/image_symbols.h"

// For the function at offset `start`. It takes over `name`, and returns that or a better one. A
// name with more underscores, as __libc_malloc beside malloc, is an internal alias, and is never
// chosen.
char *folded_function_name(const struct image_symbols *symbols, struct dwarf_helpers *helpers,
                           struct result_pool *pool, uint64_t start, char *name);
