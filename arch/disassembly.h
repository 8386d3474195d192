// Machine code as text.
#pragma once

#include "memlens/backend.h"

// Whether an x86-64 function leaves the stack pointer alone, so that its return address stays on
// top.
bool code_is_frameless(const struct code *code);

// Gives each instruction with its offset in the function, in AT&T syntax. `arch` is as `uname -m`
// prints it, or NULL. For one that is not x86 it gives none.
void disassemble(const struct code *code, const char *arch,
                 void (*take)(void *context, uint64_t offset, const char *text), void *context);
