#include "symbolize/unwind/entries.h"

#include "symbolize/common/numbers.h"

#define ENCODING_FORMAT 0x0f
#define ENCODING_BASE 0x70
#define AUGMENTATION_MAX 16
#define COMMON_ENTRY_MAX 1024 // It is read again for each FDE. Real ones have about 30 bytes.
#define PACKED_OPERAND 0x3f   // Three instructions have an operand in these bits of their opcode.
#define REMEMBERED_MAX 8
#define INSTRUCTIONS_MAX 200000 // Of one function. A longer program counts as damaged.

uint64_t frame_take_address(const struct frame_section *section, struct cursor *cursor,
                            uint8_t encoding)
{
    const uint64_t here =
        section->address + ((uintptr_t)cursor->next - (uintptr_t)section->span.bytes);
    const uint64_t base = (encoding & ENCODING_BASE) == DW_EH_PE_pcrel ? here : 0;
    cursor->overrun |= (encoding & ENCODING_BASE) > DW_EH_PE_pcrel;
    switch (encoding & ENCODING_FORMAT) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return base + cursor_u64(cursor);
    case DW_EH_PE_udata4:
        return base + cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return base + (uint64_t)(int32_t)cursor_u32(cursor);
    case DW_EH_PE_udata2:
        return base + take_number(cursor, 2);
    case DW_EH_PE_sdata2:
        return base + (uint64_t)(int16_t)take_number(cursor, 2);
    case DW_EH_PE_uleb128:
        return base + take_leb128(cursor, false);
    case DW_EH_PE_sleb128:
        return base + take_leb128(cursor, true);
    default:
        cursor->overrun = true;
        return 0;
    }
}

// What follows an entry's length. `id_size` is that of the first field there.
static struct cursor body_at(const struct frame_section *section, uint64_t offset, size_t *id_size)
{
    struct cursor cursor = span_cursor(section->span, offset);
    const struct cursor body = take_unit(&cursor, id_size);
    *id_size = section->is_debug ? *id_size : sizeof(uint32_t);
    return body;
}

size_t frame_entry_next(const struct frame_section *section, size_t offset)
{
    size_t id_size;
    const struct cursor body = body_at(section, offset, &id_size);
    return body.overrun ? section->span.size : (size_t)(body.end - section->span.bytes);
}

static uint64_t id_of_common_entries(const struct frame_section *section, size_t id_size)
{
    return !section->is_debug ? 0 : id_size == sizeof(uint64_t) ? UINT64_MAX : UINT32_MAX;
}

// Each letter after the "z" announces a field of `data`.
static bool read_augmentation(const struct frame_section *section, const char *letters,
                              struct cursor data, struct frame_entry *entry)
{
    for (; *letters; letters++) {
        if (*letters == 'R')
            entry->encoding = take_byte(&data);
        else if (*letters == 'S')
            entry->signal = true;
        else if (*letters == 'L')
            take_byte(&data);
        else if (*letters == 'P')
            frame_take_address(section, &data, take_byte(&data) & ENCODING_FORMAT);
        else
            return false;
    }
    return !data.overrun;
}

static bool read_common_entry(const struct frame_section *section, uint64_t offset,
                              struct frame_entry *entry, bool *augmented)
{
    size_t id_size;
    struct cursor body = body_at(section, offset, &id_size);
    if (cursor_left(&body) > COMMON_ENTRY_MAX ||
        take_number(&body, id_size) != id_of_common_entries(section, id_size))
        return false;
    const uint8_t version = take_byte(&body);
    const size_t letters = strnlen((const char *)body.next, cursor_left(&body));
    const char *augmentation = cursor_text(&body, MIN(letters + 1, AUGMENTATION_MAX));
    if (version >= 4) // The sizes of an address and of a segment selector.
        cursor_take(&body, 2);
    entry->code_factor = take_leb128(&body, false);
    entry->data_factor = take_leb128(&body, true);
    const uint64_t return_column = version == 1 ? take_byte(&body) : take_leb128(&body, false);
    *augmented = *augmentation == 'z';
    if (*augmented && !read_augmentation(section, augmentation + 1,
                                         take_block(&body, take_leb128(&body, false)), entry))
        return false;
    entry->common_program = body;
    return !body.overrun && return_column == UNWIND_IP && (*augmented || !*augmentation);
}

bool frame_entry_read(const struct frame_section *section, size_t offset, struct frame_entry *entry)
{
    size_t id_size;
    struct cursor body = body_at(section, offset, &id_size);
    const uint64_t here = (uintptr_t)body.next - (uintptr_t)section->span.bytes;
    const uint64_t id = take_number(&body, id_size);
    *entry = (struct frame_entry){.encoding = DW_EH_PE_absptr};
    bool augmented;
    if (body.overrun || id == id_of_common_entries(section, id_size) ||
        !read_common_entry(section, section->is_debug ? id : here - id, entry, &augmented))
        return false;
    entry->start = frame_take_address(section, &body, entry->encoding);
    entry->size = frame_take_address(section, &body, entry->encoding & ENCODING_FORMAT);
    if (augmented)
        cursor_take(&body, take_leb128(&body, false));
    entry->program = body;
    return !body.overrun;
}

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

static int32_t take_cfa_offset(struct machine_state *state, bool is_factored)
{
    return is_factored ? take_factored(state, true) : narrow(state, take_unsigned(state));
}

static void execute_extended(struct machine_state *state, uint8_t opcode)
{
    struct recovery *cfa = &state->rule.cfa;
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
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
        *cfa = take_register(state);
        cfa->number = take_cfa_offset(state, opcode == DW_CFA_def_cfa_sf);
        break;
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
        cfa->number = take_cfa_offset(state, opcode == DW_CFA_def_cfa_offset_sf);
        state->damaged |= cfa->kind != RECOVER_REGISTER;
        break;
    case DW_CFA_def_cfa_register:
        cfa->base = take_register(state).base;
        state->damaged |= cfa->kind != RECOVER_REGISTER;
        break;
    case DW_CFA_def_cfa_expression:
        *cfa = take_expression(state, RECOVER_EXPRESSION);
        break;
    default:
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
