// Evaluates the DWARF expressions of unwind rules. PLT stubs, signal frames and functions that
// realign their stack have them.
#pragma once

#include "symbolize/unwind/state.h"

// `offset` is that of the expression's length in `section`. `cfa` is pushed first, unless it is
// NULL. False if the expression is damaged, branches, or needs a value that is not known.
bool unwind_expression_evaluate(struct span section, size_t offset,
                                const struct unwind_state *state, const uint64_t *cfa,
                                uint64_t *result);
