// What an x86-64 instruction does to the general registers and to memory, in the few forms that
// address arithmetic takes. Any other instruction only lists the registers that it overwrites.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Where an operand is. The registers have DWARF's numbers.
enum __attribute__((packed)) place {
    PLACE_AX,
    PLACE_DX,
    PLACE_CX,
    PLACE_BX,
    PLACE_SI,
    PLACE_DI,
    PLACE_BP,
    PLACE_SP,
    PLACE_R8,
    PLACE_R9,
    PLACE_R10,
    PLACE_R11,
    PLACE_R14 = 14,
    PLACE_REGISTERS = 16,
    PLACE_NONE = PLACE_REGISTERS,
    PLACE_MEMORY,
    PLACE_CONSTANT,
    PLACE_OTHER, // Such as a vector register.
};

enum __attribute__((packed)) effect_kind {
    EFFECT_OTHER,
    EFFECT_NOP,
    EFFECT_MOVE,        // target = source
    EFFECT_ADDRESS,     // target = the address of the memory operand (LEA)
    EFFECT_ADD,         // target += source
    EFFECT_SUBTRACT,    // target -= source
    EFFECT_MULTIPLY,    // target = source * constant
    EFFECT_SHIFT_RIGHT, // target >>= constant
    EFFECT_MASK,        // target &= constant
    EFFECT_CHOOSE,      // target = target or source (CMOV)
    EFFECT_COMPARE,
    EFFECT_PUSH,
    EFFECT_POP,
    EFFECT_LEAVE,
    // The next three go to `source`.
    EFFECT_CALL,
    EFFECT_JUMP,
    EFFECT_BRANCH,
    EFFECT_RETURN,
    EFFECT_TRAP,    // UD2. After one for WARN(), the kernel goes on.
    EFFECT_PADDING, // INT3.
};

struct memory_operand {
    uint64_t displacement; // With `relative`, the address itself.
    enum place base, index;
    enum place second; // The other base of MOVS and CMPS.
    uint8_t scale;
    uint16_t width;  // 0 if the instruction has no memory operand, or does not access it.
    bool relative;   // To the instruction pointer.
    bool per_thread; // It is in the FS or GS segment.
    bool is_float, reads, writes, repeats;
};

struct effect {
    uint64_t address;
    uint64_t constant;
    uint64_t bits; // The only bits of memory that it tests or changes, or 0 for all.
    struct memory_operand memory;
    uint16_t overwritten; // A bit for each register that it writes.
    enum effect_kind kind;
    enum place target, source;
    uint8_t length;
    uint8_t size; // Of the value that it moves or computes, in bytes.
};

// False if the bytes are no instruction.
bool effect_decode(const uint8_t *bytes, size_t size, uint64_t address, struct effect *effect);
