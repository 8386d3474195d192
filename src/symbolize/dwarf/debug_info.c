#include "symbolize/dwarf/debug_info.h"

#include "base/order.h"
#include "symbolize/common/numbers.h"
#include "symbolize/common/symbols.h"
#include "symbolize/dwarf/line_table.h"
#include "symbolize/dwarf/lists.h"
#include "symbolize/dwarf/scopes.h"

#define ARANGES_VERSION 2
#define ORIGIN_HOPS_MAX 8
#define UNITS_BETWEEN_RELEASES 16

struct unit {
    uint64_t offset; // Of its header.
    bool listed, parsed;
    bool broken;         // A line without its inline chain would pass for a line of the function.
    uint64_t root, base; // The offset of its entry in `entries`, or 0, and its low address.
    struct line_table *lines;
    struct scopes *scopes;      // NULL for assembly.
    struct dwarf_file *entries; // The file that its entries are in.
    GHashTable *origins[2];     // Of struct frame, by the entry here and in the shared file.
};

struct unit_range {
    struct address_range range;
    uint64_t reach; // The highest end of this range and of all before it.
    struct unit *unit;
};

struct debug_info {
    struct related_files related;
    struct entries entries;
    struct dwarf_file *reader; // For units: a VIEW_ONE_UNIT where possible, and else the whole.
    GPtrArray *others;         // Of struct dwarf_file: the one from dwz, and the split ones.
    GHashTable *units;         // By offset.
    GArray *ranges;            // By address.
    bool all_units_listed;
    unsigned units_parsed;
    char *problem, *warning;
};

static struct unit *unit_at(const struct debug_info *info, uint64_t offset)
{
    struct unit *unit = g_hash_table_lookup(info->units, &offset);
    if (!unit) {
        unit = g_new(struct unit, 1);
        *unit = (struct unit){.offset = offset, .entries = info->reader};
        g_hash_table_insert(info->units, &unit->offset, unit);
    }
    return unit;
}

static void add_range(struct debug_info *info, uint64_t offset, struct address_range range)
{
    struct unit *unit = unit_at(info, offset);
    unit->listed = true;
    const struct unit_range entry = {range, 0, unit};
    g_array_append_val(info->ranges, entry);
}

// The linker keeps the first unit's copy of an inline function, so that unit is found first.
static int compare_ranges(const void *left, const void *right)
{
    const struct unit_range *a = left, *b = right;
    return ORDER(a->range.low, b->range.low) ?: ORDER(b->unit->offset, a->unit->offset);
}

static void sort_ranges(struct debug_info *info)
{
    g_array_sort(info->ranges, compare_ranges);
    uint64_t reach = 0;
    for (guint i = 0; i < info->ranges->len; i++) {
        struct unit_range *each = &g_array_index(info->ranges, struct unit_range, i);
        each->reach = reach = MAX(reach, each->range.high);
    }
    elf_file_release_pages(info->entries.whole->elf);
}

// One unit's part of .debug_aranges, after its length.
static void add_indexed_unit(struct debug_info *info, struct cursor set, size_t offset_size)
{
    const uint16_t version = (uint16_t)take_number(&set, sizeof version);
    const uint64_t offset = take_number(&set, offset_size);
    const uint8_t size = take_byte(&set), segment_size = take_byte(&set);
    if (version != ARANGES_VERSION || (size != 4 && size != 8) || segment_size ||
        offset >= info->entries.section.size)
        return;
    const unsigned header_size = offset_size == 8 ? 24 : 12;
    cursor_take(&set, -header_size % (2U * size)); // Pairs are aligned to their own size.
    while (cursor_left(&set) >= 2U * size) {
        const uint64_t start = take_number(&set, size), length = take_number(&set, size);
        if (start > 1 && start + length > start)
            add_range(info, offset, (struct address_range){start, start + length});
    }
}

// libdwarf would also read the header of each unit, and so touch pages all over a large file.
static void list_indexed_units(struct debug_info *info)
{
    const struct span index = elf_file_section(info->entries.whole->elf, ".debug_aranges");
    for (struct cursor sets = span_cursor(index, 0); cursor_left(&sets);) {
        size_t offset_size;
        const struct cursor set = take_unit(&sets, &offset_size);
        add_indexed_unit(info, set, offset_size);
    }
    sort_ranges(info);
}

// clang writes no index, and its units may be linked with gcc's.
static void list_all_units(struct debug_info *info)
{
    struct dwarf_file *file = info->reader;
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct address_range));
    for (uint64_t offset = 0, count = 1; offset < info->entries.section.size;
         offset = dwarf_unit_end(info->entries.section, offset), count++) {
        if (count % UNITS_BETWEEN_RELEASES == 0)
            elf_file_release_pages(file->elf);
        if (unit_at(info, offset)->listed)
            continue;
        dwarf_file_show_unit(file, info->entries.section, offset);
        dwarf_file_approach(file, offset);
        g_autoptr(dwarf_entry_t) entry = dwarf_file_unit_at(file, offset);
        if (!entry)
            break;
        lists_read_ranges(file, entry, dwarf_file_address(file, entry, DW_AT_low_pc), ranges);
        for (guint i = 0; i < ranges->len; i++)
            add_range(info, offset, g_array_index(ranges, struct address_range, i));
    }
    dwarf_file_rewind(file);
    info->all_units_listed = true;
    sort_ranges(info);
}

static void complain_of(struct debug_info *info, const struct dwarf_file *file)
{
    if (!info->problem)
        info->problem =
            g_strdup_printf("libdwarf %s cannot read all of %s (%s). If the file is sound, "
                            "build memlens with a newer libdwarf.",
                            dwarf_package_version(), file->elf->path, file->failure ?: "no units");
}

static struct dwarf_file *open_other(struct debug_info *info, struct elf_file *elf, bool split)
{
    for (guint i = 0; i < info->others->len; i++) {
        if (((struct dwarf_file *)info->others->pdata[i])->elf == elf)
            return info->others->pdata[i];
    }
    struct dwarf_file *other = dwarf_file_create(elf, split ? VIEW_SPLIT : VIEW_WHOLE);
    g_ptr_array_add(info->others, other);
    struct dwarf_file *whole = info->entries.whole;
    if (other->debug && !split)
        dwarf_file_ok(whole, dwarf_set_tied_dbg(whole->debug, other->debug, &whole->error));
    return other;
}

// While the other helper unpacks .debug_info, which is the largest section, this one does the rest.
static struct span unpack_sections(struct elf_file *elf)
{
    static const char *const others[] = {".debug_str",    ".debug_line",   ".debug_rnglists",
                                         ".debug_ranges", ".debug_abbrev", ".debug_loclists",
                                         ".debug_loc"};
    for (size_t i = 0; i < G_N_ELEMENTS(others) && !elf_file_claim_section(elf, ".debug_info"); i++)
        elf_file_section(elf, others[i]);
    return elf_file_section(elf, ".debug_info");
}

struct debug_info *debug_info_create(struct elf_file *elf, struct related_files related)
{
    struct debug_info *info = g_new(struct debug_info, 1);
    *info = (struct debug_info){
        .related = related,
        .entries = {dwarf_file_create(elf, VIEW_WHOLE)},
        .others = g_ptr_array_new(),
        .units = g_hash_table_new(g_int64_hash, g_int64_equal),
        .ranges = g_array_new(false, false, sizeof(struct unit_range)),
    };
    if (!info->entries.whole->debug) {
        info->all_units_listed = true;
        complain_of(info, info->entries.whole);
        return info;
    }
    struct elf_file *shared = related.shared;
    info->entries.shared = shared ? open_other(info, shared, false) : NULL;
    if (!shared && (elf_file_find(elf, ".gnu_debugaltlink") || elf_file_has_debug(elf, "sup")))
        info->warning = g_strdup_printf(
            "the file that dwz made of the shared parts of %s is missing, so some types and "
            "inlined functions have no names. Pass --debug-dir with the whole debug package.",
            elf->path);
    info->entries.section = unpack_sections(elf);
    const bool self_contained =
        info->entries.section.bytes && !shared && !elf_file_has_debug(elf, "addr");
    info->reader = self_contained ? dwarf_file_create(elf, VIEW_ONE_UNIT) : info->entries.whole;
    // This makes libdwarf load .debug_info, without which dwarf_file_unit_at() crashes.
    dwarf_file_approach(info->reader, 0);
    if (shared)
        dwarf_file_rewind(info->reader);
    list_indexed_units(info);
    return info;
}

static bool signature_of(Dwarf_Die unit, Dwarf_Sig8 *signature)
{
    Dwarf_Sig8 *found = NULL;
    Dwarf_Half version, offset_size, address_size, extension_size;
    Dwarf_Bool is_info, is_split;
    Dwarf_Off offset;
    Dwarf_Unsigned length;
    Dwarf_Error error = NULL;
    dwarf_cu_header_basics(unit, &version, &is_info, &is_split, &offset_size, &address_size,
                           &extension_size, &found, &offset, &length, &error);
    if (found)
        *signature = *found;
    return found != NULL;
}

// The offset of the unit in a split file that belongs to a skeleton, or 0.
static uint64_t find_split_unit(struct dwarf_file *split, Dwarf_Die skeleton)
{
    Dwarf_Sig8 wanted, found;
    uint64_t offset = 0;
    if (!split->debug || !signature_of(skeleton, &wanted))
        return 0;
    for (Dwarf_Die unit; (unit = dwarf_file_next_unit(split)); dwarf_dealloc_die(unit)) {
        if (signature_of(unit, &found) && memcmp(&found, &wanted, sizeof found) == 0)
            offset = dwarf_file_offset(split, unit);
    }
    return offset;
}

// Returns the offset of its root, or 0. Then the skeleton serves: it has the lines, and with
// clang's -fsplit-dwarf-inlining the inline chains too.
static uint64_t open_split_unit(struct debug_info *info, struct unit *unit, Dwarf_Die skeleton,
                                const char *name)
{
    struct dwarf_file *file = info->reader;
    g_autoptr(GPtrArray) candidates = info->related.find_split(
        info->related.context, name, dwarf_file_text(file, skeleton, DW_AT_comp_dir));
    struct dwarf_file *split = NULL;
    uint64_t root = 0;
    for (guint i = 0; !root && i < candidates->len; i++)
        root = find_split_unit(split = open_other(info, candidates->pdata[i], true), skeleton);
    if (root) {
        unit->entries = split;
        dwarf_file_add_skeleton(split, root, file, skeleton);
    } else if (!info->warning) {
        info->warning = g_strdup_printf(
            "%s is missing, damaged or of another build, so its code has no types, and an inlined "
            "line may be shown without its callers. Put that file, or a .dwp package, beside %s.",
            name, file->elf->path);
    }
    return root;
}

// Also moves `info->reader` to the unit, even if the unit was opened before.
static void open_unit(struct debug_info *info, struct unit *unit)
{
    struct dwarf_file *file = info->reader;
    dwarf_file_show_unit(file, info->entries.section, unit->offset);
    if (unit->parsed)
        return;
    unit->parsed = true;
    if (++info->units_parsed % UNITS_BETWEEN_RELEASES == 0)
        elf_file_release_pages(file->elf);
    if (!info->entries.shared)
        dwarf_file_approach(file, unit->offset);
    g_autoptr(dwarf_entry_t) entry = dwarf_file_unit_at(file, unit->offset);
    if (!entry) {
        unit->broken = true;
        return;
    }
    uint64_t offset = dwarf_file_offset(file, entry);
    const char *split_name = dwarf_file_text(file, entry, DW_AT_dwo_name)
                                 ?: dwarf_file_text(file, entry, DW_AT_GNU_dwo_name);
    if (split_name)
        offset = open_split_unit(info, unit, entry, split_name) ?: offset;
    unit->root = offset;
    unit->base = dwarf_file_address(file, entry, DW_AT_low_pc);
    if (offset && dwarf_file_number(file, entry, DW_AT_language) != DW_LANG_Mips_Assembler)
        unit->scopes = scopes_create(unit->entries, offset, unit->base);
}

// Gives a frame's `function` and `declared`.
static struct frame read_origin(struct debug_info *info, struct dwarf_file *file,
                                const struct inlined_call *call)
{
    const char *name = NULL, *linkage = NULL;
    uint64_t offset = call->origin, declared = 0;
    bool shared = call->origin_shared;
    for (unsigned hop = 0; offset && hop < ORIGIN_HOPS_MAX && !(linkage && declared); hop++) {
        file = shared                                        ? info->entries.shared
               : offset >= file->start && offset < file->end ? file
                                                             : info->entries.whole;
        g_autoptr(dwarf_entry_t) entry =
            file && file->debug ? dwarf_file_entry_at(file, offset) : NULL;
        if (!entry)
            break;
        linkage = linkage ?: dwarf_file_text(file, entry, DW_AT_linkage_name);
        linkage = linkage ?: dwarf_file_text(file, entry, DW_AT_MIPS_linkage_name);
        name = name ?: dwarf_file_text(file, entry, DW_AT_name);
        declared = declared ?: dwarf_file_number(file, entry, DW_AT_decl_line);
        offset = dwarf_file_reference(file, entry, DW_AT_abstract_origin, &shared)
                     ?: dwarf_file_reference(file, entry, DW_AT_specification, &shared);
    }
    return (struct frame){.function = linkage ? symbol_readable_name(linkage) : name,
                          .declared = (uint32_t)declared};
}

// libdwarf searches all units for each entry that is asked for by its offset.
static struct frame origin_of(struct debug_info *info, struct unit *unit,
                              const struct inlined_call *call)
{
    GHashTable **origins = &unit->origins[call->origin_shared];
    *origins = *origins ?: g_hash_table_new(g_int64_hash, g_int64_equal);
    struct frame *origin = g_hash_table_lookup(*origins, &call->origin);
    if (!origin) {
        origin = g_new(struct frame, 1);
        *origin = read_origin(info, unit->entries, call);
        g_hash_table_insert(*origins, UNCONST(&call->origin), origin);
    }
    return *origin;
}

static void find_in_unit(struct debug_info *info, struct unit *unit, uint64_t address,
                         GArray *frames)
{
    const unsigned reader_failures = info->reader->failures;
    open_unit(info, unit);
    g_autoptr(dwarf_entry_t) root =
        unit->lines || unit->broken ? NULL : dwarf_file_unit_at(info->reader, unit->offset);
    if (root)
        unit->lines = line_table_create(info->reader, root);
    const unsigned failures = unit->entries->failures;
    const struct inlined_call *call =
        !unit->broken && unit->scopes ? scopes_find(unit->scopes, address) : NULL;
    const struct inlined_call *function = call;
    while (function && function->outer)
        function = function->outer;
    const struct line_row *row =
        unit->lines ? line_table_find(unit->lines, address,
                                      function ? origin_of(info, unit, function).declared : 0)
                    : NULL;
    unit->broken |= unit->entries->failures > failures;
    if (!row || unit->broken) {
        if (unit->entries->failures || info->reader->failures > reader_failures)
            complain_of(info, unit->entries->failures ? unit->entries : info->reader);
        return;
    }
    g_array_set_size(frames, call ? call->depth + 1 : 1);
    uint32_t file = row->file, line = row->line;
    for (guint depth = frames->len; depth-- > 0;) {
        struct frame *frame = &g_array_index(frames, struct frame, depth);
        *frame = call ? origin_of(info, unit, call) : (struct frame){0};
        frame->file = line_table_file(unit->lines, file);
        frame->md5 = line_table_md5(unit->lines, file);
        frame->line = line;
        if (!frame->file) {
            g_array_set_size(frames, 0);
            return;
        }
        if (call) {
            file = call->file;
            line = call->line;
            call = call->outer;
        }
    }
}

static struct unit *listed_unit_around(const struct debug_info *info, uint64_t address)
{
    const struct unit_range *ranges = (const struct unit_range *)(void *)info->ranges->data;
    size_t low = count_up_to(ranges, sizeof *ranges, info->ranges->len, address);
    while (low-- > 0 && ranges[low].reach > address) {
        if (address < ranges[low].range.high)
            return ranges[low].unit;
    }
    return NULL;
}

static struct unit *unit_around(struct debug_info *info, uint64_t address)
{
    struct unit *unit = listed_unit_around(info, address);
    if (unit || info->all_units_listed)
        return unit;
    const unsigned failures = info->reader->failures;
    list_all_units(info);
    unit = listed_unit_around(info, address);
    if (!unit && info->reader->failures > failures)
        complain_of(info, info->reader);
    return unit;
}

// libdwarf reads the headers of all units up to the one that it is asked for.
void debug_info_warm_up(struct debug_info *info)
{
    uint64_t last = 0;
    for (guint i = 0; i < info->ranges->len; i++)
        last = MAX(last, g_array_index(info->ranges, struct unit_range, i).unit->offset);
    g_autoptr(dwarf_entry_t) entry =
        last && !info->reader->one_unit ? dwarf_file_unit_at(info->entries.whole, last) : NULL;
    if (entry)
        elf_file_release_pages(info->entries.whole->elf);
}

void debug_info_find(struct debug_info *info, uint64_t address, GArray *frames)
{
    g_array_set_size(frames, 0);
    struct unit *unit = unit_around(info, address);
    if (unit)
        find_in_unit(info, unit, address, frames);
}

struct function_entry debug_info_function(struct debug_info *info, uint64_t address)
{
    struct unit *unit = unit_around(info, address);
    if (unit)
        open_unit(info, unit);
    const uint64_t entry = unit && unit->scopes ? scopes_function(unit->scopes, address) : 0;
    return entry ? (struct function_entry){{unit->entries, unit->offset, entry},
                                           {unit->entries, unit->offset, unit->root},
                                           unit->base}
                 : (struct function_entry){0};
}

bool debug_info_next_unit(struct debug_info *info, uint64_t *cursor, struct entry_ref *root)
{
    if (*cursor >= info->entries.section.size)
        return false;
    struct unit *unit = unit_at(info, *cursor);
    open_unit(info, unit);
    *root = (struct entry_ref){unit->entries, unit->offset, unit->root};
    *cursor = dwarf_unit_end(info->entries.section, *cursor);
    return true;
}

const struct entries *debug_info_entries(const struct debug_info *info)
{
    return &info->entries;
}

struct symbol_status debug_info_status(const struct debug_info *info)
{
    return (struct symbol_status){.lines = info->problem, .warning = info->warning};
}
