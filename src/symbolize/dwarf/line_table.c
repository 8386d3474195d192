#include "symbolize/dwarf/line_table.h"

#include "base/order.h"
#include "symbolize/common/numbers.h"

#define VERSION_MIN 2
#define VERSION_MAX 5
#define OPCODE_MAX 255
#define MD5_SIZE 16

struct sequence {
    uint64_t start;
    guint first, count; // Its rows. The last ends it, and has the line that it began with.
};

struct line_table {
    GArray *rows;
    GArray *sequences;   // By address. Those of folded functions have the same.
    GPtrArray *files;    // As libdwarf joins them.
    GPtrArray *md5s;     // By file number. Only DWARF 5 has them.
    const char **paths;  // Each is tidied and interned when it is first asked for.
    unsigned first_file; // Its number.
};

// Runs a line program. libdwarf 20210528 begins each DWARF 5 sequence in file 0, where the
// standard says 1, and its rows do not show whether that was meant. It is also ten times slower.
struct machine_state {
    struct cursor cursor;
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
    const uint8_t *operand_counts;
    struct line_row row;
    GArray *rows, *sequences;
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
    state->row.line = state->first_line;
    add_row(state);
    // Code that the linker dropped is left at address 0, or at the very top.
    const uint64_t start = g_array_index(state->rows, struct line_row, state->first).address;
    const struct sequence sequence = {start, state->first, state->rows->len - state->first};
    if (start == 0 || start >= state->row.address)
        g_array_set_size(state->rows, state->first);
    else
        g_array_append_val(state->sequences, sequence);
    begin_sequence(state);
}

static void run_extended(struct machine_state *state)
{
    struct cursor operands = take_block(&state->cursor, take_leb128(&state->cursor, false));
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

// Adds the program at `offset` in .debug_line, with one row for each address. Returns its DWARF
// version, or 0 if it is damaged.
static unsigned run_program(struct line_table *table, struct span section, uint64_t offset)
{
    struct cursor all = span_cursor(section, offset);
    size_t offset_size;
    struct machine_state state = {
        .cursor = take_unit(&all, &offset_size), .rows = table->rows, table->sequences};
    const unsigned version = (unsigned)take_number(&state.cursor, sizeof(uint16_t));
    cursor_take(&state.cursor, version >= 5 ? 2 : 0); // The sizes of an address and of a segment.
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
        read_table(&header, offset_size, table->md5s);
    for (begin_sequence(&state); cursor_left(&state.cursor);)
        run_opcode(&state, take_byte(&state.cursor));
    return state.cursor.overrun ? 0 : version;
}

static void read_files(struct line_table *table, struct dwarf_file *file, Dwarf_Die unit)
{
    char **names;
    Dwarf_Signed count;
    if (!dwarf_file_ok(file, dwarf_srcfiles(unit, &names, &count, &file->error)))
        return;
    for (Dwarf_Signed i = 0; i < count; i++) {
        g_ptr_array_add(table->files, g_strdup(dwarf_without_placeholder(names[i]) ?: ""));
        dwarf_dealloc(file->debug, names[i], DW_DLA_STRING);
    }
    dwarf_dealloc(file->debug, names, DW_DLA_LIST);
}

static int compare_sequences(const void *left, const void *right)
{
    const struct sequence *a = left, *b = right;
    return ORDER(a->start, b->start) ?: ORDER(b->first, a->first);
}

struct line_table *line_table_create(struct dwarf_file *file, Dwarf_Die unit)
{
    struct line_table *table = g_new(struct line_table, 1);
    *table = (struct line_table){
        .rows = g_array_new(false, false, sizeof(struct line_row)),
        .sequences = g_array_new(false, false, sizeof(struct sequence)),
        .files = g_ptr_array_new(),
        .md5s = g_ptr_array_new(),
    };
    uint64_t offset;
    if (dwarf_file_section_offset(file, unit, DW_AT_stmt_list, &offset, NULL)) {
        const unsigned version =
            run_program(table, elf_file_section(file->elf, ".debug_line"), offset);
        table->first_file = version < 5;
        g_array_sort(table->sequences, compare_sequences);
        if (version)
            read_files(table, file, unit);
        else
            dwarf_file_fail(file, "a line table is damaged");
    }
    table->paths = g_new0(const char *, table->files->len);
    return table;
}

const struct line_row *line_table_find(const struct line_table *table, uint64_t address,
                                       uint32_t declared)
{
    const struct sequence *sequences = (const void *)table->sequences->data;
    const size_t count = count_up_to(sequences, sizeof *sequences, table->sequences->len, address);
    const struct line_row *found = NULL;
    uint32_t nearest = 0;
    // A function's sequence begins at the line of its declaration, or soon after.
    for (size_t i = count; i-- > 0 && sequences[i].start == sequences[count - 1].start;) {
        const struct line_row *rows =
            &g_array_index(table->rows, struct line_row, sequences[i].first);
        const size_t before = count_up_to(rows, sizeof *rows, sequences[i].count, address);
        const uint32_t distance = rows[sequences[i].count - 1].line - declared;
        if (before && before < sequences[i].count && (!found || distance < nearest)) {
            found = &rows[before - 1];
            nearest = distance;
        }
    }
    return found && found->line ? found : NULL;
}

// Units reach one header by different ways, such as "a/../x.h" and "./x.h".
static char *tidy_path(const char *path)
{
    if (g_path_is_absolute(path))
        return g_canonicalize_filename(path, NULL);
    static const char root[] = "/1/2/3/4/5/6/7/8/";
    g_autofree char *rooted = g_canonicalize_filename(path, root);
    return g_strdup(g_str_has_prefix(rooted, root) ? rooted + strlen(root) : path);
}

const char *line_table_file(struct line_table *table, uint64_t number)
{
    const uint64_t index = number - table->first_file;
    if (index >= table->files->len)
        return NULL;
    if (!table->paths[index]) {
        g_autofree char *path = tidy_path(table->files->pdata[index]);
        table->paths[index] = g_intern_string(path);
    }
    return table->paths[index];
}

const char *line_table_md5(const struct line_table *table, uint64_t number)
{
    return number < table->md5s->len ? table->md5s->pdata[number] : NULL;
}
