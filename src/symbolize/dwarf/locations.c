// libdwarf's own reader of location lists would index those of all units each time that one unit is
// opened, and decodes every operation.
#include "symbolize/dwarf/locations.h"

#include "symbolize/common/numbers.h"
#include "symbolize/dwarf/lists.h"
#include "symbolize/types/image_facts.h"

#define ADDRESS_SIZE 8

static uint64_t indexed_address(struct dwarf_file *file, Dwarf_Die entry, struct cursor *cursor)
{
    return dwarf_file_indexed_address(file, entry, take_leb128(cursor, false));
}

static void add_range(GArray *ranges, uint64_t low, uint64_t high, struct cursor *list,
                      uint64_t size)
{
    const struct location_range each = {{low, high}, {cursor_take(list, size), (size_t)size}};
    if (!list->overrun && low <= high)
        g_array_append_val(ranges, each);
}

static void read_list(struct dwarf_file *file, Dwarf_Die entry, struct cursor list, uint64_t base,
                      GArray *ranges)
{
    for (uint8_t kind; (kind = take_byte(&list)) != DW_LLE_end_of_list;) {
        const bool indexed = kind <= DW_LLE_startx_length;
        if (kind == DW_LLE_base_addressx || kind == DW_LLE_base_address) {
            base = indexed ? indexed_address(file, entry, &list) : cursor_u64(&list);
            continue;
        }
        if (kind == DW_LLE_default_location || kind > DW_LLE_start_length)
            return;
        const uint64_t low = indexed                      ? indexed_address(file, entry, &list)
                             : kind == DW_LLE_offset_pair ? base + take_leb128(&list, false)
                                                          : cursor_u64(&list);
        const uint64_t high = kind == DW_LLE_startx_endx   ? indexed_address(file, entry, &list)
                              : kind == DW_LLE_offset_pair ? base + take_leb128(&list, false)
                              : kind == DW_LLE_start_end   ? cursor_u64(&list)
                                                           : low + take_leb128(&list, false);
        add_range(ranges, low, high, &list, take_leb128(&list, false));
    }
}

// Before DWARF 5.
static void read_old_list(struct cursor list, uint64_t base, GArray *ranges)
{
    for (uint64_t low, high; low = cursor_u64(&list), high = cursor_u64(&list), low || high;) {
        if (low == UINT64_MAX)
            base = high;
        else
            add_range(ranges, base + low, base + high, &list, take_number(&list, sizeof(uint16_t)));
    }
}

static void read_old_split_list(struct dwarf_file *file, Dwarf_Die entry, struct cursor list,
                                GArray *ranges)
{
    for (uint8_t kind;
         (kind = take_byte(&list)) == DW_LLE_startx_endx || kind == DW_LLE_startx_length;) {
        const uint64_t low = indexed_address(file, entry, &list);
        const uint64_t high = kind == DW_LLE_startx_endx ? indexed_address(file, entry, &list)
                                                         : low + cursor_u32(&list);
        add_range(ranges, low, high, &list, take_number(&list, sizeof(uint16_t)));
    }
}

void locations_read(struct dwarf_file *file, Dwarf_Die entry, uint64_t base, GArray *ranges)
{
    g_array_set_size(ranges, 0);
    const struct location_range whole = {{0, UINT64_MAX},
                                         dwarf_file_expression(file, entry, DW_AT_location)};
    if (whole.expression.bytes) {
        g_array_append_val(ranges, whole);
        return;
    }
    struct entry_list found;
    if (!lists_find(file, entry, DW_AT_location, &found))
        return;
    const struct cursor list = found.bytes;
    if (found.version >= 5)
        read_list(file, entry, list, base, ranges);
    else if (file->split)
        read_old_split_list(file, entry, list, ranges);
    else
        read_old_list(list, base, ranges);
}

static bool take_constant(struct cursor *cursor, uint8_t operation, uint64_t *constant)
{
    if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31) {
        *constant = operation - DW_OP_lit0;
    } else if (operation == DW_OP_constu || operation == DW_OP_consts) {
        *constant = take_leb128(cursor, operation == DW_OP_consts);
    } else if (operation >= DW_OP_const1u && operation <= DW_OP_const8s) {
        const unsigned order = operation - DW_OP_const1u, bits = 8U << order / 2;
        *constant = take_number(cursor, bits / 8);
        if (order % 2 && bits < 64 && *constant >> (bits - 1))
            *constant |= UINT64_MAX << bits;
    } else {
        return false;
    }
    return true;
}

// Returns false for an operation whose operands are not known, so that no later piece can be found.
static bool take_operation(struct cursor *cursor, uint8_t operation, bool first,
                           struct piece *piece)
{
    uint64_t *offset = piece->loads ? &piece->after : &piece->before, constant;
    if (operation >= DW_OP_reg0 && operation <= DW_OP_reg31) {
        piece->base = operation - DW_OP_reg0;
        piece->understood = piece->is_value = first;
    } else if (operation == DW_OP_fbreg ||
               (operation >= DW_OP_breg0 && operation <= DW_OP_breg31)) {
        piece->base = operation == DW_OP_fbreg ? FRAME_BASE : (uint64_t)operation - DW_OP_breg0;
        piece->before = take_leb128(cursor, true);
        piece->understood = first;
    } else if (operation == DW_OP_plus_uconst) {
        *offset += take_leb128(cursor, false);
    } else if (operation == DW_OP_deref) {
        piece->understood &= !piece->loads;
        piece->loads = true;
    } else if (operation == DW_OP_stack_value) {
        piece->is_value = true;
    } else if (take_constant(cursor, operation, &constant)) {
        const uint8_t next = cursor_left(cursor) ? *cursor->next : 0;
        piece->understood &= next == DW_OP_plus || next == DW_OP_minus;
        *offset += next == DW_OP_plus ? constant : -constant;
        cursor_take(cursor, piece->understood);
    } else if (operation == DW_OP_entry_value || operation == DW_OP_GNU_entry_value ||
               operation == DW_OP_implicit_value) {
        piece->understood = false;
        cursor_take(cursor, take_leb128(cursor, false));
    } else if (operation != DW_OP_GNU_uninit) {
        piece->understood = false;
        return operation >= DW_OP_abs && operation <= DW_OP_xor; // Arithmetic on the stack.
    }
    return true;
}

bool locations_next_piece(struct cursor *expression, struct piece *piece)
{
    *piece = (struct piece){.start = piece->start + piece->size};
    if (!cursor_left(expression))
        return false;
    for (bool first = true; cursor_left(expression); first = false) {
        const uint8_t operation = take_byte(expression);
        if (operation == DW_OP_piece) {
            piece->size = take_leb128(expression, false);
            break;
        }
        if (!take_operation(expression, operation, first, piece))
            return false;
    }
    return !expression->overrun;
}

uint64_t locations_address(struct dwarf_file *file, Dwarf_Die entry)
{
    const struct span expression = dwarf_file_expression(file, entry, DW_AT_location);
    struct cursor cursor = cursor_over(expression.bytes, expression.size);
    const uint8_t operation = take_byte(&cursor);
    uint64_t address = 0;
    if (operation == DW_OP_addr)
        address = take_number(&cursor, MIN(cursor_left(&cursor), ADDRESS_SIZE));
    else if (operation == DW_OP_addrx || operation == DW_OP_GNU_addr_index ||
             operation == DW_OP_constx || operation == DW_OP_GNU_const_index)
        address = indexed_address(file, entry, &cursor);
    else if (!take_constant(&cursor, operation, &address))
        return 0;
    if (!cursor_left(&cursor))
        return address;
    const uint8_t next = take_byte(&cursor);
    return next == DW_OP_form_tls_address || next == DW_OP_GNU_push_tls_address ? TLS_BASE + address
                                                                                : 0;
}

bool locations_member_offset(struct dwarf_file *file, Dwarf_Die entry, uint64_t *offset)
{
    const struct span expression = dwarf_file_expression(file, entry, DW_AT_data_member_location);
    struct cursor cursor = cursor_over(expression.bytes, expression.size);
    if (expression.bytes && take_byte(&cursor) != DW_OP_plus_uconst)
        return false;
    *offset = expression.bytes ? take_leb128(&cursor, false)
                               : dwarf_file_number(file, entry, DW_AT_data_member_location);
    return true;
}
