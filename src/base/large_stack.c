#include "base/large_stack.h"

#include <glib.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

#define STACK_SIZE (8 << 20)
#define GUARD_SIZE (1 << 20)

struct call {
    void (*function)(void *context);
    void *context;
};

// makecontext() passes only ints, so a pointer travels as two.
union split_pointer {
    const struct call *call;
    int halves[2];
};

static void enter(int first, int second)
{
    const union split_pointer pointer = {.halves = {first, second}};
    pointer.call->function(pointer.call->context);
}

static void set_size_for_threads(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
}

static bool call_on(void *stack, const struct call *call)
{
    ucontext_t caller, callee;
    if (getcontext(&callee) < 0)
        return false;
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    callee.uc_link = &caller;
    const union split_pointer pointer = {call};
    makecontext(&callee, (void (*)(void))enter, 2, pointer.halves[0], pointer.halves[1]);
    return swapcontext(&caller, &callee) == 0;
}

bool large_stack_call(void (*function)(void *context), void *context)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur >= STACK_SIZE) {
        function(context);
        return true;
    }
    set_size_for_threads();
    uint8_t *guard = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (guard == MAP_FAILED)
        return false;
    const bool called = mprotect(guard + GUARD_SIZE, STACK_SIZE, PROT_READ | PROT_WRITE) == 0 &&
                        call_on(guard + GUARD_SIZE, &(struct call){function, context});
    munmap(guard, GUARD_SIZE + STACK_SIZE);
    return called;
}
