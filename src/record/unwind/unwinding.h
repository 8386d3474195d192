// Unwinds samples as they are recorded. Each comes from the kernel with the user registers and a
// copy of the stack.
#pragma once

#include "record/code/code_map.h"

struct unwinding;

// NULL if `stack_size`, the size of each copy, is 0. `as_opened` has the events as the kernel
// samples them. The arguments outlive it.
struct unwinding *unwinding_create(uint32_t stack_size, const struct recording *as_opened,
                                   struct code_map *code_map);
void unwinding_destroy(struct unwinding *unwinding);

void unwinding_begin_round(struct unwinding *unwinding);

// Gives the sample the unwound chain, which is valid until the next call.
void unwinding_replace_chain(struct unwinding *unwinding, struct raw_sample *sample);

// Says how many chains were cut short, if many were.
void unwinding_add_note(const struct unwinding *unwinding, GPtrArray *notes);
