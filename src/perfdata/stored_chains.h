// A user chain that was unwound from the stack of one of perf's samples, and the `chains`
// attachment in which older archives keep such chains.
//
// It is 64-bit words. First comes a count of frames, and for each the number of its caller, from 1,
// and its address. Then for each sample: its thread, its time (or else its stack's CRC-32), its
// address, the number of its innermost frame, an enum unwind_failure, and the address to blame.
#pragma once

#include "memlens/event.h"

#define USER_CHAIN_MAX 512

// Why a chain may be incomplete. That attachment holds these numbers.
enum unwind_failure {
    UNWIND_FAILURE_NONE,
    UNWIND_FAILURE_CUT,     // The sample holds too little of the stack.
    UNWIND_FAILURE_NO_FILE, // It passes through a binary that is not at hand.
    UNWIND_FAILURE_BROKEN,  // Unwinding led to no code.
    UNWIND_FAILURE_SKID, // The same, where the registers may be of another moment than the stack.
    UNWIND_FAILURE_ARCHITECTURE, // It is not of x86-64.
    UNWIND_FAILURE_OTHER_STACK,  // It is in a signal handler that has a stack of its own.
    UNWIND_FAILURE_TOO_DEEP,     // It has more than USER_CHAIN_MAX frames.
    UNWIND_FAILURE_COUNT,
};

struct user_chain {
    enum unwind_failure failure;
    uint64_t culprit; // An address in the code that is to blame.
    unsigned count;
    uint64_t frames[USER_CHAIN_MAX]; // As in the kernel's chains, the innermost first.
};

struct stored_chains;

// NULL if it is damaged.
struct stored_chains *stored_chains_create(GBytes *attachment);
void stored_chains_destroy(struct stored_chains *chains);

bool stored_chains_find(const struct stored_chains *chains, const struct raw_sample *sample,
                        struct user_chain *chain);
