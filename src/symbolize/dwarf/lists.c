#include "symbolize/dwarf/lists.h"

#include "symbolize/common/numbers.h"

#define LISTS_HEADER_SIZE(offset_size) ((offset_size) == 8 ? 20U : 12U)

// The section, or in a .dwp package the unit's part of it.
static struct span lists_of_unit(struct dwarf_file *file, Dwarf_Die entry, enum lists kind)
{
    static const struct {
        const char *names[2];
        unsigned column;
    } sections[LISTS_COUNT] = {
        [LISTS_OF_OLD_LOCATIONS] = {{".debug_loc", ".debug_loc.dwo"}, DW_SECT_LOCLISTS},
        [LISTS_OF_LOCATIONS] = {{".debug_loclists", ".debug_loclists.dwo"}, DW_SECT_LOCLISTS},
        [LISTS_OF_OLD_RANGES] = {{".debug_ranges", ".debug_ranges"}},
        [LISTS_OF_RANGES] = {{".debug_rnglists", ".debug_rnglists.dwo"}, DW_SECT_RNGLISTS},
    };
    struct span *section = &file->lists[kind];
    if (!section->bytes)
        *section = elf_file_section(file->elf, sections[kind].names[file->split]);
    Dwarf_Debug_Fission_Per_CU parts = {0};
    if (file->split && kind != LISTS_OF_OLD_RANGES)
        dwarf_file_ok(file, dwarf_get_debugfission_for_die(entry, &parts, &file->error));
    const uint64_t offset = kind == LISTS_OF_OLD_RANGES ? dwarf_file_ranges_base(file, entry)
                                                        : parts.pcu_offset[sections[kind].column];
    const size_t start = (size_t)MIN(offset, section->size);
    return section->bytes ? (struct span){section->bytes + start, section->size - start} : *section;
}

// Where the table of offsets begins that DW_FORM_rnglistx or DW_FORM_loclistx is an index into.
static uint64_t table_of_lists(struct dwarf_file *file, Dwarf_Die entry, bool of_ranges)
{
    const uint64_t unit = dwarf_file_unit_of(file, entry);
    g_autoptr(dwarf_entry_t) root =
        unit == file->tables_unit ? NULL : dwarf_file_entry_at(file, unit);
    if (root) {
        file->tables_unit = unit;
        dwarf_file_section_offset(file, root, DW_AT_rnglists_base, &file->ranges_table);
        dwarf_file_section_offset(file, root, DW_AT_loclists_base, &file->locations_table);
    }
    return of_ranges ? file->ranges_table : file->locations_table;
}

bool lists_find(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name, struct entry_list *list)
{
    Dwarf_Half offset_size;
    uint64_t value;
    bool is_index;
    if (!dwarf_file_offset_or_index(file, entry, name, &value, &is_index) ||
        dwarf_get_version_of_die(entry, &list->version, &offset_size) != DW_DLV_OK)
        return false;
    const bool of_ranges = name == DW_AT_ranges, old = list->version < 5;
    const struct span lists = lists_of_unit(file, entry,
                                            of_ranges ? old ? LISTS_OF_OLD_RANGES : LISTS_OF_RANGES
                                            : old     ? LISTS_OF_OLD_LOCATIONS
                                                      : LISTS_OF_LOCATIONS);
    list->bytes = cursor_over(lists.bytes, lists.size);
    if (is_index) {
        const uint64_t table =
            file->split ? LISTS_HEADER_SIZE(offset_size) : table_of_lists(file, entry, of_ranges);
        struct cursor offsets = list->bytes;
        cursor_take(&offsets, table + value * offset_size);
        value = table + take_number(&offsets, offset_size);
    }
    cursor_take(&list->bytes, value);
    return true;
}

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
