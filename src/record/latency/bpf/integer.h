// Arithmetic on general registers, and the flags that it sets.
#pragma once

#include "record/latency/bpf/memory.h"

// What an operation gives. The step says which of the flags it really sets.
struct outcome_of_step {
    uint64_t value, tag;
    uint64_t carry, overflow;
    uint64_t result; // As for FLAG_RESULT.
};

INLINE uint32_t bits_unused(const struct step *step)
{
    return (64 - 8U * step->size) & 63;
}

INLINE uint64_t left_of(const struct machine_state *machine, const struct step *step)
{
    return machine->values[step->left % SCALAR_SLOTS] >> (step->traits & STEP_HIGH_LEFT) * 2;
}

INLINE uint64_t right_of(const struct machine_state *machine, const struct step *step)
{
    return machine->values[step->right % SCALAR_SLOTS] >> (step->traits & STEP_HIGH_RIGHT);
}
_Static_assert(STEP_HIGH_LEFT * 2 == 8 && STEP_HIGH_RIGHT == 8, "the bits double as shifts");

INLINE uint32_t tag_of(const struct machine_state *machine, uint32_t slot)
{
    return machine->tags[slot % ALL_SLOTS];
}

// A write of 1 or 2 bytes keeps the rest of the register.
INLINE void set_register(struct machine_state *machine, uint32_t slot, uint32_t size, bool high,
                         uint64_t value, uint32_t tag)
{
    slot %= SCALAR_SLOTS;
    value = low_bytes(value, size);
    if (size < sizeof(uint32_t)) {
        const uint32_t shift = high ? 8 : 0;
        value = value << shift | (machine->values[slot] & ~(low_bytes(UINT64_MAX, size) << shift));
        tag = later_tag(tag, machine->tags[slot]);
    }
    machine->values[slot] = value;
    machine->tags[slot] = (uint16_t)tag;
}

INLINE bool set_target(struct machine_state *machine, const struct step *step, uint64_t address,
                       uint64_t value, uint32_t tag)
{
    if (step->target == SLOT_MEMORY)
        return store_scalar(machine, address, step->size, value, tag);
    set_register(machine, step->target, step->size, step->traits & STEP_HIGH_TARGET, value, tag);
    return false;
}

INLINE void set_flags(struct machine_state *machine, const struct step *step,
                      const struct outcome_of_step *outcome)
{
    const uint64_t values[FLAG_COUNT] = {outcome->carry, outcome->overflow, outcome->result};
    const uint32_t sets = step->sets_flags, spoils = step->spoils_flags;
#pragma GCC unroll 3
    for (unsigned flag = 0; flag < FLAG_COUNT; flag++) {
        if (sets >> flag & 1) {
            machine->flags[flag] = values[flag];
            machine->flag_tags[flag] = (uint16_t)outcome->tag;
        } else if (spoils >> flag & 1) {
            machine->flag_tags[flag] = UNKNOWN;
        }
    }
}

// A condition is the low nibble of a Jcc opcode. Each odd one is the opposite of the one before.
INLINE bool condition_holds(const struct machine_state *machine, uint32_t condition)
{
    const uint64_t carry = machine->flags[FLAG_CARRY], overflow = machine->flags[FLAG_OVERFLOW];
    const uint64_t result = machine->flags[FLAG_RESULT], sign = result >> 63;
    const uint64_t zero = ((result | -result) >> 63) ^ 1, less = sign ^ overflow;
    const uint64_t all = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
                         less << 6 | (less | zero) << 7;
    return (all >> (condition / 2 & 7) ^ condition) & 1;
}

INLINE uint32_t condition_tag(const struct machine_state *machine, uint32_t condition)
{
    // For each flag, a bit for each pair of conditions that reads it.
    const uint32_t pair = condition / 2 & 7, carry = 0x0a, overflow = 0xc1, result = 0xdc;
    return later_tag(later_tag(machine->flag_tags[FLAG_CARRY] & -(carry >> pair & 1),
                               machine->flag_tags[FLAG_OVERFLOW] & -(overflow >> pair & 1)),
                     machine->flag_tags[FLAG_RESULT] & -(result >> pair & 1));
}

// The next two take operands that were moved to the top of the word, so the flags come out the same
// for every size.
INLINE void add(uint64_t a, uint64_t b, uint64_t carry, struct outcome_of_step *outcome)
{
    const uint64_t sum = outcome->result = a + b + carry;
    outcome->carry = ((a & b) | ((a | b) & ~sum)) >> 63;
    outcome->overflow = (~(a ^ b) & (a ^ sum)) >> 63;
}

INLINE void subtract(uint64_t a, uint64_t b, uint64_t borrow, struct outcome_of_step *outcome)
{
    const uint64_t difference = outcome->result = a - b - borrow;
    outcome->carry = ((~a & b) | (~(a ^ b) & difference)) >> 63;
    outcome->overflow = ((a ^ b) & (a ^ difference)) >> 63;
}

INLINE uint32_t shift_count(const struct step *step, uint64_t right)
{
    return (uint32_t)right & (step->size == sizeof(uint64_t) ? 63 : 31);
}

// A shift by 0 leaves the flags alone. Whether a shift by an unknown count does so is not known.
INLINE bool shift_sets_flags(const struct step *step, uint64_t right, uint32_t right_tag)
{
    return shift_count(step, right) || right_tag == UNKNOWN;
}

// Sets the lower half as the value, and returns the upper half.
INLINE uint64_t multiply(uint64_t a, uint64_t b, uint32_t size, bool is_signed,
                         struct outcome_of_step *outcome)
{
    a = is_signed ? (uint64_t)sign_extended(a, size) : low_bytes(a, size);
    b = is_signed ? (uint64_t)sign_extended(b, size) : low_bytes(b, size);
    const uint64_t low = outcome->value = a * b;
    const uint64_t high =
        size == sizeof(uint64_t) ? multiply_high(a, b, is_signed) : low >> (8 * size & 63);
    const uint64_t if_it_fits = is_signed ? (uint64_t)(sign_extended(low, size) >> 63) : 0;
    outcome->carry = outcome->overflow = low_bytes(high ^ if_it_fits, size) != 0;
    return high;
}

// The results are unknown if the dividend does not fit in 64 bits, or the divisor is 0.
INLINE void divide(struct machine_state *machine, const struct step *step, uint64_t divisor,
                   struct outcome_of_step *outcome)
{
    const bool is_signed = step->operation == DO_DIVIDE_SIGNED;
    const uint64_t low = machine->values[SLOT_AX], high = machine->values[SLOT_DX];
    const uint64_t dividend = step->size == sizeof(uint64_t) ? low : high << 32 | (uint32_t)low;
    divisor =
        is_signed ? (uint64_t)sign_extended(divisor, step->size) : low_bytes(divisor, step->size);
    const uint64_t dividend_sign = is_signed ? -(dividend >> 63) : 0;
    const uint64_t divisor_sign = is_signed ? -(divisor >> 63) : 0;
    const uint64_t a = (dividend ^ dividend_sign) - dividend_sign;
    const uint64_t b = (divisor ^ divisor_sign) - divisor_sign;
    const uint64_t quotient = b ? a / b : 0, quotient_sign = dividend_sign ^ divisor_sign;
    outcome->value = (quotient ^ quotient_sign) - quotient_sign;
    outcome->tag = !b || (step->size == sizeof(uint64_t) && high != dividend_sign)
                       ? UNKNOWN
                       : later_tag((uint32_t)outcome->tag, machine->tags[SLOT_DX]);
    set_register(machine, SLOT_DX, step->size, false, dividend - outcome->value * divisor,
                 (uint32_t)outcome->tag);
}

// Runs the operations from DO_ADD_CARRY to DO_COMPARE_EXCHANGE.
GLOBAL int run_rare_integer(struct machine_state *machine, const struct step *step,
                            uint64_t address)
{
    if (!machine || !step)
        return true;
    const uint32_t size = step->size, bits = 8 * size, unused = bits_unused(step);
    const uint64_t a = low_bytes(left_of(machine, step), size);
    const uint64_t b = low_bytes(right_of(machine, step), size);
    const uint32_t a_tag = tag_of(machine, step->left), b_tag = tag_of(machine, step->right);
    const uint32_t count = shift_count(step, b), within = (uint32_t)b & (bits - 1) & 63;
    const bool high_right = step->traits & STEP_HIGH_RIGHT;
    struct outcome_of_step out = {.tag = later_tag(a_tag, b_tag)};
    bool sets_flags = true;
    switch (step->operation) {
    case DO_ADD_CARRY:
    case DO_SUBTRACT_BORROW:
        if (step->operation == DO_ADD_CARRY)
            add(a << unused, b << unused, machine->flags[FLAG_CARRY] << unused, &out);
        else
            subtract(a << unused, b << unused, machine->flags[FLAG_CARRY] << unused, &out);
        out.value = out.result >> unused;
        out.tag = later_tag((uint32_t)out.tag, machine->flag_tags[FLAG_CARRY]);
        break;
    case DO_AND_NOT:
        out.value = ~a & b;
        break;
    case DO_ROTATE_LEFT:
        out.value = a << within | a >> ((bits - within) & 63);
        out.carry = out.value & 1;
        sets_flags = shift_sets_flags(step, b, b_tag);
        break;
    case DO_ROTATE_RIGHT:
        out.value = a >> within | a << ((bits - within) & 63);
        out.carry = out.value << unused >> 63;
        sets_flags = shift_sets_flags(step, b, b_tag);
        break;
    case DO_SHIFT_IN_LEFT:
    case DO_SHIFT_IN_RIGHT: {
        const uint64_t in = low_bytes(machine->values[step->variant % SCALAR_SLOTS], size);
        const uint32_t rest = (bits - count) & 63;
        const bool left = step->operation == DO_SHIFT_IN_LEFT;
        out.value = !count ? a : left ? a << count | in >> rest : a >> count | in << rest;
        out.carry = a >> (left ? rest : (count - 1) & 63) & 1;
        out.tag = later_tag((uint32_t)out.tag, tag_of(machine, step->variant));
        sets_flags = shift_sets_flags(step, b, b_tag);
        break;
    }
    case DO_MULTIPLY_WIDE:
    case DO_MULTIPLY_WIDE_SIGNED: {
        const uint64_t high = multiply(a, b, size, step->operation != DO_MULTIPLY_WIDE, &out);
        set_register(machine, step->variant, size, false, out.value, (uint32_t)out.tag);
        out.value = high;
        break;
    }
    case DO_DIVIDE:
    case DO_DIVIDE_SIGNED:
        divide(machine, step, b, &out);
        break;
    case DO_BIT_TEST:
    case DO_BIT_SET:
    case DO_BIT_CLEAR:
    case DO_BIT_FLIP: {
        const uint64_t bit = UINT64_C(1) << within;
        out.carry = a >> within & 1;
        out.value = step->operation == DO_BIT_SET     ? a | bit
                    : step->operation == DO_BIT_CLEAR ? a & ~bit
                                                      : a ^ bit;
        break;
    }
    case DO_LOWEST_BIT:
    case DO_HIGHEST_BIT:
        out.result = b != 0;
        set_flags(machine, step, &out);
        // With no bit set, the target stays as it was.
        if (!b && b_tag != UNKNOWN)
            return false;
        out.value = step->operation == DO_LOWEST_BIT ? trailing_zeros(b) : bit_width(b) - 1;
        sets_flags = false;
        break;
    case DO_TRAILING_ZEROS:
        out.value = b ? trailing_zeros(b) : bits;
        out.carry = !b;
        break;
    case DO_LEADING_ZEROS:
        out.value = bits - bit_width(b);
        out.carry = !b;
        break;
    case DO_COUNT_ONES:
        out.value = count_ones(b);
        break;
    case DO_KEEP_LOW_BITS:
        out.carry = (uint8_t)b >= bits;
        out.value = out.carry ? a : a & ((UINT64_C(1) << within) - 1);
        break;
    case DO_CLEAR_LOWEST_BIT:
        out.value = b & (b - 1);
        out.carry = !b;
        break;
    case DO_MASK_LOWEST_BIT:
        out.value = b ^ (b - 1);
        out.carry = !b;
        break;
    case DO_TEST_MASKS:
        out.value = (a | b) != 0;
        out.carry = !low_bytes(~(a | b), size);
        break;
    case DO_SWAP_BYTES:
        out.value = __builtin_bswap64(b) >> unused;
        break;
    case DO_EXCHANGE:
        // One operand is a register. Write the other last, since that may end the burst.
        if (step->right == SLOT_MEMORY) {
            set_target(machine, step, address, b, b_tag);
            return store_scalar(machine, address, size, a, a_tag);
        }
        set_register(machine, step->right, size, high_right, a, a_tag);
        return set_target(machine, step, address, b, b_tag);
    case DO_EXCHANGE_ADD:
        add(a << unused, b << unused, 0, &out);
        out.value = a + b;
        set_register(machine, step->right, size, high_right, a, a_tag);
        break;
    default: { // DO_COMPARE_EXCHANGE
        out.tag = later_tag(a_tag, machine->tags[SLOT_AX]);
        subtract(machine->values[SLOT_AX] << unused, a << unused, 0, &out);
        set_flags(machine, step, &out);
        if (out.result || out.tag == UNKNOWN)
            set_register(machine, SLOT_AX, size, false, a, (uint32_t)out.tag);
        if (out.result && out.tag != UNKNOWN)
            return false;
        return set_target(machine, step, address, b, later_tag((uint32_t)out.tag, b_tag));
    }
    }
    out.result = out.value << unused;
    if (sets_flags)
        set_flags(machine, step, &out);
    return set_target(machine, step, address, out.value, (uint32_t)out.tag);
}
