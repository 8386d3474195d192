// The samples of `perf record --call-graph dwarf` hold no user chain, but the registers and a copy
// of the stack. This unwinds them, so that the later stages see ordinary chains.
#pragma once

#include "process/locator.h"
#include "symbolize/resolver.h"

// What all threads share, for one recording.
struct user_stacks;

// The arguments outlive it.
struct user_stacks *user_stacks_create(struct recording *recording, struct resolver *resolver);
void user_stacks_destroy(struct user_stacks *stacks);

// Adds a warning for each common reason for incomplete chains, and those that an archive carries.
// All readers must have been destroyed.
void user_stacks_explain(const struct user_stacks *stacks, GPtrArray *warnings);

// One thread's unwinder and caches. The arguments outlive it.
struct stack_reader;

struct stack_reader *stack_reader_create(struct user_stacks *stacks, struct locator *locator);
void stack_reader_destroy(struct stack_reader *reader);

// Completes the chains of those samples that need it. Their memory is added to `memory`.
void stack_reader_unwind(struct stack_reader *reader, struct raw_sample *samples, unsigned count,
                         GPtrArray *memory);
