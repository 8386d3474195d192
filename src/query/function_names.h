// The ways in which a user may name a function.
#pragma once

#include "aggregate/cells.h"
#include "symbolize/resolver.h"

// Patterns may hold * and ?. One matches the whole name, the name as a table folds it, or the name
// without its arguments, its scopes or a suffix such as ".isra.0".
bool function_name_matches(char *const *patterns, const char *name);

// If no function of the cells, or of `chains` unless that is NULL, matches the pattern, a sentence
// that says so, with the names that come nearest. Else NULL. The caller frees it.
char *function_name_suggest(const char *pattern, struct resolver *resolver,
                            const struct cells *cells, struct callchains *chains);
