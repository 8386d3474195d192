// One x86-64 instruction, in the form that the interpreter of `record --latency` runs. A step
// depends only on the instruction's bytes, and not on its address. The BPF program includes this
// header too.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Every scalar operand is a slot of one array, so the interpreter reads all kinds in the same way.
enum slot {
    SLOT_AX, // The general registers, in the order of their encodings.
    SLOT_CX,
    SLOT_DX,
    SLOT_BX,
    SLOT_SP,
    SLOT_BP,
    SLOT_SI,
    SLOT_DI,
    SLOT_K0 = 16, // The eight mask registers of AVX-512.
    SLOT_ZERO = 24,
    SLOT_IMMEDIATE,
    SLOT_MEMORY,
    SLOT_NEXT_IP,
    SLOT_FS_BASE,
    SLOT_GS_BASE,
    SLOT_SYSTEM_FLAGS, // What PUSHF pushes. The kernel saves its interrupt flag that way.
    SLOT_DISCARD,      // The target of an instruction that only sets flags.
    SCALAR_SLOTS,
    SLOT_VECTOR0 = SCALAR_SLOTS, // The 32 vector registers.
    ALL_SLOTS = 64,
};

// Unless a comment says otherwise, `target` becomes `left` OPERATION `right`.
enum operation {
    // Any instruction that is not listed below. What it writes becomes unknown: its flags, its
    // memory, and the slots in the bytes of `immediate`. Each byte is a slot plus one. Its first
    // inputs are in `left`, `right` and `mask`.
    DO_OTHER,
    DO_STOP, // A system call or the like, which a burst cannot follow.

    DO_MOVE, // Extends `right` from `right_size` bytes with zeros.
    DO_MOVE_SIGNED,
    DO_LEA,
    DO_ADD,
    DO_SUBTRACT,
    DO_AND,
    DO_OR,
    DO_XOR,
    DO_BRANCH, // Like DO_JUMP, if the condition `variant` holds.
    DO_JUMP,   // To `left` plus `right`.
    DO_CALL,
    DO_RETURN,
    DO_PUSH,
    DO_POP,
    DO_MOVE_IF,
    DO_SET_IF,
    DO_SHIFT_LEFT,
    DO_SHIFT_RIGHT,
    DO_SHIFT_SIGNED,
    DO_MULTIPLY,

    // The rarer ones begin here.
    DO_ADD_CARRY,
    DO_SUBTRACT_BORROW,
    DO_AND_NOT,
    DO_ROTATE_LEFT,
    DO_ROTATE_RIGHT,
    DO_SHIFT_IN_LEFT,  // SHLD: the bits of slot `variant` are shifted in.
    DO_SHIFT_IN_RIGHT, // SHRD.
    DO_MULTIPLY_WIDE,  // The upper half goes to `target`, and the lower to slot `variant`.
    DO_MULTIPLY_WIDE_SIGNED,
    DO_DIVIDE,
    DO_DIVIDE_SIGNED,
    DO_BIT_TEST,
    DO_BIT_SET,
    DO_BIT_CLEAR,
    DO_BIT_FLIP,
    DO_LOWEST_BIT,  // BSF.
    DO_HIGHEST_BIT, // BSR.
    DO_TRAILING_ZEROS,
    DO_LEADING_ZEROS,
    DO_COUNT_ONES,
    DO_KEEP_LOW_BITS,    // BZHI.
    DO_CLEAR_LOWEST_BIT, // BLSR.
    DO_MASK_LOWEST_BIT,  // BLSMSK.
    DO_TEST_MASKS,       // KORTEST.
    DO_SWAP_BYTES,
    DO_EXCHANGE,
    DO_EXCHANGE_ADD,
    DO_COMPARE_EXCHANGE,

    // Those that work on more than 8 bytes begin here.
    DO_COMPARE_EXCHANGE_16,
    DO_COPY_STRING, // With a REP prefix if `variant` is 1, like the next.
    DO_FILL_STRING,
    DO_PREFETCH,
    DO_ZERO_UPPER,
    DO_VECTOR_MOVE,
    DO_VECTOR_PICK,      // Makes four lanes. `immediate` has an enum pick for each, in 4 bits.
    DO_VECTOR_BROADCAST, // Repeats the first `variant` bytes of `right`.
    DO_VECTOR_LOGIC,     // Any bitwise function: `variant` is its truth table, as in VPTERNLOG.
    DO_VECTOR_ADD,       // In lanes of `variant` bytes, which is 4 or 8.
    DO_VECTOR_MINIMUM,   // Of unsigned bytes.
    DO_VECTOR_EQUAL,     // Compares bytes. `variant` 1 inverts the result, as for the next.
    DO_VECTOR_DISJOINT,  // Whether two bytes have no bit in common.
    DO_VECTOR_SIGNS,     // PMOVMSKB.
    OPERATION_COUNT,
};

// Where DO_VECTOR_PICK takes a lane of 4 bytes from. The first two stand for four lanes each.
enum pick {
    PICK_LEFT,
    PICK_RIGHT = 4,
    PICK_ZERO = 8,
};

// The interpreter keeps these three. The last stands for both the zero flag and the sign flag.
enum flag {
    FLAG_CARRY,
    FLAG_OVERFLOW,
    FLAG_RESULT,
    FLAG_COUNT,
};

// Bits of a step's `traits`.
enum {
    STEP_READS = 1 << 0, // Its memory operand.
    STEP_WRITES = 1 << 1,
    STEP_HIGH_LEFT = 1 << 2, // That operand is AH, CH, DH or BH.
    STEP_HIGH_RIGHT = 1 << 3,
    STEP_HIGH_TARGET = 1 << 4,
    STEP_BIT_STRING = 1 << 5,   // `right` numbers a bit anywhere from its memory operand on.
    STEP_ZEROES_UPPER = 1 << 6, // The rest of a vector target becomes 0.
    STEP_ZEROES_MASKED = 1 << 7,
};

struct step {
    int64_t immediate;
    // The memory operand is at segment + base + (index << scale) + displacement.
    int32_t displacement;
    uint8_t segment, base, index, scale;
    uint8_t memory_size;
    uint8_t operation, variant, traits;
    uint8_t length;
    uint8_t size, right_size; // In bytes. The first is that of the operation.
    uint8_t target, left, right;
    uint8_t mask;                     // The slot that selects a vector's bytes, or SLOT_ZERO.
    uint8_t sets_flags, spoils_flags; // A bit for each enum flag. A spoiled one becomes unknown.
    // The interpreter does not read the rest. They are for estimating how long the code takes.
    uint8_t cycles; // From its inputs to its result, apart from any load.
    bool is_locked;
    uint8_t unused;
};

// Whether it has a fixed target, which is then `immediate` bytes after its end.
static inline bool step_is_direct(const struct step *step)
{
    return step->left == SLOT_NEXT_IP;
}
