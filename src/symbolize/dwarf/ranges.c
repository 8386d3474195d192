// libdwarf's own reader of range lists would index those of all units each time that one unit is
// opened, and some versions misplace those of a split unit.
#include "symbolize/dwarf/ranges.h"

#include "symbolize/common/numbers.h"
#include "symbolize/dwarf/lists.h"

// Linkers leave 0, 1 or a very large address in place of code that they drop.
static void add_range(GArray *ranges, uint64_t low, uint64_t high)
{
    const struct address_range range = {low, high};
    if (low > 1 && low < high)
        g_array_append_val(ranges, range);
}

static void read_range_list(struct dwarf_file *file, Dwarf_Die entry, struct cursor list,
                            uint64_t base, GArray *ranges)
{
    const size_t size = dwarf_file_address_size(file);
    for (uint8_t kind; (kind = take_byte(&list)) != DW_RLE_end_of_list;) {
        const uint64_t first =
            kind <= DW_RLE_startx_length
                ? dwarf_file_indexed_address(file, entry, take_leb128(&list, false))
            : kind == DW_RLE_offset_pair ? base + take_leb128(&list, false)
                                         : take_number(&list, size);
        if (kind == DW_RLE_base_address || kind == DW_RLE_base_addressx)
            base = first;
        else if (kind == DW_RLE_offset_pair)
            add_range(ranges, first, base + take_leb128(&list, false));
        else if (kind == DW_RLE_start_length || kind == DW_RLE_startx_length)
            add_range(ranges, first, first + take_leb128(&list, false));
        else if (kind == DW_RLE_start_end)
            add_range(ranges, first, take_number(&list, size));
        else if (kind == DW_RLE_startx_endx)
            add_range(ranges, first,
                      dwarf_file_indexed_address(file, entry, take_leb128(&list, false)));
        else
            cursor_take(&list, UINT64_MAX);
    }
    if (list.overrun)
        dwarf_file_fail(file, "a range list is damaged");
}

// Before DWARF 5.
static void read_old_range_list(struct dwarf_file *file, struct cursor list, uint64_t base,
                                GArray *ranges)
{
    const size_t size = dwarf_file_address_size(file);
    const uint64_t sets_base = size == sizeof(uint32_t) ? UINT32_MAX : UINT64_MAX;
    for (uint64_t low, high;
         low = take_number(&list, size), high = take_number(&list, size), low || high;) {
        if (low == sets_base)
            base = high;
        else
            add_range(ranges, base + low, base + high);
    }
    if (list.overrun)
        dwarf_file_fail(file, "a range list is damaged");
}

void ranges_read(struct dwarf_file *file, Dwarf_Die entry, uint64_t base, GArray *ranges)
{
    g_array_set_size(ranges, 0);
    if (dwarf_file_has(file, entry, DW_AT_high_pc)) {
        const uint64_t low = dwarf_file_address(file, entry, DW_AT_low_pc);
        uint64_t size;
        add_range(ranges, low,
                  dwarf_file_constant(file, entry, DW_AT_high_pc, &size)
                      ? low + size
                      : dwarf_file_address(file, entry, DW_AT_high_pc));
    }
    struct entry_list list;
    if (!dwarf_file_has(file, entry, DW_AT_ranges) || !lists_find(file, entry, DW_AT_ranges, &list))
        return;
    if (list.version < 5)
        read_old_range_list(file, list.bytes, base, ranges);
    else
        read_range_list(file, entry, list.bytes, base, ranges);
}
