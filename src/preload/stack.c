#include "preload/stack.h"

#include <unwind.h>

#define TABLE_BITS 15
#define WAYS 4
#define ADDRESS_BITS 48
// A frame's size may vary, with alloca(). Looking no further than this stays on the stack.
#define FRAME_SIZE_MAX 1024
#define END_OF_WALK 1 // As a size.
// A wrapper is short. Where a call lies this far into its function, the size has this bit too.
#define WRAPPER_SIZE_MAX 128
#define SUBSTANTIAL 2

// A size and a return address in one word, so that threads need no lock.
static _Alignas(64) uint64_t table[1 << TABLE_BITS];

struct lesson {
    uintptr_t first_stack;
    struct call last;
    bool substantial;
    unsigned frames;
    unsigned most,
        substantial_left; // As for stack_walk(). The unwinder is slow, so it goes no further.
    bool enough;
};

static bool is_for(uint64_t word, uintptr_t back)
{
    return word << (64 - ADDRESS_BITS) >> (64 - ADDRESS_BITS) == back;
}

// The cache slot for an address: the one that holds it, an empty one, or the last of its set.
static inline uint64_t *slot_for(uintptr_t back, uint64_t *word)
{
    uint64_t *slot =
        &table[(back * UINT64_C(0x9e3779b97f4a7c15) >> (64 - TABLE_BITS)) / WAYS * WAYS];
    for (unsigned way = 1;
         (*word = __atomic_load_n(slot, __ATOMIC_RELAXED)) && !is_for(*word, back) && way < WAYS;
         way++)
        slot++;
    return slot;
}

// 0 if it is not known.
static inline uintptr_t size_at(uintptr_t back)
{
    uint64_t word;
    slot_for(back, &word);
    return is_for(word, back) ? (uintptr_t)(word >> ADDRESS_BITS) : 0;
}

static void remember(uintptr_t back, uintptr_t size)
{
    const uintptr_t known = size_at(back);
    size = size > FRAME_SIZE_MAX || (known && known != size) ? END_OF_WALK : size;
    uint64_t word;
    __atomic_store_n(slot_for(back, &word), (uint64_t)size << ADDRESS_BITS | back,
                     __ATOMIC_RELAXED);
}

static _Unwind_Reason_Code learn_frame(struct _Unwind_Context *context, void *pointer)
{
    struct lesson *lesson = pointer;
    const struct call call = {_Unwind_GetIP(context), _Unwind_GetCFA(context)};
    if (call.stack < lesson->first_stack)
        return _URC_NO_REASON;
    if (lesson->frames++)
        remember(lesson->last.back, call.back ? (call.stack - lesson->last.stack) |
                                                    (lesson->substantial ? SUBSTANTIAL : 0)
                                              : END_OF_WALK);
    lesson->substantial_left -= lesson->substantial;
    lesson->enough = lesson->frames > lesson->most || !lesson->substantial_left;
    lesson->last = call;
    lesson->substantial = call.back - _Unwind_GetRegionStart(context) > WRAPPER_SIZE_MAX;
    return lesson->enough ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static __attribute__((noinline, cold)) void learn(struct call call, unsigned most,
                                                  unsigned substantial)
{
    struct lesson lesson = {
        .first_stack = call.stack, .last = call, .most = most, .substantial_left = substantial};
    _Unwind_Backtrace(learn_frame, &lesson);
    if (!lesson.enough)
        remember(lesson.last.back, END_OF_WALK);
}

unsigned stack_walk(uintptr_t back, uintptr_t stack, uintptr_t *frames, unsigned most,
                    unsigned substantial)
{
#ifndef __x86_64__
    most =
        1; // Only on this architecture is the return address just below the caller's stack pointer.
#endif
    unsigned count = 0, seen = 0;
    bool learnt = false;
    for (struct call call = {back, stack}; count < most;) {
        const uintptr_t size = size_at(call.back);
        if (!size && !learnt) { // The frame before it may have changed its size, so begin again.
            learn(call = (struct call){back, stack}, most, substantial);
            learnt = true;
            count = seen = 0;
            continue;
        }
        if (size || !count)
            frames[count++] = call.back;
        seen += (size & SUBSTANTIAL) > 0;
        if (size <= END_OF_WALK || seen == substantial)
            break;
        call.stack += size & ~(uintptr_t)SUBSTANTIAL;
        call.back = ((const uintptr_t *)call.stack)[-1];
    }
    return count;
}
