// The ways in which a user may name a function.
#pragma once

#include "aggregate/cells.h"
#include "symbolize/resolver.h"

// Patterns may hold * and ?. One matches the whole name, the name as a table folds it, or the name
// without its arguments, its scopes or a suffix such as ".isra.0".
bool function_name_matches(char *const *patterns, const char *name);

// The same for the function at a site, or with `inlined` for one that is inlined there too. A
// pattern may also be a row's whole label, such as "f:12 (list.h:40)", and then means that place.
bool function_at_matches(char *const *patterns, struct resolver *resolver, struct site site,
                         bool inlined);

// The same for any of the cells, hidden or not.
bool function_has_samples(const char *pattern, struct resolver *resolver, const struct cells *cells,
                          bool inlined);

// A sentence that says that none has, with the names that come nearest among the cells, and
// `chains` unless that is NULL. The caller frees it.
char *function_name_suggest(const char *pattern, struct resolver *resolver,
                            const struct cells *cells, struct callchains *chains);
