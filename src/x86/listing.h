// One x86 function, decoded forwards from its first byte: backwards, most bytes have several
// readings.
#pragma once

#include "memlens/backend.h"
#include "x86/operand.h"

enum flow {
    FLOW_ON,     // To the next instruction.
    FLOW_BRANCH, // To the next, or to its target.
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_END, // A return, a trap, or padding that nothing reaches.
};

enum access {
    ACCESS_NONE,
    ACCESS_LOAD,
    ACCESS_STORE,
};

#define NO_CONDITION 16 // Lower values are the low nibble of a Jcc opcode.

#define NO_JUMP INT32_MIN

struct instruction {
    uint32_t offset;
    uint8_t length;
    uint8_t flow, access, condition;
    bool repeats; // A string instruction with a REP prefix.
    bool fuses;   // Intel CPUs macro-fuse it with a following branch.
    bool is_nop : 1;
    bool unmasks : 1; // STI or POPF, which may turn interrupts on.
    bool direct;      // It has a `target`.
    // The jumps to one instruction form a list. Each link is a distance in instructions, or
    // NO_JUMP.
    int32_t first_jump, next_jump;
    int32_t target;         // As an offset, maybe outside the function.
    uint32_t written;       // As from operand_registers_written().
    struct operand operand; // If it has an access.
};

// Decodes one x86-64 instruction, which lies at `offset` in its function. It has no jumps to it.
bool instruction_decode(const uint8_t *bytes, size_t size, uint32_t offset,
                        struct instruction *instruction);

struct listing;

struct listing *listing_create(const struct code *code, bool wide);
void listing_destroy(struct listing *listing);

// The one that holds this byte, or NULL where the function could not be decoded so far.
const struct instruction *listing_around(const struct listing *listing, uint64_t offset);

// The one at the bytes before it, or NULL at the start of its function.
static inline const struct instruction *instruction_before(const struct instruction *instruction)
{
    return instruction->offset ? instruction - 1 : NULL;
}

// The jumps and branches of its function that lead to it, one at a time. NULL at the end.
static inline const struct instruction *instruction_first_jump(const struct instruction *target)
{
    return target->first_jump == NO_JUMP ? NULL : target + target->first_jump;
}

static inline const struct instruction *instruction_next_jump(const struct instruction *jump)
{
    return jump->next_jump == NO_JUMP ? NULL : jump + jump->next_jump;
}

// Whether a branch is taken, or not, with this word of flags. Without a condition it may go either
// way.
bool instruction_may_go(const struct instruction *branch, uint64_t word, bool taken);

// The functions that have been decoded, each once. Several threads may use it at once.
struct listings;

struct listings *listings_create(void);
void listings_destroy(struct listings *listings);

// A function is known by the address of its bytes. The result lives as long as `listings`.
const struct listing *listings_find(struct listings *listings, const struct code *code, bool wide);
