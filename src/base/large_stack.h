// Makes the program independent of `ulimit -s`. The limit itself is not changed: it may be a hard
// one, and a command that we start must inherit it.
#pragma once

#include <stdbool.h>

// Calls `function` in this thread, with at least the usual 8 MB of stack. Threads that are started
// from now on get as much. Fails with errno if there is no memory for the stack.
bool large_stack_call(void (*function)(void *context), void *context);
