// Walks the stack at the cost of a table look-up a frame. The real unwinder runs once for each
// return address, to learn how large that function's frame is there.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct call {
    uintptr_t back;  // The return address.
    uintptr_t stack; // The caller's stack pointer.
};

#define THIS_CALL                                                                                  \
    ((struct call){(uintptr_t)__builtin_return_address(0), (uintptr_t)__builtin_dwarf_cfa()})

// Gives at least one return address, the innermost first. Stops after `substantial` functions that
// are too long to be wrappers.
unsigned stack_walk(uintptr_t back, uintptr_t stack, uintptr_t *frames, unsigned most,
                    unsigned substantial);
