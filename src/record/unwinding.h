// Unwinds samples as they are recorded. Each comes from the kernel with the user registers and a
// copy of the stack.
#pragma once

#include "record/code/code_map.h"
#include "record/setup.h"

struct unwinding;

// NULL unless the setup copies stacks. `as_opened` has the events as the kernel samples them. The
// arguments outlive it.
struct unwinding *unwinding_create(const struct setup *setup, const struct recording *as_opened,
                                   struct code_map *code_map);
void unwinding_destroy(struct unwinding *unwinding);

void unwinding_begin_round(struct unwinding *unwinding);

// Gives the sample the unwound chain, which is valid until the next call.
void unwinding_replace_chain(struct unwinding *unwinding, struct raw_sample *sample);

// Says how many chains were cut short, if many were.
void unwinding_add_note(const struct unwinding *unwinding, GPtrArray *notes);
