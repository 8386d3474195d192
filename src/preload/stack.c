#include "preload/stack.h"

#include <unwind.h>

#define TABLE_BITS 15
#define WAYS 4
#define ADDRESS_BITS 48
// A walk ends at a larger frame, which may well vary in size, with alloca().
#define FRAME_SIZE_MAX 1024
#define END_OF_WALK 1 // As a size.
// A wrapper is short. Where a call lies this far into its function, the size has this bit too.
#define WRAPPER_SIZE_MAX 128
#define SUBSTANTIAL 2

#ifdef __x86_64__
#define FRAMES_MAX ALLOC_FRAMES
#else // Elsewhere the return address does not lie just below the caller's stack pointer.
#define FRAMES_MAX 1
#endif

// A size and a return address in one word, so that threads need no lock.
static _Alignas(64) uint64_t table[1 << TABLE_BITS];

struct cached_stack cached_stacks[1 << CACHED_STACK_BITS];
uintptr_t stack_pages[STACK_PAGES];

struct slow_walk {
    uintptr_t first_stack;
    struct call last;
    bool substantial;
    unsigned frames;
    unsigned substantial_left; // As for stack_walk(). The unwinder is slow, so it goes no further.
    bool enough;
};

static bool is_for(uint64_t word, uintptr_t back)
{
    return word << (64 - ADDRESS_BITS) >> (64 - ADDRESS_BITS) == back;
}

// The cache slot for an address: the one that holds it, an empty one, or the last of its set.
static inline uint64_t *slot_for(uintptr_t back, uint64_t *word)
{
    uint64_t *slot = &table[(back * STACK_SCATTER >> (64 - TABLE_BITS)) / WAYS * WAYS];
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
    // No cached stack may keep a size that has turned out to vary.
    for (unsigned i = 0; known && known != size && i < 1 << CACHED_STACK_BITS; i++)
        __atomic_store_n(&cached_stacks[i].steps[0], 0, __ATOMIC_RELAXED);
    uint64_t word;
    __atomic_store_n(slot_for(back, &word), (uint64_t)size << ADDRESS_BITS | back,
                     __ATOMIC_RELAXED);
}

// The top of a coroutine's stack may hold any value in place of a return address, and libgcc would
// crash on two kinds:
// - For an address with no unwind entry (FDE), it reads the code there to look for a signal frame.
// - The start of a function counts as a call from the end of the one before, so it applies that
//   function's rules to the wrong stack.
// The linker's --wrap sends libgcc's search through find_fde(), which gives both kinds the entry of
// outermost_frame: "there is no caller".
struct fde_bases {
    const void *text, *data, *function;
};
const void *libgcc_find_fde(const void *address,
                            struct fde_bases *bases) __asm__("__real__Unwind_Find_FDE");
const void *find_fde(const void *address,
                     struct fde_bases *bases) __asm__("__wrap__Unwind_Find_FDE");
extern const char outermost_frame[] __attribute__((visibility("hidden")));
__asm__(".pushsection .text\n"
        ".globl outermost_frame\n"
        "outermost_frame:\n"
        ".cfi_startproc\n"
        ".cfi_return_column 0\n"
        ".cfi_undefined 0\n"
        "nop\n"
        ".cfi_endproc\n"
        ".popsection");

__attribute__((used)) const void *find_fde(const void *address, struct fde_bases *bases)
{
    // libgcc asks about the byte before the return address.
    const void *fde = libgcc_find_fde((const char *)address + 1, bases);
    if (!fde || bases->function > address) {
        fde = libgcc_find_fde(outermost_frame, bases);
        bases->function = address;
    }
    return fde;
}

static _Unwind_Reason_Code learn_frame(struct _Unwind_Context *context, void *pointer)
{
    struct slow_walk *slow_walk = pointer;
    const uintptr_t back = _Unwind_GetIP(context);
    const struct call call = {back >> ADDRESS_BITS ? 0 : back, _Unwind_GetCFA(context)};
    if (call.stack < slow_walk->first_stack)
        return _URC_NO_REASON;
    if (call.back)
        __atomic_store_n(&stack_pages[call_page(call) % STACK_PAGES], call_page(call),
                         __ATOMIC_RELAXED);
    if (slow_walk->frames++)
        remember(slow_walk->last.back, call.back ? (call.stack - slow_walk->last.stack) |
                                                       (slow_walk->substantial ? SUBSTANTIAL : 0)
                                                 : END_OF_WALK);
    slow_walk->substantial_left -= slow_walk->substantial;
    slow_walk->enough = slow_walk->frames > FRAMES_MAX || !slow_walk->substantial_left;
    slow_walk->last = call;
    slow_walk->substantial = call.back - _Unwind_GetRegionStart(context) > WRAPPER_SIZE_MAX;
    return slow_walk->enough ? _URC_END_OF_STACK : _URC_NO_REASON;
}

// False if it came to a page or a frame that is not known. That frame is then left out, unless it
// is the first.
static inline __attribute__((always_inline)) bool follow(struct call call, unsigned substantial,
                                                         struct stack *stack)
{
    uint64_t hash = 0;
    unsigned count = 0;
    uintptr_t size;
    while ((size = size_at(call.back)) || !count) {
        const uintptr_t step = size & ~(uintptr_t)(SUBSTANTIAL | END_OF_WALK);
        stack->frames[count] = call.back;
        stack->sizes[count++] = (uint16_t)step;
        hash = stack_mix(hash, call.back);
        substantial -= (size & SUBSTANTIAL) > 0;
        if (!step || !substantial || count == FRAMES_MAX)
            break;
        if (!call_step(&call, step)) {
            size = 0;
            break;
        }
    }
    stack->sizes[count - 1] = 0;
    stack->count = count;
    stack->hash = hash;
    return size != 0;
}

static __attribute__((noinline, cold)) void learn_and_follow(struct call call, unsigned substantial,
                                                             struct stack *stack)
{
    struct slow_walk slow_walk = {
        .first_stack = call.stack, .last = call, .substantial_left = substantial};
    _Unwind_Backtrace(learn_frame, &slow_walk);
    if (!slow_walk.enough)
        remember(slow_walk.last.back, END_OF_WALK);
    follow(call, substantial, stack);
}

void stack_walk(struct call call, unsigned substantial, struct stack *stack)
{
    if (!follow(call, substantial, stack))
        learn_and_follow(call, substantial, stack);
}

void cached_stack_set(struct cached_stack *cached_stack, const struct stack *stack)
{
    for (unsigned i = 0; i < stack->count; i++)
        __atomic_store_n(&cached_stack->steps[i],
                         (uint64_t)stack->frames[i] << 16 | stack->sizes[i], __ATOMIC_RELAXED);
    __atomic_store_n(&cached_stack->hash, stack->hash, __ATOMIC_RELAXED);
}
