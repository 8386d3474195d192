// Completes the chains of stacks that are deeper than a sample's copy, from the last complete chain
// of the same thread.
//
// The outer calls may have changed unseen between two samples, so two things must agree. The cut
// chain's last frame must be in the earlier chain, with the same stack pointer and saved registers.
// And the thread's stack, read just after the sample, must still hold each return address that is
// to be added.
#pragma once

#include "symbolize/unwind/unwinder.h"

struct deep_stacks;

struct deep_stacks *deep_stacks_create(void);
void deep_stacks_destroy(struct deep_stacks *stacks);

// Says that the samples to come were taken after any stack was last read.
void deep_stacks_begin_round(struct deep_stacks *stacks);

// Remembers a complete chain, or completes a cut one if it can.
void deep_stacks_complete(struct deep_stacks *stacks, uint32_t tid, struct unwind_chain *chain);
