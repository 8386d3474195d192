#include "symbolize/dwarf/line_program.h"

#include "symbolize/common/numbers.h"

#include <dwarf.h>

#define VERSION_MIN 2
#define VERSION_MAX 5
#define OPCODE_MAX 255
#define MD5_SIZE 16

struct machine_state {
    struct cursor cursor;
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
    const uint8_t *operand_counts;
    struct line_row row;
    GArray *rows;
    guint first;         // The sequence's first row.
    uint32_t first_line; // Kept apart, since a later row at the same address replaces that row.
};

// Of the rows at one address, the last describes the instruction.
static void add_row(struct machine_state *state)
{
    GArray *rows = state->rows;
    struct line_row *last =
        rows->len > state->first ? &g_array_index(rows, struct line_row, rows->len - 1) : NULL;
    if (!last)
        state->first_line = state->row.line;
    if (last && last->address == state->row.address)
        *last = state->row;
    else
        g_array_append_val(rows, state->row);
}

static void begin_sequence(struct machine_state *state)
{
    state->row = (struct line_row){.file = 1, .line = 1};
    state->first = state->rows->len;
}

static void end_sequence(struct machine_state *state)
{
    state->row = (struct line_row){state->row.address, END_OF_SEQUENCE, state->first_line};
    add_row(state);
    // Code that the linker dropped is left at address 0, or at the very top.
    const uint64_t start = g_array_index(state->rows, struct line_row, state->first).address;
    if (start == 0 || start >= state->row.address)
        g_array_set_size(state->rows, state->first);
    begin_sequence(state);
}

static void run_extended(struct machine_state *state)
{
    const uint64_t size = take_leb128(&state->cursor, false);
    const uint8_t *bytes = cursor_take(&state->cursor, size);
    if (!bytes)
        return;
    struct cursor operands = cursor_over(bytes, (size_t)size);
    const uint8_t opcode = take_byte(&operands);
    if (opcode == DW_LNE_end_sequence)
        end_sequence(state);
    else if (opcode == DW_LNE_set_address)
        state->row.address = take_number(&operands, cursor_left(&operands));
}

static void run_opcode(struct machine_state *state, uint8_t opcode)
{
    struct cursor *cursor = &state->cursor;
    struct line_row *row = &state->row;
    const unsigned special =
        (unsigned)(opcode < state->opcode_base ? OPCODE_MAX : opcode) - state->opcode_base;
    const uint64_t special_step = (uint64_t)(special / state->line_range) * state->instruction_size;
    if (opcode >= state->opcode_base) {
        row->address += special_step;
        row->line += (uint32_t)state->line_base + special % state->line_range;
        add_row(state);
        return;
    }
    switch (opcode) {
    case 0:
        run_extended(state);
        break;
    case DW_LNS_copy:
        add_row(state);
        break;
    case DW_LNS_advance_pc:
        row->address += take_leb128(cursor, false) * state->instruction_size;
        break;
    case DW_LNS_advance_line:
        row->line += (uint32_t)take_leb128(cursor, true);
        break;
    case DW_LNS_set_file:
        row->file = (uint32_t)take_leb128(cursor, false);
        break;
    case DW_LNS_const_add_pc:
        row->address += special_step;
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += take_number(cursor, sizeof(uint16_t));
        break;
    default:
        for (unsigned left = state->operand_counts[opcode - 1]; left > 0; left--)
            take_leb128(cursor, false);
    }
}

// Returns false for a form that compilers do not use in these tables.
static bool skip_value(struct cursor *header, uint64_t form, size_t offset_size)
{
    switch (form) {
    case DW_FORM_string:
        while (take_byte(header))
            continue;
        return true;
    case DW_FORM_line_strp:
    case DW_FORM_strp:
        return cursor_take(header, offset_size);
    case DW_FORM_udata:
        take_leb128(header, false);
        return true;
    case DW_FORM_data1:
        return cursor_take(header, 1);
    case DW_FORM_data2:
        return cursor_take(header, 2);
    case DW_FORM_data16:
        return cursor_take(header, MD5_SIZE);
    default:
        return false;
    }
}

// An assembler writes zeros for a file whose MD5 it was not told.
static char *md5_text(const uint8_t *md5)
{
    static const uint8_t zeros[MD5_SIZE];
    if (!md5 || memcmp(md5, zeros, MD5_SIZE) == 0)
        return NULL;
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < MD5_SIZE; i++)
        g_string_append_printf(text, "%02x", md5[i]);
    return g_string_free(text, false);
}

// Reads a DWARF 5 table of directories or files: the fields of an entry, and then the entries.
// `md5s` may be NULL.
static bool read_table(struct cursor *header, size_t offset_size, GPtrArray *md5s)
{
    const uint8_t field_count = take_byte(header);
    const struct cursor first_field = *header;
    for (unsigned i = 0; i < 2U * field_count; i++)
        take_leb128(header, false);
    for (uint64_t left = take_leb128(header, false); left && field_count; left--) {
        struct cursor fields = first_field;
        const uint8_t *md5 = NULL;
        for (unsigned i = 0; i < field_count; i++) {
            const uint64_t content = take_leb128(&fields, false);
            const uint64_t form = take_leb128(&fields, false);
            if (content == DW_LNCT_MD5 && form == DW_FORM_data16)
                md5 = header->next;
            if (!skip_value(header, form, offset_size) || header->overrun)
                return false;
        }
        if (md5s)
            g_ptr_array_add(md5s, md5_text(md5));
    }
    return true;
}

unsigned line_program_run(struct span section, uint64_t offset, GArray *rows, GPtrArray *md5s)
{
    if (offset >= section.size)
        return 0;
    struct cursor all = cursor_over(section.bytes + offset, section.size - (size_t)offset);
    const uint32_t short_length = cursor_u32(&all);
    const uint64_t length = short_length == LENGTH_IS_64_BIT ? cursor_u64(&all) : short_length;
    const uint8_t *unit = cursor_take(&all, length);
    if (!unit)
        return 0;
    struct machine_state state = {.cursor = cursor_over(unit, (size_t)length), .rows = rows};
    const unsigned version = (unsigned)take_number(&state.cursor, sizeof(uint16_t));
    cursor_take(&state.cursor, version >= 5 ? 2 : 0); // The sizes of an address and of a segment.
    const size_t offset_size = short_length == LENGTH_IS_64_BIT ? 8 : 4;
    const uint64_t header_length = take_number(&state.cursor, offset_size);
    struct cursor header = state.cursor;
    cursor_take(&state.cursor, header_length);
    state.instruction_size = take_byte(&header);
    cursor_take(&header, version >= 4 ? 2 : 1); // Operations in an instruction, and is_stmt.
    state.line_base = (int8_t)take_byte(&header);
    state.line_range = take_byte(&header);
    state.opcode_base = take_byte(&header);
    state.operand_counts = cursor_take(&header, state.opcode_base - UINT64_C(1));
    if (header.overrun || !state.line_range || version < VERSION_MIN || version > VERSION_MAX)
        return 0;
    if (version >= 5 && read_table(&header, offset_size, NULL))
        read_table(&header, offset_size, md5s);
    for (begin_sequence(&state); cursor_left(&state.cursor);)
        run_opcode(&state, take_byte(&state.cursor));
    g_array_set_size(rows, state.first);
    return state.cursor.overrun ? 0 : version;
}
