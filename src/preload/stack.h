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

// Gives at least one return address, the innermost first.
unsigned stack_walk(struct call call, uintptr_t *frames, unsigned most);
