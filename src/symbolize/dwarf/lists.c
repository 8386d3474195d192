#include "symbolize/dwarf/lists.h"

#include "symbolize/common/numbers.h"

#define LISTS_HEADER_SIZE(offset_size) ((offset_size) == 8 ? 20U : 12U)

struct list {
    struct dwarf_file *file;
    Dwarf_Die entry;
    uint64_t base;
    bool of_ranges; // Otherwise it is of locations.
    uint16_t version;
    struct cursor bytes; // From its next item to the end of its section.
};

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
        dwarf_file_section_offset(file, root, DW_AT_rnglists_base, &file->ranges_table, NULL);
        dwarf_file_section_offset(file, root, DW_AT_loclists_base, &file->locations_table, NULL);
    }
    return of_ranges ? file->ranges_table : file->locations_table;
}

static bool find_list(struct list *list)
{
    struct dwarf_file *file = list->file;
    Dwarf_Die entry = list->entry;
    Dwarf_Half offset_size;
    uint64_t value;
    bool is_index;
    if (!dwarf_file_section_offset(file, entry, list->of_ranges ? DW_AT_ranges : DW_AT_location,
                                   &value, &is_index) ||
        dwarf_get_version_of_die(entry, &list->version, &offset_size) != DW_DLV_OK)
        return false;
    const bool of_ranges = list->of_ranges, old = list->version < 5;
    const struct span lists = lists_of_unit(file, entry,
                                            of_ranges ? old ? LISTS_OF_OLD_RANGES : LISTS_OF_RANGES
                                            : old     ? LISTS_OF_OLD_LOCATIONS
                                                      : LISTS_OF_LOCATIONS);
    list->bytes = span_cursor(lists, 0);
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

static uint64_t take_address(struct list *list, bool indexed)
{
    return indexed ? dwarf_file_indexed_address(list->file, list->entry,
                                                take_leb128(&list->bytes, false))
                   : take_number(&list->bytes, dwarf_file_address_size(list->file));
}

// Before DWARF 5.
static bool take_old_range(struct list *list, struct address_range *range)
{
    const uint64_t sets_base =
        dwarf_file_address_size(list->file) == sizeof(uint32_t) ? UINT32_MAX : UINT64_MAX;
    for (;;) {
        const uint64_t low = take_address(list, false), high = take_address(list, false);
        *range = (struct address_range){list->base + low, list->base + high};
        if (low != sets_base)
            return low || high;
        list->base = high;
    }
}

// Steps over the addresses of the next item. False at the end.
static bool take_range(struct list *list, struct address_range *range)
{
    const bool old = list->version < 5;
    if (old && (list->of_ranges || !list->file->split))
        return take_old_range(list, range);
    struct cursor *bytes = &list->bytes;
    for (unsigned kind; (kind = take_byte(bytes)) != DW_LLE_end_of_list;) {
        // Ranges have the same kinds of item as locations, but for the default one.
        kind += list->of_ranges && kind >= DW_LLE_default_location;
        if (kind == DW_LLE_default_location || kind > DW_LLE_start_length ||
            (old && kind != DW_LLE_startx_endx && kind != DW_LLE_startx_length)) {
            bytes->overrun = true;
            break;
        }
        const bool indexed = kind <= DW_LLE_startx_length, relative = kind == DW_LLE_offset_pair;
        range->low =
            relative ? list->base + take_leb128(bytes, false) : take_address(list, indexed);
        if (kind == DW_LLE_base_addressx || kind == DW_LLE_base_address) {
            list->base = range->low;
            continue;
        }
        if (kind == DW_LLE_startx_endx || kind == DW_LLE_start_end)
            range->high = take_address(list, indexed);
        else
            range->high = (relative ? list->base : range->low) +
                          (old ? cursor_u32(bytes) : take_leb128(bytes, false));
        return true;
    }
    return false;
}

// Linkers leave 0, 1 or a very large address in place of code that they drop.
static void add_range(GArray *ranges, struct address_range range)
{
    if (range.low > 1 && range.low < range.high)
        g_array_append_val(ranges, range);
}

void lists_read_ranges(struct dwarf_file *file, Dwarf_Die entry, uint64_t base, GArray *ranges)
{
    g_array_set_size(ranges, 0);
    if (dwarf_file_has(file, entry, DW_AT_high_pc)) {
        const uint64_t low = dwarf_file_address(file, entry, DW_AT_low_pc);
        uint64_t size;
        const uint64_t high = dwarf_file_constant(file, entry, DW_AT_high_pc, &size)
                                  ? low + size
                                  : dwarf_file_address(file, entry, DW_AT_high_pc);
        add_range(ranges, (struct address_range){low, high});
    }
    struct list list = {file, entry, base, .of_ranges = true};
    if (!find_list(&list))
        return;
    for (struct address_range range; take_range(&list, &range);)
        add_range(ranges, range);
    if (list.bytes.overrun)
        dwarf_file_fail(file, "a range list is damaged");
}

void lists_read_locations(struct dwarf_file *file, Dwarf_Die entry, uint64_t base, GArray *ranges)
{
    g_array_set_size(ranges, 0);
    struct location_range each = {{0, UINT64_MAX},
                                  dwarf_file_expression(file, entry, DW_AT_location)};
    struct list list = {file, entry, base};
    if (each.expression.bytes)
        g_array_append_val(ranges, each);
    if (each.expression.bytes || !find_list(&list))
        return;
    while (take_range(&list, &each.range)) {
        const uint64_t size = list.version < 5 ? take_number(&list.bytes, sizeof(uint16_t))
                                               : take_leb128(&list.bytes, false);
        each.expression = (struct span){cursor_take(&list.bytes, size), (size_t)size};
        if (!list.bytes.overrun && each.range.low <= each.range.high)
            g_array_append_val(ranges, each);
    }
}
