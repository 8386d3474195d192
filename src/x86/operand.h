// The memory operand of an x86 instruction, in terms of the registers that a sample has.
#pragma once

#include <Zydis/Zydis.h>

#include "memlens/event.h"
#include "memlens/sample.h"

// x86's numbers for PERF_SAMPLE_REGS_USER. A recording must read on any machine, so they are ours.
#define REGISTER_FLAGS 9
#define TIMER_REGISTERS 0xff03ff // The general ones, the instruction pointer and the flags.

struct operand {
    int64_t displacement;
    uint8_t base, index; // perf's numbers for them, or one of operand.c's own.
    uint8_t scale, size;
    uint8_t overwritten; // The base or index register, if the instruction changes it.
    bool computable, narrow;
    bool writes, locked, divides;
    bool chases; // What it loads replaces `overwritten`.
};

// `memory` is one of `operands`.
struct operand operand_describe(const ZydisDecodedInstruction *decoded,
                                const ZydisDecodedOperand *operands,
                                const ZydisDecodedOperand *memory);

// `raw` has TIMER_REGISTERS. `next` is the address after the instruction, and `done` is whether it
// has run.
void operand_apply(const struct operand *operand, const struct raw_sample *raw, uint64_t next,
                   bool done, struct sample *sample);
