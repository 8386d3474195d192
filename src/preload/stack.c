#include "preload/stack.h"

#include <unwind.h>

#define TABLE_BITS 17
#define ADDRESS_BITS 48
#define LEARN_FRAMES 12
// A frame's size may vary, with alloca(). Looking no further than this stays on the stack.
#define FRAME_SIZE_MAX 1024
#define END_OF_WALK 1 // As a size.

// A size and a return address in one word, so that threads need no lock.
static uint64_t table[1 << TABLE_BITS];

struct lesson {
    uintptr_t first_stack;
    struct call last;
    unsigned frames;
};

static uint64_t *slot_for(uintptr_t back)
{
    return &table[back * UINT64_C(0x9e3779b97f4a7c15) >> (64 - TABLE_BITS)];
}

// 0 if it is not known.
static uintptr_t size_at(uintptr_t back)
{
    const uint64_t word = __atomic_load_n(slot_for(back), __ATOMIC_RELAXED);
    return word << (64 - ADDRESS_BITS) >> (64 - ADDRESS_BITS) == back
               ? (uintptr_t)(word >> ADDRESS_BITS)
               : 0;
}

static void remember(uintptr_t back, uintptr_t size)
{
    const uintptr_t known = size_at(back);
    size = size > FRAME_SIZE_MAX || (known && known != size) ? END_OF_WALK : size;
    __atomic_store_n(slot_for(back), (uint64_t)size << ADDRESS_BITS | back, __ATOMIC_RELAXED);
}

static _Unwind_Reason_Code learn_frame(struct _Unwind_Context *context, void *pointer)
{
    struct lesson *lesson = pointer;
    const struct call call = {_Unwind_GetIP(context), _Unwind_GetCFA(context)};
    if (call.stack < lesson->first_stack)
        return _URC_NO_REASON;
    if (lesson->frames++)
        remember(lesson->last.back, call.back ? call.stack - lesson->last.stack : END_OF_WALK);
    lesson->last = call;
    return lesson->frames > LEARN_FRAMES ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static void learn(struct call call)
{
    struct lesson lesson = {.first_stack = call.stack, .last = call};
    _Unwind_Backtrace(learn_frame, &lesson);
    if (lesson.frames <= LEARN_FRAMES)
        remember(lesson.last.back, END_OF_WALK);
}

unsigned stack_walk(struct call first, uintptr_t *frames, unsigned most)
{
#ifndef __x86_64__
    most = 1; // Only there does the return address lie just under the caller's stack pointer.
#endif
    unsigned count = 0;
    bool learnt = false;
    for (struct call call = first; count < most;) {
        const uintptr_t size = size_at(call.back);
        if (!size && !learnt) { // The frame before it may have changed its size, so begin again.
            learn(first);
            learnt = true;
            call = first;
            count = 0;
            continue;
        }
        if (size || !count)
            frames[count++] = call.back;
        if (size <= END_OF_WALK)
            break;
        call.stack += size;
        call.back = ((const uintptr_t *)call.stack)[-1];
    }
    return count;
}
