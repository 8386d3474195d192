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
