// The ways in which a user may name a function.
#pragma once

#include "aggregate/cells.h"
#include "symbolize/resolver.h"

// A pattern may hold * and ?. It matches the whole name, the name as a table folds it, or the name
// without its arguments, its scopes or a suffix such as ".isra.0".
bool function_name_matches(const char *pattern, const char *name);

// Tests many sites against patterns, and matches each name only once. It is for one thread.
struct function_matcher;

// A pattern may also be a row's whole label, such as "f:12 in g:40", and then means that place.
// `patterns` are copied, and may be NULL for none.
struct function_matcher *function_matcher_create(char *const *patterns, struct resolver *resolver);
void function_matcher_destroy(struct function_matcher *matcher);
DEFINE_CLEANUP(function_matcher)

// Whether a pattern matches the function at a site, or with `inlined` one that is inlined there.
bool function_matcher_matches(struct function_matcher *matcher, struct site site, bool inlined);

// The same for any of the cells, hidden or not.
bool function_has_samples(const char *pattern, struct resolver *resolver, const struct cells *cells,
                          bool inlined);

// A sentence that says that none has, with the names that come nearest among the cells, and
// `chains` unless that is NULL. The caller frees it.
char *function_name_suggest(const char *pattern, struct resolver *resolver,
                            const struct cells *cells, struct callchains *chains);
