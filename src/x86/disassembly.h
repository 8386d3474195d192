// Machine code as text.
#pragma once

#include "memlens/backend.h"

// Whether an x86-64 function leaves the stack pointer alone, so that its return address stays on
// top.
bool code_is_frameless(const struct code *code);

struct disassembled {
    uint64_t offset;  // In the function.
    const char *text; // In AT&T syntax.
    bool leaves;      // It is a call or jump to another function.
    uint64_t target;  // Then that function's offset from the start of this one.
};

// `arch` is as `uname -m` prints it, or NULL. For one that is not x86 it gives no instruction.
void disassemble(const struct code *code, const char *arch,
                 void (*take)(void *context, const struct disassembled *each), void *context);
