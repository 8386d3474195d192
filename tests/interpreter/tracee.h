// A child process that runs one instruction at a time, for comparing the interpreter with the CPU.
#pragma once

#include "record/latency/bpf/machine.h"

#include <sys/types.h>
#include <sys/user.h>

struct cpu_registers {
    struct user_regs_struct general;
    uint64_t masks[8];
    uint8_t vectors[32][LINE_BYTES];
};

// The general register of a slot.
unsigned long long *general_register(struct user_regs_struct *registers, unsigned slot);

// How many vector registers this CPU has, and how many bytes each has.
unsigned vector_count(void);
unsigned vector_size(void);

// Each of these aborts if ptrace fails.
void tracee_get(pid_t pid, struct cpu_registers *registers);
void tracee_set(pid_t pid, const struct cpu_registers *registers);

// Returns the signal that stopped it, which is SIGTRAP unless the instruction faulted, or 0 if it
// has ended.
int tracee_step(pid_t pid);
