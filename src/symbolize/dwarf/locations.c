#include "symbolize/dwarf/locations.h"

#include "symbolize/common/numbers.h"
#include "symbolize/types/image_facts.h"

#define ADDRESS_SIZE 8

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
    } else if (operation == DW_OP_call_frame_cfa) {
        piece->base = CALL_FRAME_BASE;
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
    struct cursor cursor = span_cursor(expression, 0);
    const uint8_t operation = take_byte(&cursor);
    uint64_t address = 0;
    if (operation == DW_OP_addr)
        address = take_number(&cursor, MIN(cursor_left(&cursor), ADDRESS_SIZE));
    else if (operation == DW_OP_addrx || operation == DW_OP_GNU_addr_index ||
             operation == DW_OP_constx || operation == DW_OP_GNU_const_index)
        address = dwarf_file_indexed_address(file, entry, take_leb128(&cursor, false));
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
    struct cursor cursor = span_cursor(expression, 0);
    if (expression.bytes && take_byte(&cursor) != DW_OP_plus_uconst)
        return false;
    *offset = expression.bytes ? take_leb128(&cursor, false)
                               : dwarf_file_number(file, entry, DW_AT_data_member_location);
    return true;
}
