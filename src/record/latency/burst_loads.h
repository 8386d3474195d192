// Works out what a burst's trace says about each of its loads.
#pragma once

#include "arch/timer/timed_loads.h"
#include "record/latency/bpf/protocol.h"

// Sets `details[i]` for each entry `i` that is a load, but for its number of the burst.
void burst_describe_loads(const struct burst *burst, uint32_t miss_threshold,
                          struct timed_load_detail *details);

// The calls that lead to the present entry of a trace.
struct burst_stack {
    GArray *words; // Of uint64_t: the rest of a call chain after its first address, reversed.
    GArray *slots; // Of uint64_t: for each call that the burst made, where its return address is.
    bool has_returned; // From the function in which the burst began.
};

struct burst_stack burst_stack_create(void);
void burst_stack_clear(struct burst_stack *stack);

// Starts from the chain of the timer's sample at which a burst began.
void burst_stack_begin(struct burst_stack *stack, const struct raw_sample *tick);

// For an entry that is a call or a return.
void burst_stack_follow(struct burst_stack *stack, const struct trace_entry *entry);
