// A thread's registers, and a copy of the top of its stack.
#pragma once

#include "symbolize/unwind/rule.h"

#include <string.h>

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
