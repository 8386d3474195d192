// Which registers a call changes, and which of them hold its arguments and results: by the System V
// rules, or by those of Rust or Go.
#pragma once

#include "symbolize/types/function_info.h"

// For each register, the type that it points to, or NULL.
struct pointees {
    const struct type *of[PLACE_REGISTERS];
};

struct pointees calling_convention_arguments(enum source_language language,
                                             const struct type *signature);
struct pointees calling_convention_results(enum source_language language,
                                           const struct type *signature);

// A bit for each register.
unsigned calling_convention_clobbers(enum source_language language, const struct callee *callee);

// Go's debug information does not mark the functions of its runtime that never return, that keep
// the registers, or whose result has the type that an argument describes. This adds that to
// `callee`.
void calling_convention_of_go_function(const char *name, struct callee *callee);
