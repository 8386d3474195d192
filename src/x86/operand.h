// The memory operand of an x86 instruction, in terms of the registers that a sample has.
#pragma once

#include <Zydis/Zydis.h>

#include "memlens/event.h"
#include "memlens/sample.h"

// x86's numbers for PERF_SAMPLE_REGS_USER. A recording must read on any machine, so they are ours.
#define REGISTER_IP 8
#define REGISTER_FLAGS 9
#define FLAG_RESUME (1 << 16)    // The instruction has faulted, and is about to run again.
#define TIMER_REGISTERS 0xff03ff // The general ones, the instruction pointer and the flags.

// In place of a data address, a recording may have a token for the value that a load has fetched.
// Every token has this as its highest bit, so it cannot be mistaken for an address.
#define VALUE_TOKEN (UINT64_C(1) << 62)

// The flags of the interrupted code, for a timer's sample with this attr. False, with `flags` left
// alone, if it has none.
bool sample_flags(const struct perf_event_attr *attr, const struct raw_sample *raw,
                  uint64_t *flags);

struct operand {
    int64_t displacement;
    uint8_t base, index; // perf's numbers for them, or one of operand.c's own.
    uint8_t scale, size;
    uint8_t overwritten; // The base or index register, if the instruction changes it.
    bool computable, narrow;
    bool writes; // In a listing, also for a load whose address is stored to right after it.
    bool locked, divides;
    bool chases; // What it loads replaces `overwritten`.
};

// Whether it is a division or a square root.
bool mnemonic_divides(ZydisMnemonic mnemonic);

// For an instruction that has a memory operand: whether it is atomic.
static inline bool instruction_locks_memory(const ZydisDecodedInstruction *decoded)
{
    return decoded->attributes & ZYDIS_ATTRIB_HAS_LOCK || decoded->mnemonic == ZYDIS_MNEMONIC_XCHG;
}

// A bit for each general register that the instruction writes, by perf's numbers.
uint32_t operand_registers_written(const ZydisDecodedInstruction *decoded,
                                   const ZydisDecodedOperand *operands);

// Whether two operands have the same address, if only the registers in `changed` were written
// between them. Their instructions end `distance` bytes apart.
bool operand_has_same_address(const struct operand *first, const struct operand *second,
                              uint32_t changed, int64_t distance);

// `memory` is one of `operands`.
struct operand operand_describe(const ZydisDecodedInstruction *decoded,
                                const ZydisDecodedOperand *operands,
                                const ZydisDecodedOperand *memory);

// The address that it accesses. If the instruction is `done` and has overwritten a register of the
// address, it is that register instead. `raw` has TIMER_REGISTERS, and `next` is the address after
// the instruction.
uint64_t operand_evaluate(const struct operand *operand, const struct raw_sample *raw,
                          uint64_t next, bool done);

// Fills in the sample's access. `evaluated` is from operand_evaluate(), or NULL if it is unknown.
void operand_apply(const struct operand *operand, const uint64_t *evaluated, bool done,
                   struct sample *sample);

// Whether the result of operand_evaluate() is a register, and no address.
bool operand_is_overwritten(const struct operand *operand, bool done);
