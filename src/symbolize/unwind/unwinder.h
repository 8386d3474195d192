// Finds the call chain of an x86-64 thread from its registers and a copy of the top of its stack.
// It follows unwind tables, and frame pointers through code that has none.
#pragma once

#include "memlens/event.h"
#include "symbolize/unwind/rule.h"
#include "symbolize/unwind/table.h"

// The registers to sample, as bits of sample_regs_user: the general ones and the instruction
// pointer. Fewer will do, if the stack and instruction pointers are among them.
#define UNWIND_SAMPLED_REGISTERS 0xff01ff

// `mask` is the event's sample_regs_user. False if the sample has no 64-bit user registers.
bool unwind_state_of_sample(const struct raw_sample *sample, uint64_t mask,
                            struct unwind_state *state);

// Where an address lies.
struct unwind_place {
    const struct unwind_table *table; // NULL for code with no file, such as a JIT's.
    uint64_t offset;                  // In the table's file.
};

// Returns false if the address is in no executable mapping.
typedef bool unwind_locate(void *context, uint64_t address, struct unwind_place *place);

struct unwind_frame {
    // As in the kernel's chains: the first frame has the instruction pointer, and each other one an
    // address just after the start of its instruction, which is usually a return address.
    uint64_t address;
    uint64_t stack_pointer;
    // A hash of the registers that calls preserve. It is constant during one call, so two frames
    // that are equal as a whole are most likely of the same call.
    uint64_t fingerprint;
};

enum unwind_end {
    UNWIND_COMPLETE,    // The last frame is the start of the thread.
    UNWIND_CUT,         // The next frame is beyond the copy of the stack.
    UNWIND_OTHER_STACK, // The copy is of a signal handler's own stack, and the next frame is not.
    UNWIND_TOO_DEEP,    // There is no room for the next frame.
    UNWIND_BROKEN,      // Neither a table nor the frame pointer leads to code.
    UNWIND_END_COUNT,
};

// Whether the chain would go on if there were more of the thread's stack to read.
static inline bool unwind_lacks_stack(enum unwind_end end)
{
    return end == UNWIND_CUT || end == UNWIND_OTHER_STACK;
}

struct unwind_chain {
    struct unwind_frame *frames; // The caller's array. The innermost frame comes first.
    unsigned room;               // At least 1.
    unsigned count;
    enum unwind_end end;
    bool has_frame_pointer; // Whether the last frame has one.
};

// It caches the rule for each address, so each thread needs its own. Tables may be shared between
// unwinders, and must stay alive as long as any that has seen them is used.
struct unwinder;

struct unwinder *unwinder_create(void);
void unwinder_destroy(struct unwinder *unwinder);
DEFINE_CLEANUP(unwinder)

// Fills in `chain`, which gets at least the first frame.
void unwinder_run(struct unwinder *unwinder, const struct unwind_state *state,
                  unwind_locate *locate, void *context, struct unwind_chain *chain);

// The same for a sample of IBS or PEBS, whose instruction pointer is older than its stack.
// `interrupted` is the first user address of the kernel's own chain, or 0 if there is none.
void unwinder_run_skidded(struct unwinder *unwinder, const struct unwind_state *state,
                          uint64_t interrupted, unwind_locate *locate, void *context,
                          struct unwind_chain *chain);
