// Runs one instruction. The common operations are here, in one function, since a call costs a BPF
// program more than most of them do.
#pragma once

#include "record/latency/bpf/vector.h"

// reading.h defines the next two for BPF.

// Sets `known` to the block of the code at `ip`, or ends the burst.
INLINE bool find_block(struct machine_state *machine, struct known_code *known);

INLINE const struct step *step_at(uint32_t index);

INLINE struct known_code *known_code_at(struct machine_state *machine)
{
    return &machine->code[(machine->ip * UINT64_C(0x9e3779b97f4a7c15) >> 40) % CODE_SLOTS];
}

GLOBAL int check_code(struct machine_state *machine)
{
    return !machine || find_block(machine, known_code_at(machine));
}

// Makes the steps at `ip` the next to run.
INLINE bool enter_block(struct machine_state *machine)
{
    const struct known_code *known = known_code_at(machine);
    if ((known->ip != (uint32_t)machine->ip || known->epoch != machine->epoch) &&
        check_code(machine))
        return true;
    machine->next_step = known->block / BLOCK_STEPS_LIMIT;
    machine->steps_left = known->block % BLOCK_STEPS_LIMIT;
    return false;
}

// Times the step's load. For an integer operation, it also puts the value in SLOT_MEMORY.
INLINE bool load_operand(struct machine_state *machine, const struct step *step, uint64_t address,
                         uint32_t address_tag)
{
    if (address_tag == UNKNOWN) {
        machine->tags[SLOT_MEMORY] = UNKNOWN;
        return false;
    }
    const uint32_t size = step->memory_size;
    struct line *line = find_line_of_load(machine, address, size, address_tag);
    if (!line)
        return true;
    struct piece piece = read_piece(line, address, size);
    if (address % LINE_BYTES + size > LINE_BYTES && size <= sizeof(uint64_t)) {
        if (load_piece(machine, address, size))
            return true;
        piece = machine->piece;
    }
    machine->values[SLOT_MEMORY] = piece.value;
    machine->tags[SLOT_MEMORY] =
        (uint16_t)(piece.unknown ? UNKNOWN : later_tag(piece.tag, address_tag));
    return false;
}

GLOBAL int run_other(struct machine_state *machine, const struct step *step, uint64_t address)
{
    if (!machine || !step)
        return true;
    uint64_t written = (uint64_t)step->immediate;
    for (unsigned i = 0; i < sizeof written && written; i++, written >>= 8) {
        const uint32_t slot = (uint32_t)(written - 1) % ALL_SLOTS;
        if (slot >= SLOT_VECTOR0)
            vector_in(machine, slot)->unknown = UINT64_MAX;
        else
            machine->tags[slot] = UNKNOWN;
    }
    set_flags(machine, step, &(struct outcome_of_step){0});
    machine->result.unknown = UINT64_MAX;
    return step->traits & STEP_WRITES &&
           store_vector(machine, address, byte_bits(step->memory_size), 0);
}

GLOBAL int trace_call(struct machine_state *machine, enum trace_kind kind, uint64_t return_address,
                      uint64_t stack_slot)
{
    struct trace_entry *entry = machine ? add_trace_entry(machine) : NULL;
    if (entry)
        *entry =
            (struct trace_entry){.ip = return_address, .address = stack_slot, .kind = kind & 3};
    return !entry;
}

INLINE bool push(struct machine_state *machine, const struct step *step, uint64_t value,
                 uint32_t tag)
{
    if (machine->tags[SLOT_SP] == UNKNOWN)
        return end_burst(machine, END_UNKNOWN_STORE);
    machine->values[SLOT_SP] -= sizeof value;
    if (!(step->traits & STEP_READS))
        present_path_entry(machine)->address = (uint32_t)machine->values[SLOT_SP];
    return store_scalar(machine, machine->values[SLOT_SP], sizeof value, value, tag);
}

// Runs DO_BRANCH, DO_JUMP, DO_CALL or DO_RETURN.
INLINE bool run_transfer(struct machine_state *machine, const struct step *step, uint64_t target,
                         uint32_t tag)
{
    const uint64_t next = machine->values[SLOT_NEXT_IP];
    if (step->operation == DO_BRANCH) {
        tag = condition_tag(machine, step->variant);
        target = condition_holds(machine, step->variant) ? target : next;
    }
    if (tag == UNKNOWN)
        return end_burst(machine, END_UNKNOWN_BRANCH);
    // The last load is this jump's own, or that of a comparison which the CPU may fuse with it.
    const uint32_t since_load = machine->position - machine->last_load;
    if (since_load == (step->operation == DO_BRANCH) && machine->last_load)
        last_entry(machine)->successors[since_load % 2] = (uint32_t)target;
    if (target != next)
        machine->steps_left = 0;
    machine->values[SLOT_NEXT_IP] = target;
    if (step->operation == DO_CALL)
        return push(machine, step, next, 0) ||
               (machine->traces_calls &&
                trace_call(machine, TRACE_CALL, next, machine->values[SLOT_SP]));
    if (step->operation != DO_RETURN)
        return false;
    const uint64_t stack_slot = machine->values[SLOT_SP];
    machine->values[SLOT_SP] += sizeof(uint64_t) + (uint64_t)step->immediate;
    return machine->traces_calls && trace_call(machine, TRACE_RETURN, target, stack_slot);
}

INLINE bool run_operation(struct machine_state *machine, const struct step *step, uint64_t address,
                          uint32_t address_tag)
{
    const uint32_t unused = bits_unused(step);
    const uint64_t a = left_of(machine, step), b = right_of(machine, step);
    const uint32_t b_tag = tag_of(machine, step->right);
    struct outcome_of_step out = {.tag = later_tag(tag_of(machine, step->left), b_tag)};
    bool sets_flags = step->sets_flags;
    switch (step->operation) {
    case DO_OTHER:
        return (step->immediate || step->spoils_flags || step->traits & STEP_WRITES) &&
               run_other(machine, step, address);
    case DO_STOP:
        return end_burst(machine, END_STOP);
    case DO_MOVE:
        out.value = low_bytes(b, step->right_size);
        break;
    case DO_MOVE_SIGNED:
        out.value = (uint64_t)sign_extended(b, step->right_size);
        break;
    case DO_LEA:
        out.value = address;
        out.tag = address_tag;
        break;
    case DO_ADD:
        add(a << unused, b << unused, 0, &out);
        out.value = a + b;
        break;
    case DO_SUBTRACT:
        subtract(a << unused, b << unused, 0, &out);
        out.value = a - b;
        break;
    case DO_AND:
        out.value = a & b;
        break;
    case DO_OR:
        out.value = a | b;
        break;
    case DO_XOR:
        out.value = a ^ b;
        break;
    case DO_BRANCH:
    case DO_JUMP:
    case DO_CALL:
    case DO_RETURN:
        return run_transfer(machine, step, a + b, b_tag);
    case DO_PUSH:
        return push(machine, step, b, b_tag);
    case DO_POP:
        set_register(machine, SLOT_SP, sizeof b, false, address + sizeof b, address_tag);
        out.value = b;
        break;
    case DO_MOVE_IF: {
        const bool holds = condition_holds(machine, step->variant);
        out.value = holds ? b : a;
        out.tag = later_tag(tag_of(machine, holds ? step->right : step->left),
                            condition_tag(machine, step->variant));
        break;
    }
    case DO_SET_IF:
        out.value = condition_holds(machine, step->variant);
        out.tag = condition_tag(machine, step->variant);
        break;
    case DO_SHIFT_LEFT:
    case DO_SHIFT_RIGHT:
    case DO_SHIFT_SIGNED: {
        const uint32_t count = shift_count(step, b), all_but_one = (count - 1) & 63;
        const uint64_t unsigned_a = low_bytes(a, step->size);
        const int64_t signed_a = sign_extended(a, step->size);
        out.value = step->operation == DO_SHIFT_LEFT    ? a << count
                    : step->operation == DO_SHIFT_RIGHT ? unsigned_a >> count
                                                        : (uint64_t)(signed_a >> count);
        out.carry = step->operation == DO_SHIFT_LEFT    ? a << unused << all_but_one >> 63
                    : step->operation == DO_SHIFT_RIGHT ? unsigned_a >> all_but_one & 1
                                                        : (uint64_t)(signed_a >> all_but_one) & 1;
        sets_flags &= shift_sets_flags(step, b, b_tag);
        break;
    }
    case DO_MULTIPLY:
        multiply(a, b, step->size, true, &out);
        break;
    default:
        return step->operation < DO_COMPARE_EXCHANGE_16
                   ? run_rare_integer(machine, step, address)
                   : run_wide(machine, step, address, address_tag);
    }
    out.result = out.value << unused;
    if (sets_flags)
        set_flags(machine, step, &out);
    return set_target(machine, step, address, out.value, (uint32_t)out.tag);
}

// Once the burst is over, `ip` is still that of the instruction which ended it.
INLINE bool run_step(struct machine_state *machine)
{
    if (!machine->steps_left && enter_block(machine))
        return true;
    const struct step *step = step_at(machine->next_step++);
    if (!step)
        return end_burst(machine, END_STOP);
    machine->steps_left--;
    uint64_t *values = machine->values;
    values[SLOT_NEXT_IP] = machine->ip + step->length;
    values[SLOT_IMMEDIATE] = (uint64_t)step->immediate;
    uint64_t address = values[step->segment % SCALAR_SLOTS] + values[step->base % SCALAR_SLOTS] +
                       (values[step->index % SCALAR_SLOTS] << step->scale % 4) +
                       (uint64_t)(int64_t)step->displacement;
    uint32_t address_tag = later_tag(tag_of(machine, step->base), tag_of(machine, step->index));
    if (step->traits & STEP_BIT_STRING) {
        address += (uint64_t)(sign_extended(right_of(machine, step), step->size) >> 3) &
                   -(uint64_t)step->size;
        address_tag = later_tag(address_tag, tag_of(machine, step->right));
    }
    *present_path_entry(machine) =
        (struct path_entry){(uint32_t)machine->ip, (uint32_t)address, machine->next_step - 1,
                            .address_is_unknown = address_tag == UNKNOWN};
    if (step->traits & STEP_WRITES && address_tag == UNKNOWN)
        return end_burst(machine, END_UNKNOWN_STORE);
    if ((step->traits & STEP_READS && load_operand(machine, step, address, address_tag)) ||
        run_operation(machine, step, address, address_tag))
        return true;
    machine->ip = values[SLOT_NEXT_IP];
    machine->position++;
    machine->burst.path_length += machine->burst.path_length < PATH_MAX_LENGTH - 1;
    return false;
}
