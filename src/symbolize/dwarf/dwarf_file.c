#include "symbolize/dwarf/dwarf_file.h"

#include "symbolize/common/numbers.h"

#include <string.h>

#define REASON_SIZE_MAX 120
#define IN_DEBUG_TYPES (UINT64_C(1) << 62) // With an offset in that section, which DWARF 4 has.
#define OPEN_UNITS_MAX 64

// What a split unit's skeleton says of its parts that stay in the program.
struct skeleton {
    uint64_t unit;              // The offset of the split unit's root.
    uint64_t addresses, ranges; // Offsets in .debug_addr and .debug_ranges.
};

// Calls lead from unit to unit, and libdwarf would parse their abbreviations again each time.
struct open_unit {
    uint64_t start;
    Dwarf_Debug debug;
    struct skim *skim;
};

typedef struct Dwarf_Attribute_s dwarf_attribute_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(dwarf_attribute_t, dwarf_dealloc_attribute)

static void open_debug(struct dwarf_file *file)
{
    if (!dwarf_file_ok(file, object_access_open(file->access, &file->debug, &file->error)))
        file->debug = NULL;
}

struct dwarf_file *dwarf_file_create(struct elf_file *elf, enum dwarf_view view)
{
    struct dwarf_file *file = g_new(struct dwarf_file, 1);
    *file = (struct dwarf_file){.elf = elf,
                                .access = object_access_create(elf, view),
                                .one_unit = view == VIEW_ONE_UNIT,
                                .split = view == VIEW_SPLIT,
                                .end = view == VIEW_ONE_UNIT ? 0 : UINT64_MAX};
    if (file->one_unit)
        file->open_units = g_new0(struct open_unit, OPEN_UNITS_MAX);
    else
        open_debug(file);
    return file;
}

// libdwarf can tie the two files itself, but then looks up the split unit's strings with the
// skeleton's DW_AT_str_offsets_base, and so gives wrong names.
void dwarf_file_add_skeleton(struct dwarf_file *split, uint64_t unit, struct dwarf_file *file,
                             Dwarf_Die root)
{
    struct skeleton *skeleton = g_new(struct skeleton, 1);
    *skeleton = (struct skeleton){unit};
    if (!dwarf_file_section_offset(file, root, DW_AT_addr_base, &skeleton->addresses, NULL))
        dwarf_file_section_offset(file, root, DW_AT_GNU_addr_base, &skeleton->addresses, NULL);
    dwarf_file_section_offset(file, root, DW_AT_GNU_ranges_base, &skeleton->ranges, NULL);
    if (!split->skeletons) {
        split->skeletons = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
        split->addresses = elf_file_section(file->elf, ".debug_addr");
        split->lists[LISTS_OF_OLD_RANGES] = elf_file_section(file->elf, ".debug_ranges");
    }
    g_hash_table_add(split->skeletons, skeleton);
}

static struct skeleton skeleton_of(struct dwarf_file *file, Dwarf_Die entry)
{
    const struct skeleton *found =
        file->skeletons
            ? g_hash_table_lookup(file->skeletons, &(uint64_t){dwarf_file_unit_of(file, entry)})
            : NULL;
    return found ? *found : (struct skeleton){0};
}

size_t dwarf_file_address_size(const struct dwarf_file *file)
{
    return object_access_address_size(file->access);
}

uint64_t dwarf_unit_end(struct span info, uint64_t unit)
{
    struct cursor cursor = span_cursor(info, unit);
    take_unit(&cursor, &(size_t){0});
    return info.size - cursor_left(&cursor);
}

void dwarf_file_show_unit(struct dwarf_file *file, struct span info, uint64_t unit)
{
    if (!file->one_unit || (file->debug && file->start == unit))
        return;
    file->start = MIN(unit, info.size);
    file->end = dwarf_unit_end(info, unit);
    const struct span bytes = {info.bytes + file->start, (size_t)(file->end - file->start)};
    object_access_set_info(file->access, bytes);
    struct open_unit *open = file->open_units;
    unsigned at = 0;
    while (at + 1 < OPEN_UNITS_MAX && open[at].start != file->start)
        at++;
    struct open_unit shown = open[at];
    file->debug = shown.debug;
    if (!shown.debug || shown.start != file->start) {
        if (shown.debug)
            object_access_close(file->debug, &file->error);
        g_clear_pointer(&shown.skim, skim_destroy);
        open_debug(file);
        shown =
            (struct open_unit){file->start, file->debug,
                               skim_create(bytes, elf_file_section(file->elf, ".debug_abbrev"))};
    }
    memmove(open + 1, open, at * sizeof *open);
    open[0] = shown;
    file->skim = shown.skim;
}

void dwarf_file_fail(struct dwarf_file *file, const char *reason)
{
    if (!file->failures++)
        file->failure = g_strndup(reason, REASON_SIZE_MAX);
}

bool dwarf_file_ok(struct dwarf_file *file, int status)
{
    if (status == DW_DLV_ERROR) {
        dwarf_file_fail(file, file->error ? dwarf_errmsg(file->error) : "no reason");
        if (file->error)
            dwarf_dealloc_error(file->debug, file->error);
        file->error = NULL;
    }
    return status == DW_DLV_OK;
}

// Returns the offset of the unit after that, or 0 at the end, where libdwarf starts afresh.
static uint64_t step_to_unit(struct dwarf_file *file)
{
    Dwarf_Unsigned next;
    Dwarf_Half type;
    return dwarf_file_ok(file,
                         dwarf_next_cu_header_d(file->debug, true, NULL, NULL, NULL, NULL, NULL,
                                                NULL, NULL, NULL, &next, &type, &file->error))
               ? next
               : 0;
}

void dwarf_file_approach(struct dwarf_file *file, uint64_t offset)
{
    while (!file->one_unit && file->approached <= offset && (file->approached = step_to_unit(file)))
        continue;
}

void dwarf_file_rewind(struct dwarf_file *file)
{
    if (file->approached)
        dwarf_file_approach(file, UINT64_MAX);
}

Dwarf_Die dwarf_file_next_unit(struct dwarf_file *file)
{
    dwarf_file_rewind(file);
    Dwarf_Die unit = NULL;
    while (!unit && step_to_unit(file))
        unit = dwarf_file_step(file, NULL);
    return unit;
}

Dwarf_Die dwarf_file_entry_at(struct dwarf_file *file, uint64_t offset)
{
    Dwarf_Die entry;
    const int status = dwarf_offdie_b(file->debug, (offset & ~IN_DEBUG_TYPES) - file->start,
                                      !(offset & IN_DEBUG_TYPES), &entry, &file->error);
    return dwarf_file_ok(file, status) ? entry : NULL;
}

Dwarf_Die dwarf_file_unit_at(struct dwarf_file *file, uint64_t unit)
{
    Dwarf_Off root;
    if (file->debug && file->one_unit)
        step_to_unit(file); // The next call crashes unless libdwarf has loaded the section.
    return file->debug && dwarf_file_ok(
                              file, dwarf_get_cu_die_offset_given_cu_header_offset_b(
                                        file->debug, unit - file->start, true, &root, &file->error))
               ? dwarf_file_entry_at(file, file->start + root)
               : NULL;
}

// False if libdwarf has to find it.
static bool skim_to_next(struct dwarf_file *file, Dwarf_Die entry, bool child, Dwarf_Die *next)
{
    const uint64_t offset =
        file->skim && entry
            ? skim_next(file->skim, dwarf_file_offset(file, entry) - file->start, child)
            : SKIM_DAMAGED;
    *next =
        offset && offset != SKIM_DAMAGED ? dwarf_file_entry_at(file, file->start + offset) : NULL;
    return offset != SKIM_DAMAGED;
}

Dwarf_Die dwarf_file_child(struct dwarf_file *file, Dwarf_Die entry)
{
    Dwarf_Die child;
    if (skim_to_next(file, entry, true, &child))
        return child;
    return dwarf_file_ok(file, dwarf_child(entry, &child, &file->error)) ? child : NULL;
}

Dwarf_Die dwarf_file_step(struct dwarf_file *file, Dwarf_Die entry)
{
    g_autoptr(dwarf_entry_t) from = entry;
    g_autoptr(dwarf_entry_t) next = NULL;
    if (skim_to_next(file, from, false, &next))
        return g_steal_pointer(&next);
    if (!dwarf_file_ok(file, dwarf_siblingof_b(file->debug, from,
                                               !from || dwarf_get_die_infotypes_flag(from), &next,
                                               &file->error)))
        return next = NULL;
    // A damaged sibling may point backwards.
    return !from || dwarf_file_offset(file, next) > dwarf_file_offset(file, from)
               ? g_steal_pointer(&next)
               : NULL;
}

void dwarf_file_list_children(struct dwarf_file *file, Dwarf_Die entry, GArray *offsets)
{
    uint64_t next = dwarf_file_offset(file, entry) - file->start;
    while (file->skim && (next = skim_next(file->skim, next, !offsets->len)) &&
           next != SKIM_DAMAGED)
        g_array_append_vals(offsets, &(uint64_t){file->start + next}, 1);
    for (Dwarf_Die child = file->skim ? NULL : dwarf_file_child(file, entry); child;
         child = dwarf_file_step(file, child))
        g_array_append_vals(offsets, &(uint64_t){dwarf_file_offset(file, child)}, 1);
}

unsigned dwarf_file_tag(struct dwarf_file *file, Dwarf_Die entry)
{
    Dwarf_Half tag;
    return dwarf_file_ok(file, dwarf_tag(entry, &tag, &file->error)) ? tag : 0;
}

// What to add to libdwarf's offset of an entry in the same unit.
static uint64_t start_for(const struct dwarf_file *file, Dwarf_Die entry)
{
    return dwarf_get_die_infotypes_flag(entry) ? file->start : IN_DEBUG_TYPES;
}

uint64_t dwarf_file_unit_of(struct dwarf_file *file, Dwarf_Die entry)
{
    Dwarf_Off offset;
    return dwarf_file_ok(file, dwarf_CU_dieoffset_given_die(entry, &offset, &file->error))
               ? start_for(file, entry) + offset
               : 0;
}

uint64_t dwarf_file_offset(struct dwarf_file *file, Dwarf_Die entry)
{
    Dwarf_Off offset;
    return dwarf_file_ok(file, dwarf_dieoffset(entry, &offset, &file->error))
               ? start_for(file, entry) + offset
               : 0;
}

// libdwarf would decode all of an entry's attributes to find that out.
static bool lacks(const struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name)
{
    return entry && skim_lacks(file->skim, (uint64_t)dwarf_die_abbrev_code(entry), name);
}

static Dwarf_Attribute attribute_of(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name,
                                    Dwarf_Half *form)
{
    Dwarf_Attribute attribute;
    if (lacks(file, entry, name) ||
        !dwarf_file_ok(file, dwarf_attr(entry, name, &attribute, &file->error)))
        return NULL;
    if (form && !dwarf_file_ok(file, dwarf_whatform(attribute, form, &file->error)))
        *form = 0;
    return attribute;
}

bool dwarf_file_constant(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name,
                         uint64_t *number)
{
    Dwarf_Half form = 0;
    g_autoptr(dwarf_attribute_t) attribute = attribute_of(file, entry, name, &form);
    Dwarf_Unsigned value = 0;
    const bool is_signed = form == DW_FORM_implicit_const || form == DW_FORM_sdata;
    const bool found =
        (is_signed || form == DW_FORM_data1 || form == DW_FORM_data2 || form == DW_FORM_data4 ||
         form == DW_FORM_data8 || form == DW_FORM_udata) &&
        dwarf_file_ok(file, is_signed
                                ? dwarf_formsdata(attribute, (Dwarf_Signed *)&value, &file->error)
                                : dwarf_formudata(attribute, &value, &file->error));
    *number = found ? value : *number;
    return found;
}

uint64_t dwarf_file_number(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name)
{
    uint64_t number = 0;
    dwarf_file_constant(file, entry, name, &number);
    return number;
}

const char *dwarf_without_placeholder(const char *text)
{
    const char *end = g_str_has_prefix(text, "<DW_FORM_") ? strchr(text, '>') : NULL;
    return !end ? text : end[1] == '/' ? end + 2 : NULL;
}

const char *dwarf_file_text(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name)
{
    g_autoptr(dwarf_attribute_t) attribute = attribute_of(file, entry, name, NULL);
    char *text;
    return attribute && dwarf_file_ok(file, dwarf_formstring(attribute, &text, &file->error))
               ? dwarf_without_placeholder(text)
               : NULL;
}

uint64_t dwarf_file_address(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name)
{
    Dwarf_Half form = 0;
    g_autoptr(dwarf_attribute_t) attribute = attribute_of(file, entry, name, &form);
    Dwarf_Unsigned value;
    if (attribute && file->split && form != DW_FORM_addr)
        return dwarf_file_ok(file, dwarf_get_debug_addr_index(attribute, &value, &file->error))
                   ? dwarf_file_indexed_address(file, entry, value)
                   : 0;
    return attribute && dwarf_file_ok(file, dwarf_formaddr(attribute, &value, &file->error)) ? value
                                                                                             : 0;
}

uint64_t dwarf_file_indexed_address(struct dwarf_file *file, Dwarf_Die entry, uint64_t index)
{
    if (file->split) {
        const size_t size = dwarf_file_address_size(file);
        struct cursor table =
            span_cursor(file->addresses, skeleton_of(file, entry).addresses + index * size);
        return take_number(&table, size);
    }
    Dwarf_Addr address;
    return dwarf_file_ok(file, dwarf_debug_addr_index_to_addr(entry, index, &address, &file->error))
               ? address
               : 0;
}

struct span dwarf_file_expression(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name)
{
    Dwarf_Half form = 0;
    g_autoptr(dwarf_attribute_t) attribute = attribute_of(file, entry, name, &form);
    Dwarf_Unsigned size = 0;
    Dwarf_Ptr expression = NULL;
    Dwarf_Block *block;
    if (form == DW_FORM_exprloc) {
        dwarf_file_ok(file, dwarf_formexprloc(attribute, &size, &expression, &file->error));
    } else if ((form == DW_FORM_block1 || form == DW_FORM_block2 || form == DW_FORM_block4 ||
                form == DW_FORM_block) &&
               dwarf_file_ok(file, dwarf_formblock(attribute, &block, &file->error))) {
        size = block->bl_len;
        expression = block->bl_data;
        dwarf_dealloc(file->debug, block, DW_DLA_BLOCK);
    }
    return (struct span){expression, (size_t)size};
}

static uint64_t language_of(struct dwarf_file *file, Dwarf_Die entry)
{
    g_autoptr(dwarf_entry_t) unit = dwarf_file_entry_at(file, dwarf_file_unit_of(file, entry));
    return unit ? dwarf_file_number(file, unit, DW_AT_language) : 0;
}

enum source_language dwarf_file_language(struct dwarf_file *file, Dwarf_Die entry)
{
    // Older versions of dwarf.h have no names for these.
    enum {
        CXX17 = 0x2a,
        CXX20 = 0x2b,
        C17 = 0x2c,
        CXX23 = 0x3a,
        C23 = 0x3e
    };
    switch (language_of(file, entry)) {
    case DW_LANG_C89:
    case DW_LANG_C:
    case DW_LANG_C99:
    case DW_LANG_C11:
    case C17:
    case C23:
        return LANGUAGE_C;
    case DW_LANG_C_plus_plus:
    case DW_LANG_C_plus_plus_03:
    case DW_LANG_C_plus_plus_11:
    case DW_LANG_C_plus_plus_14:
    case CXX17:
    case CXX20:
    case CXX23:
        return LANGUAGE_CXX;
    case DW_LANG_Rust:
        return LANGUAGE_RUST;
    case DW_LANG_Go:
        return LANGUAGE_GO;
    default:
        return LANGUAGE_OTHER;
    }
}

bool dwarf_file_is_fortran(struct dwarf_file *file, Dwarf_Die entry)
{
    const uint64_t language = language_of(file, entry);
    return language == DW_LANG_Fortran77 || language == DW_LANG_Fortran90 ||
           language == DW_LANG_Fortran95 || language == DW_LANG_Fortran03 ||
           language == DW_LANG_Fortran08;
}

bool dwarf_file_flag(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name)
{
    Dwarf_Half form = 0;
    g_autoptr(dwarf_attribute_t) attribute = attribute_of(file, entry, name, &form);
    Dwarf_Bool flag = false;
    return (form == DW_FORM_flag || form == DW_FORM_flag_present) &&
           dwarf_file_ok(file, dwarf_formflag(attribute, &flag, &file->error)) && flag;
}

bool dwarf_file_has(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name)
{
    Dwarf_Bool has = false;
    return !lacks(file, entry, name) &&
           dwarf_file_ok(file, dwarf_hasattr(entry, name, &has, &file->error)) && has;
}

bool dwarf_file_section_offset(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name,
                               uint64_t *number, bool *is_index)
{
    Dwarf_Half form = 0;
    g_autoptr(dwarf_attribute_t) attribute = attribute_of(file, entry, name, &form);
    Dwarf_Unsigned value = 0;
    const bool found =
        attribute && dwarf_file_ok(file, form == DW_FORM_sec_offset
                                             ? dwarf_global_formref(attribute, &value, &file->error)
                                             : dwarf_formudata(attribute, &value, &file->error));
    *number = value;
    if (is_index)
        *is_index = form == DW_FORM_rnglistx || form == DW_FORM_loclistx;
    return found;
}

uint64_t dwarf_file_ranges_base(struct dwarf_file *file, Dwarf_Die entry)
{
    return skeleton_of(file, entry).ranges;
}

uint64_t dwarf_file_type_unit_reference(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name,
                                        struct dwarf_file *whole)
{
    Dwarf_Half form = 0;
    g_autoptr(dwarf_attribute_t) attribute = attribute_of(file, entry, name, &form);
    g_autoptr(dwarf_entry_t) type = NULL;
    Dwarf_Sig8 signature;
    Dwarf_Bool is_info;
    return form == DW_FORM_ref_sig8 &&
                   dwarf_file_ok(file, dwarf_formsig8(attribute, &signature, &file->error)) &&
                   dwarf_file_ok(whole, dwarf_find_die_given_sig8(whole->debug, &signature, &type,
                                                                  &is_info, &whole->error))
               ? dwarf_file_offset(whole, type)
               : 0;
}

uint64_t dwarf_file_reference(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name,
                              bool *shared)
{
    Dwarf_Half form = 0;
    g_autoptr(dwarf_attribute_t) attribute = attribute_of(file, entry, name, &form);
    *shared = form == DW_FORM_GNU_ref_alt || form == DW_FORM_ref_sup4 || form == DW_FORM_ref_sup8;
    Dwarf_Off offset;
    // libdwarf 20210528 steps over these two forms, but does not read them.
    if (*shared && form != DW_FORM_GNU_ref_alt) {
        if (!dwarf_file_ok(file, dwarf_attr_offset(entry, attribute, &offset, &file->error)))
            return 0;
        struct cursor info = span_cursor(object_access_info(file->access), offset);
        return take_number(&info, form == DW_FORM_ref_sup4 ? 4 : 8);
    }
    return attribute && form != DW_FORM_ref_sig8 &&
                   dwarf_file_ok(file, dwarf_global_formref(attribute, &offset, &file->error))
               ? offset + (form == DW_FORM_ref_addr || *shared ? 0 : start_for(file, entry))
               : 0;
}
