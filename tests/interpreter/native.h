// The BPF program's interpreter, compiled for this CPU. It reads a stopped child process, and gets
// its steps from the recorder's own table of code.
#pragma once

#include "tests/interpreter/tracee.h"

// Begins a burst at the child's general registers. With `all_known`, the interpreter is given the
// others too.
struct machine_state *native_begin(pid_t pid, struct cpu_registers *registers, bool all_known);

// Runs one instruction, with all its repetitions. False once the burst is over.
bool native_run_instruction(void);

// Prints each known register, flag and byte of memory in which the interpreter differs from the
// child, and returns their number. `undefined` has the bits of the flags not to compare.
unsigned native_count_differences(uint64_t undefined);

// Whether every register, and all memory that the burst has touched, is known.
bool native_knows_all(void);
