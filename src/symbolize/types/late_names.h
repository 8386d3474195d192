// The backward pass. A pointer is often used before a variable names it, or before it is passed to
// a function. That type holds for the earlier access too, if every path from there comes to it.
#pragma once

#include "symbolize/types/answer.h"

// Has an entry for each instruction.
GArray *late_names_create(uint32_t count);
void late_names_reset(GArray *names);

// Takes note of an access whose pointer has no type.
void late_names_consider(GArray *names, const struct transfer *transfer, uint32_t node,
                         const struct answer *answer, const struct state *state);

// Looks for their types among `namings`, which are in order. Returns whether it found any.
bool late_names_settle(GArray *names, const struct flow_graph *graph, const GArray *namings);

// Gives an instruction's pointer the type that was found for it.
void late_names_apply(const GArray *names, const struct transfer *transfer, uint32_t node,
                      struct state *state);
