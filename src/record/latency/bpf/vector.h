// The operations on more than 8 bytes: string instructions, and the vector instructions with which
// compilers copy structs and the C library compares and searches. A vector is worked on as eight
// words, each with all its bytes at once.
#pragma once

#include "record/latency/bpf/integer.h"

#define EACH_BYTE UINT64_C(0x0101010101010101)
#define SIGN_BITS (0x80 * EACH_BYTE)

// The sign bit of each byte that is 0.
INLINE uint64_t zero_bytes(uint64_t word)
{
    return ~(((word & ~SIGN_BITS) + ~SIGN_BITS) | word) & SIGN_BITS;
}

// Packs the 8 sign bits into one byte.
INLINE uint64_t bits_of_signs(uint64_t word)
{
    return (word & SIGN_BITS) * UINT64_C(0x2040810204081) >> 56;
}

INLINE uint64_t bytes_of_signs(uint64_t word)
{
    return (word >> 7 & EACH_BYTE) * 0xff;
}

INLINE uint64_t lesser_bytes(uint64_t a, uint64_t b)
{
    const uint64_t low_bits_at_least = (a | SIGN_BITS) - (b & ~SIGN_BITS);
    const uint64_t at_least = bytes_of_signs((a & ~b) | (~(a ^ b) & low_bits_at_least));
    return (b & at_least) | (a & ~at_least);
}

INLINE uint64_t apply_truth_table(uint32_t table, uint64_t target, uint64_t a, uint64_t b)
{
    uint64_t value = 0;
#pragma GCC unroll 8
    for (unsigned row = 0; row < 8; row++)
        value |= -(uint64_t)(table >> row & 1) & (row & 4 ? target : ~target) & (row & 2 ? a : ~a) &
                 (row & 1 ? b : ~b);
    return value;
}

INLINE struct vector *vector_in(struct machine_state *machine, uint32_t slot)
{
    return &machine->vectors[slot % (ALL_SLOTS - SLOT_VECTOR0)];
}

// Copies a register to `machine->left` or `machine->right`, and returns its tag. A scalar becomes
// the first word.
GLOBAL uint32_t read_operand(struct machine_state *machine, uint32_t slot, int is_left)
{
    if (!machine)
        return 0;
    struct vector *operand = is_left ? &machine->left : &machine->right;
    const uint32_t tag = tag_of(machine, slot);
    if (slot >= SLOT_VECTOR0) {
        *operand = *vector_in(machine, slot);
        return tag;
    }
    *operand = (struct vector){.words = {machine->values[slot % SCALAR_SLOTS]},
                               .unknown = tag == UNKNOWN ? UINT64_MAX : 0};
    return tag == UNKNOWN ? 0 : tag;
}

INLINE void pick_lanes(struct machine_state *machine, uint64_t picks)
{
    uint64_t unknown = 0;
    for (unsigned i = 0; i < 4; i++, picks >>= 4) {
        const struct vector *from = picks & PICK_RIGHT ? &machine->right : &machine->left;
        const uint32_t kept = (uint32_t)(picks / PICK_ZERO & 1) - 1;
        machine->result.lanes[i] = from->lanes[picks % 4] & kept;
        unknown |= (from->unknown >> picks % 4 * 4 & kept & 0xf) << 4 * i;
    }
    machine->result.unknown = unknown;
}

// Sets `machine->result` from `machine->left` and `machine->right`.
GLOBAL int compute_vector(struct machine_state *machine, const struct step *step)
{
    if (!machine || !step)
        return true;
    const uint64_t *a = machine->left.words, *b = machine->right.words;
    uint64_t *result = machine->result.words;
    const uint64_t inverts = -(uint64_t)(step->variant & 1);
    uint64_t unknown = machine->left.unknown | machine->right.unknown;
    switch (step->operation) {
    case DO_VECTOR_PICK:
        pick_lanes(machine, (uint64_t)step->immediate);
        return false;
    case DO_VECTOR_BROADCAST: {
        const uint32_t size = step->variant;
        const uint64_t word = low_bytes(b[0], size) * (UINT64_MAX / low_bytes(UINT64_MAX, size));
        for (unsigned i = 0; i < 8; i++)
            result[i] = word;
        unknown = unknown & byte_bits(size) ? UINT64_MAX : 0;
        break;
    }
    case DO_VECTOR_LOGIC: {
        const struct vector *target = vector_in(machine, step->target);
        for (unsigned i = 0; i < 8; i++)
            result[i] = apply_truth_table(step->variant, target->words[i], a[i], b[i]);
        // The target is an input only if the two halves of the table differ.
        unknown |= step->variant >> 4 != (step->variant & 0xf) ? target->unknown : 0;
        break;
    }
    case DO_VECTOR_ADD: {
        // No carry may pass from one lane to the next.
        const uint64_t top = step->variant == sizeof(uint32_t) ? UINT64_C(1) << 31 : 0;
        for (unsigned i = 0; i < 8; i++)
            result[i] = ((a[i] & ~top) + (b[i] & ~top)) ^ ((a[i] ^ b[i]) & top);
        unknown = bytes_of_signs(~zero_bytes(unknown)); // One unknown byte spoils its word.
        break;
    }
    case DO_VECTOR_MINIMUM:
        for (unsigned i = 0; i < 8; i++)
            result[i] = lesser_bytes(a[i], b[i]);
        break;
    case DO_VECTOR_EQUAL:
        for (unsigned i = 0; i < 8; i++)
            result[i] = bytes_of_signs(zero_bytes(a[i] ^ b[i])) ^ inverts;
        break;
    case DO_VECTOR_DISJOINT:
        for (unsigned i = 0; i < 8; i++)
            result[i] = bytes_of_signs(zero_bytes(a[i] & b[i])) ^ inverts;
        break;
    default: // DO_VECTOR_MOVE and DO_VECTOR_SIGNS
        for (unsigned i = 0; i < 8; i++)
            result[i] = b[i];
    }
    machine->result.unknown = unknown;
    return false;
}

// Moves the chosen bytes of `machine->result` to the step's target.
GLOBAL int write_result(struct machine_state *machine, const struct step *step, uint64_t chosen,
                        uint32_t tag)
{
    if (!machine || !step)
        return true;
    const struct vector *result = &machine->result;
    if (step->target < SLOT_VECTOR0) {
        uint64_t signs = 0;
        for (unsigned i = 0; i < 8; i++)
            signs |= bits_of_signs(result->words[i]) << 8 * i;
        const bool picks = step->operation == DO_VECTOR_PICK;
        set_register(machine, step->target, picks ? step->size : sizeof(uint64_t), false,
                     picks ? result->words[0] : signs & chosen,
                     result->unknown & chosen ? UNKNOWN : tag);
        return false;
    }
    const uint64_t own = byte_bits(step->size);
    const uint64_t kept = (step->traits & STEP_ZEROES_UPPER ? 0 : ~own) |
                          (step->traits & STEP_ZEROES_MASKED ? 0 : own & ~chosen);
    struct vector *target = vector_in(machine, step->target);
    for (unsigned i = 0; i < 8; i++)
        target->words[i] = (target->words[i] & bytes_of_bits(kept >> 8 * i)) |
                           (result->words[i] & bytes_of_bits(chosen >> 8 * i));
    target->unknown = (target->unknown & kept) | (result->unknown & chosen);
    machine->tags[step->target % ALL_SLOTS] = (uint16_t)tag;
    return false;
}

GLOBAL int run_vector(struct machine_state *machine, const struct step *step, uint64_t address,
                      uint32_t address_tag)
{
    if (!machine || !step)
        return true;
    const bool is_masked = step->mask != SLOT_ZERO;
    if (is_masked && tag_of(machine, step->mask) == UNKNOWN)
        return end_burst(machine, END_UNKNOWN_STORE);
    const uint64_t mask = is_masked ? machine->values[step->mask % SCALAR_SLOTS] : UINT64_MAX;
    uint32_t tag = read_operand(machine, step->left, true);
    if (step->right != SLOT_MEMORY) {
        tag = later_tag(tag, read_operand(machine, step->right, false));
    } else if (address_tag == UNKNOWN) {
        machine->right.unknown = UINT64_MAX;
    } else {
        if (load_vector(machine, address, mask & byte_bits(step->memory_size)))
            return true;
        tag = later_tag(later_tag(tag, address_tag), machine->tags[SLOT_MEMORY]);
    }
    compute_vector(machine, step);
    const uint64_t chosen = mask & byte_bits(step->size);
    return step->target == SLOT_MEMORY ? store_vector(machine, address, chosen, tag)
                                       : write_result(machine, step, chosen, tag);
}

// Runs MOVS or STOS for at most one cache line. With more to do, it stays at the same instruction.
GLOBAL int run_string(struct machine_state *machine, const struct step *step)
{
    if (!machine || !step)
        return true;
    const bool copies = step->operation == DO_COPY_STRING, repeats = step->variant;
    const uint32_t tag =
        later_tag(later_tag(machine->tags[SLOT_DI], machine->tags[SLOT_SI] * copies),
                  machine->tags[SLOT_CX] * repeats);
    if (tag == UNKNOWN)
        return end_burst(machine, END_UNKNOWN_STORE);
    const uint64_t from = machine->values[SLOT_SI], to = machine->values[SLOT_DI];
    const uint64_t left = repeats ? machine->values[SLOT_CX] : 1, size = step->size ?: 1;
    if (!left)
        return false;
    uint64_t count = (LINE_BYTES - (copies ? from : to) % LINE_BYTES) / size;
    // A copy onto its own next bytes must go one element at a time.
    if (!count || (copies && to - from < LINE_BYTES))
        count = 1;
    count = count < left ? count : left;
    const uint32_t bytes = (uint32_t)(count * size);
    present_path_entry(machine)->address = (uint32_t)(copies ? from : to);
    if (copies) {
        if (!find_line_of_load(machine, from, bytes, tag) ||
            load_vector(machine, from, byte_bits(bytes)))
            return true;
        if (machine->last_load == machine->position && repeats)
            last_entry(machine)->successors[0] = (uint32_t)machine->ip;
        machine->result = machine->right;
        machine->values[SLOT_SI] += bytes;
    } else {
        const uint64_t word = low_bytes(machine->values[SLOT_AX], step->size) *
                              (UINT64_MAX / low_bytes(UINT64_MAX, step->size));
        for (unsigned i = 0; i < 8; i++)
            machine->result.words[i] = word;
        machine->result.unknown = machine->tags[SLOT_AX] == UNKNOWN ? UINT64_MAX : 0;
    }
    machine->values[SLOT_DI] += bytes;
    machine->values[SLOT_CX] -= repeats ? count : 0;
    machine->position += bytes / 8; // The CPU works ahead by about as much as for separate moves.
    if (count < left) {
        machine->values[SLOT_NEXT_IP] = machine->ip;
        machine->next_step--;
        machine->steps_left++;
    }
    return store_vector(machine, to, byte_bits(bytes), tag);
}

// The kernel's slab allocator runs this for every allocation.
GLOBAL int run_compare_exchange_16(struct machine_state *machine, uint64_t address)
{
    if (!machine || load_vector(machine, address, byte_bits(16)))
        return true;
    const uint32_t tag = later_tag(later_tag(machine->tags[SLOT_AX], machine->tags[SLOT_DX]),
                                   later_tag(machine->tags[SLOT_BX], machine->tags[SLOT_CX]));
    if (tag == UNKNOWN || machine->right.unknown)
        return end_burst(machine, END_UNKNOWN_STORE);
    const uint64_t low = machine->right.words[0], high = machine->right.words[1];
    const bool differs = low != machine->values[SLOT_AX] || high != machine->values[SLOT_DX];
    // It sets the zero flag and keeps the sign flag, and the two cannot both be held.
    const uint64_t sign = machine->flags[FLAG_RESULT] & UINT64_C(1) << 63;
    machine->flags[FLAG_RESULT] = differs ? sign | 1 : 0;
    machine->flag_tags[FLAG_RESULT] = (uint16_t)tag;
    machine->values[SLOT_AX] = low;
    machine->values[SLOT_DX] = high;
    machine->result.words[0] = machine->values[SLOT_BX];
    machine->result.words[1] = machine->values[SLOT_CX];
    machine->result.unknown = 0;
    return !differs && store_vector(machine, address, byte_bits(16), tag);
}

// Runs the operations from DO_COMPARE_EXCHANGE_16 on.
INLINE bool run_wide(struct machine_state *machine, const struct step *step, uint64_t address,
                     uint32_t address_tag)
{
    switch (step->operation) {
    case DO_COMPARE_EXCHANGE_16:
        return run_compare_exchange_16(machine, address);
    case DO_COPY_STRING:
    case DO_FILL_STRING:
        return run_string(machine, step);
    case DO_PREFETCH: // It makes a later load hit, and does not fault.
        if (address_tag != UNKNOWN)
            find_line_slowly(machine, address, false);
        machine->burst.end = END_NONE;
        return false;
    case DO_ZERO_UPPER: // No program goes on to use those zeros.
        for (unsigned i = 0; i < 16; i++)
            machine->vectors[i].unknown |= ~byte_bits(16);
        return false;
    default:
        return run_vector(machine, step, address, address_tag);
    }
}
