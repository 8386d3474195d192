// Walks the stack at the cost of a table look-up a frame. The real unwinder runs once for each
// return address, to learn how large that function's frame is there.
#pragma once

#include "memlens/alloc_log.h"

#include <stdbool.h>
#include <stdint.h>

struct call {
    uintptr_t back;  // The return address.
    uintptr_t stack; // The caller's stack pointer.
};

#define THIS_CALL                                                                                  \
    ((struct call){(uintptr_t)__builtin_return_address(0), (uintptr_t)__builtin_dwarf_cfa()})

struct stack {
    uint64_t hash; // Of the frames.
    unsigned count;
    uintptr_t frames[ALLOC_FRAMES]; // At least one return address, the innermost first.
    uint16_t sizes[ALLOC_FRAMES];   // From each frame to the next. The last is 0.
};

// Stops after `substantial` functions that are too long to be wrappers.
void stack_walk(struct call call, unsigned substantial, struct stack *stack);

#define STACK_SCATTER UINT64_C(0x9e3779b97f4a7c15)

static inline uint64_t stack_mix(uint64_t hash, uintptr_t back)
{
    return (hash << 23 | hash >> 41) + back * STACK_SCATTER;
}

#define STACK_PAGE_SIZE 4096
#define STACK_PAGES 4096
// The pages in which the real unwinder has read a return address, each in a slot by its number.
extern uintptr_t stack_pages[STACK_PAGES] __attribute__((visibility("hidden")));

// The page that holds the call's return address.
static inline uintptr_t call_page(struct call call)
{
    return (call.stack - sizeof call.back) / STACK_PAGE_SIZE;
}

// Moves to the caller of a frame of `size` bytes. With alloca(), the frame may be smaller than it
// was before, and the step would then overshoot, perhaps past the top of a coroutine's stack. So
// this returns false rather than enter a page that is not known to be part of a stack.
static inline bool call_step(struct call *call, uintptr_t size)
{
    const uintptr_t from = call_page(*call);
    call->stack += size;
    const uintptr_t to = call_page(*call);
    if (__builtin_expect(to != from, 0) &&
        __atomic_load_n(&stack_pages[to % STACK_PAGES], __ATOMIC_RELAXED) != to)
        return false;
    call->back = ((const uintptr_t *)call->stack)[-1];
    return true;
}

// The last stack that was walked from about one call and stack pointer. The next is most often the
// same, and checking that is several times quicker than a walk. Threads need no lock: each step
// holds by itself, and a mixture of two stacks does not give the hash.
struct cached_stack {
    uint64_t hash;
    uint64_t steps[ALLOC_FRAMES]; // A return address, and in the low 16 bits its frame's size.
};

#define CACHED_STACK_BITS 10
#define CACHED_BLOCK_SIZE_MAX 256 // Larger blocks are mostly buffers, of any size.
extern struct cached_stack cached_stacks[1 << CACHED_STACK_BITS]
    __attribute__((visibility("hidden")));

// `substantial` is as for stack_walk(). The block's size tells apart the callers of one wrapper.
static inline struct cached_stack *cached_stack_of(struct call call, unsigned substantial,
                                                   uint64_t size)
{
    const uint64_t key = call.back + ((uint64_t)call.stack << 20) + ((uint64_t)substantial << 12) +
                         (size < CACHED_BLOCK_SIZE_MAX ? size << 8 : 0);
    return &cached_stacks[key * STACK_SCATTER >> (64 - CACHED_STACK_BITS)];
}

void cached_stack_set(struct cached_stack *cached_stack, const struct stack *stack);

// The hash of the present stack if it is the cached one, or else 0.
static inline uint64_t cached_stack_check(const struct cached_stack *cached_stack, struct call call)
{
    uint64_t hash = 0;
    for (const uint64_t *each = cached_stack->steps;; each++) {
        const uint64_t step = __atomic_load_n(each, __ATOMIC_RELAXED);
        if (step >> 16 != call.back)
            return 0;
        hash = stack_mix(hash, call.back);
        if (!(uint16_t)step)
            return hash == __atomic_load_n(&cached_stack->hash, __ATOMIC_RELAXED) ? hash : 0;
        if (!call_step(&call, (uint16_t)step))
            return 0;
    }
}
