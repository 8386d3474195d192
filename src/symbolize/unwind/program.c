#include "symbolize/unwind/program.h"

#include "symbolize/common/numbers.h"

#include <dwarf.h>

#define PACKED_OPERAND 0x3f // Three instructions have an operand in these bits of their opcode.
#define REMEMBERED_MAX 8
#define INSTRUCTIONS_MAX 200000 // Of one function. A longer program counts as damaged.

struct machine_state {
    const struct frame_section *section;
    const struct frame_entry *entry;
    struct cursor cursor;
    uint64_t address; // From which `rule` holds.
    struct unwind_rule rule, initial, remembered[REMEMBERED_MAX];
    unsigned depth;
    bool damaged;
};

static uint64_t take_unsigned(struct machine_state *state)
{
    return take_leb128(&state->cursor, false);
}

static int32_t narrow(struct machine_state *state, uint64_t number)
{
    state->damaged |= (int64_t)number != (int32_t)number;
    return (int32_t)number;
}

static int32_t take_factored(struct machine_state *state, bool is_signed)
{
    return narrow(state, take_leb128(&state->cursor, is_signed) * state->entry->data_factor);
}

static struct recovery take_register(struct machine_state *state)
{
    const uint64_t base = take_unsigned(state);
    return (struct recovery){RECOVER_REGISTER, (uint8_t)MIN(base, UNWIND_REGISTERS)};
}

static struct recovery take_expression(struct machine_state *state, enum recovery_kind kind)
{
    const int32_t offset =
        narrow(state, (uintptr_t)state->cursor.next - (uintptr_t)state->section->span.bytes);
    cursor_take(&state->cursor, take_unsigned(state));
    return (struct recovery){(uint8_t)kind, .number = offset};
}

// Reads the rest of an instruction that sets the rule of one register.
static struct recovery take_recovery(struct machine_state *state, uint8_t opcode, uint64_t number)
{
    switch (opcode) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        return (struct recovery){
            RECOVER_AT_CFA, .number = take_factored(state, opcode == DW_CFA_offset_extended_sf)};
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        return (struct recovery){RECOVER_CFA,
                                 .number = take_factored(state, opcode == DW_CFA_val_offset_sf)};
    case DW_CFA_restore_extended:
        return state->initial.registers[number < UNWIND_REGISTERS ? number : 0];
    case DW_CFA_undefined:
        return (struct recovery){RECOVER_UNDEFINED};
    case DW_CFA_register:
        return take_register(state);
    case DW_CFA_expression:
        return take_expression(state, RECOVER_AT_EXPRESSION);
    case DW_CFA_val_expression:
        return take_expression(state, RECOVER_EXPRESSION);
    default:
        state->damaged |= opcode != DW_CFA_same_value;
        return (struct recovery){RECOVER_UNCHANGED};
    }
}

static void set_register(struct machine_state *state, uint8_t opcode, uint64_t number)
{
    const struct recovery recovery = take_recovery(state, opcode, number);
    if (number < UNWIND_REGISTERS) // No chain depends on a vector register.
        state->rule.registers[number] = recovery;
}

// Returns false for an instruction of another kind.
static bool set_cfa(struct machine_state *state, uint8_t opcode)
{
    struct recovery *cfa = &state->rule.cfa;
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf)
        *cfa = take_register(state);
    switch (opcode) {
    case DW_CFA_def_cfa_register:
        cfa->base = take_register(state).base;
        state->damaged |= cfa->kind != RECOVER_REGISTER;
        return true;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_offset:
        cfa->number = narrow(state, take_unsigned(state));
        state->damaged |= cfa->kind != RECOVER_REGISTER;
        return true;
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_offset_sf:
        cfa->number = take_factored(state, true);
        state->damaged |= cfa->kind != RECOVER_REGISTER;
        return true;
    case DW_CFA_def_cfa_expression:
        *cfa = take_expression(state, RECOVER_EXPRESSION);
        return true;
    default:
        return false;
    }
}

static void execute_extended(struct machine_state *state, uint8_t opcode)
{
    switch (opcode) {
    case DW_CFA_nop:
        break;
    case DW_CFA_set_loc:
        state->address = frame_take_address(state->section, &state->cursor, state->entry->encoding);
        break;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        state->address += state->entry->code_factor *
                          take_number(&state->cursor, (size_t)1 << (opcode - DW_CFA_advance_loc1));
        break;
    case DW_CFA_remember_state:
        state->damaged |= state->depth == REMEMBERED_MAX;
        if (!state->damaged)
            state->remembered[state->depth++] = state->rule;
        break;
    case DW_CFA_restore_state:
        state->damaged |= !state->depth;
        if (!state->damaged)
            state->rule = state->remembered[--state->depth];
        break;
    case DW_CFA_GNU_args_size:
        take_unsigned(state);
        break;
    default:
        if (!set_cfa(state, opcode))
            set_register(state, opcode, take_unsigned(state));
    }
}

static void run_until(struct machine_state *state, struct cursor program, uint64_t address)
{
    state->cursor = program;
    for (unsigned count = 0;
         cursor_left(&state->cursor) && state->address <= address && !state->damaged; count++) {
        const uint8_t opcode = take_byte(&state->cursor), operand = opcode & PACKED_OPERAND;
        if (opcode - operand == DW_CFA_advance_loc)
            state->address += operand * state->entry->code_factor;
        else if (opcode - operand == DW_CFA_offset)
            set_register(state, DW_CFA_offset_extended, operand);
        else if (opcode - operand == DW_CFA_restore)
            set_register(state, DW_CFA_restore_extended, operand);
        else
            execute_extended(state, opcode);
        state->damaged |= state->cursor.overrun || count == INSTRUCTIONS_MAX;
    }
}

bool frame_program_run(const struct frame_section *section, const struct frame_entry *entry,
                       uint64_t address, struct unwind_rule *rule)
{
    struct machine_state state = {section, entry, .address = entry->start,
                                  .rule = {section->span, .signal = entry->signal}};
    run_until(&state, entry->common_program, address);
    state.initial = state.rule;
    run_until(&state, entry->program, address);
    *rule = state.rule;
    for (unsigned i = 0; i < UNWIND_REGISTERS; i++)
        rule->changed |= (uint32_t)(rule->registers[i].kind != RECOVER_UNCHANGED) << i;
    return !state.damaged && rule->cfa.kind != RECOVER_UNCHANGED &&
           rule->registers[UNWIND_IP].kind != RECOVER_UNCHANGED;
}
