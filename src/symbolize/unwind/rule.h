// How to get from one frame to its caller's: a row of DWARF's call frame information.
#pragma once

#include "symbolize/common/elf_file.h"

#include <string.h>

// DWARF's numbers for the registers of x86-64.
enum {
    UNWIND_BX = 3,
    UNWIND_BP = 6,
    UNWIND_SP = 7,
    UNWIND_R12 = 12,
    UNWIND_R15 = 15,
    UNWIND_IP = 16, // In a rule, the return address.
    UNWIND_REGISTERS,
};

// The CFA, or canonical frame address, is the stack pointer before the call that made the frame.
enum recovery_kind {
    RECOVER_UNCHANGED,
    RECOVER_UNDEFINED,
    RECOVER_AT_CFA,        // It is stored at the CFA plus `number`.
    RECOVER_CFA,           // It is the CFA plus `number`.
    RECOVER_REGISTER,      // It is the register `base` plus `number`.
    RECOVER_AT_EXPRESSION, // It is stored at the result of an expression.
    RECOVER_EXPRESSION,    // It is that result.
};

// How to find the value that a register had in the caller.
struct recovery {
    uint8_t kind; // An enum recovery_kind.
    uint8_t base;
    int32_t number; // For an expression, the offset in the rule's `section` of its length.
};

struct unwind_rule {
    struct span section;
    struct recovery cfa, registers[UNWIND_REGISTERS];
    uint32_t changed; // A bit for each register that is not RECOVER_UNCHANGED.
    bool signal;      // The caller was interrupted, and made no call.
};

// A thread's registers, and a copy of the top of its stack.
struct unwind_state {
    uint64_t registers[UNWIND_REGISTERS]; // By DWARF's numbers.
    uint32_t known;                       // A bit for each.
    uint64_t stack_address;               // Of the first byte of `stack`.
    struct span stack;
};

// These two return false for a value that is not known.
static inline bool unwind_state_register(const struct unwind_state *state, uint64_t number,
                                         uint64_t *value)
{
    if (number >= UNWIND_REGISTERS || !(state->known >> number & 1))
        return false;
    *value = state->registers[number];
    return true;
}

static inline bool unwind_state_load(const struct unwind_state *state, uint64_t address,
                                     uint64_t *value)
{
    const uint64_t offset = address - state->stack_address;
    if (offset >= state->stack.size || state->stack.size - offset < sizeof *value)
        return false;
    memcpy(value, state->stack.bytes + offset, sizeof *value);
    return true;
}
