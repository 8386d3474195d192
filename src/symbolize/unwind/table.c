#include "symbolize/unwind/table.h"

#include "base/order.h"
#include "symbolize/common/elf_symbols.h"
#include "symbolize/unwind/entries.h"

#include <dwarf.h>

#define SECTION_SIZE_MAX (512 << 20)

struct indexed_entry {
    uint64_t start; // First, for count_up_to().
    uint64_t offset;
};

struct indexed_section {
    struct frame_section section; // Its bytes are our own copy.
    GArray *index;                // Of struct indexed_entry, by start.
};

struct unwind_table {
    GArray *segments;                   // Of GElf_Phdr: the executable ones.
    struct indexed_section sections[2]; // .eh_frame, then .debug_frame.
    struct address_range stubs[G_N_ELEMENTS(stub_sections)];
};

// From an address to the end of the segment of that type which holds it.
static struct frame_section segment_from(const struct elf_file *file, uint32_t type,
                                         const uint64_t *address)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        const uint64_t skipped = address ? *address - segment.p_vaddr : 0;
        const uint8_t *bytes = elf_file_span(file, segment.p_offset, segment.p_filesz).bytes;
        if (segment.p_type == type && skipped < segment.p_filesz && bytes)
            return (struct frame_section){{bytes + skipped, (size_t)(segment.p_filesz - skipped)},
                                          segment.p_vaddr + skipped};
    }
    return (struct frame_section){0};
}

static void copy_section(struct indexed_section *to, struct frame_section section)
{
    section.span.size = section.span.size <= SECTION_SIZE_MAX ? section.span.size : 0;
    section.span.bytes = g_memdup2(section.span.bytes, section.span.size);
    to->section = section;
}

// Linkers leave the entries of discarded functions in .debug_frame, with a start of 0.
static void index_by_reading(struct indexed_section *indexed)
{
    const struct frame_section *section = &indexed->section;
    for (size_t at = 0; at < section->span.size; at = frame_entry_next(section, at)) {
        struct frame_entry entry;
        if (frame_entry_read(section, at, &entry) && entry.start && entry.size)
            g_array_append_val(indexed->index, ((struct indexed_entry){entry.start, at}));
    }
    g_array_sort(indexed->index, order_u64);
}

// .eh_frame_hdr says where .eh_frame is, even in a file without section headers, and usually has a
// sorted index of it.
static void read_eh_frame(struct indexed_section *indexed, struct elf_file *file)
{
    const struct frame_section header = segment_from(file, PT_GNU_EH_FRAME, NULL);
    struct cursor cursor = span_cursor(header.span, 0);
    struct {
        uint8_t version, address_encoding, count_encoding, index_encoding;
    } start;
    cursor_copy(&cursor, &start, sizeof start);
    const uint64_t address = frame_take_address(&header, &cursor, start.address_encoding);
    const bool has_header = !cursor.overrun && start.version == 1;
    const struct loaded_span named = elf_file_loaded_section(file, ".eh_frame");
    struct frame_section section = {named.span, named.address};
    if (!section.span.bytes && has_header)
        section = segment_from(file, PT_LOAD, &address);
    copy_section(indexed, section);

    const uint64_t count = frame_take_address(&header, &cursor, start.count_encoding);
    if (!has_header || cursor.overrun || !count ||
        start.index_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
        count > MIN(cursor_left(&cursor), SECTION_SIZE_MAX) / sizeof(int32_t[2])) {
        index_by_reading(indexed);
        return;
    }
    g_array_set_size(indexed->index, (guint)count);
    for (guint i = 0; i < count; i++) {
        struct indexed_entry *entry = &g_array_index(indexed->index, struct indexed_entry, i);
        entry->start = header.address + (uint64_t)(int32_t)cursor_u32(&cursor);
        entry->offset = header.address + (uint64_t)(int32_t)cursor_u32(&cursor) - section.address;
    }
}

struct unwind_table *unwind_table_create(struct elf_file *binary, struct elf_file *debug)
{
    struct unwind_table *table = g_new0(struct unwind_table, 1);
    table->segments = g_array_copy(binary->segments);
    for (size_t i = 0; i < G_N_ELEMENTS(table->sections); i++)
        table->sections[i].index = g_array_new(false, false, sizeof(struct indexed_entry));
    if (binary->header.e_machine != EM_X86_64)
        return table;
    read_eh_frame(&table->sections[0], binary);
    struct elf_file *holder = debug && elf_file_has_debug(debug, "frame") ? debug : binary;
    copy_section(&table->sections[1],
                 (struct frame_section){elf_file_section(holder, ".debug_frame"), 0, true});
    index_by_reading(&table->sections[1]);
    for (size_t i = 0; i < G_N_ELEMENTS(stub_sections); i++) {
        GElf_Shdr stubs;
        if (gelf_getshdr(elf_file_find(binary, stub_sections[i]), &stubs))
            table->stubs[i] = (struct address_range){stubs.sh_addr, stubs.sh_addr + stubs.sh_size};
    }
    return table;
}

void unwind_table_destroy(struct unwind_table *table)
{
    for (size_t i = 0; i < G_N_ELEMENTS(table->sections); i++) {
        g_free(UNCONST(table->sections[i].section.span.bytes));
        g_array_unref(table->sections[i].index);
    }
    g_array_unref(table->segments);
    g_free(table);
}

static bool find_entry(const struct indexed_section *indexed, uint64_t address,
                       struct frame_entry *entry)
{
    const GArray *index = indexed->index;
    const size_t below =
        count_up_to(index->data, sizeof(struct indexed_entry), index->len, address);
    return below &&
           frame_entry_read(&indexed->section,
                            (size_t)g_array_index(index, struct indexed_entry, below - 1).offset,
                            entry) &&
           address - entry->start < entry->size;
}

static bool find_in_section(const struct indexed_section *indexed, uint64_t address,
                            struct unwind_rule *rule)
{
    struct frame_entry entry;
    return find_entry(indexed, address, &entry) &&
           frame_program_run(&indexed->section, &entry, address, rule);
}

// lld and mold write no entries for their stubs. Once bound, a stub only jumps, so the return
// address is on top of the stack.
static bool find_in_stubs(const struct unwind_table *table, uint64_t address,
                          struct unwind_rule *rule)
{
    *rule = (struct unwind_rule){.cfa = {RECOVER_REGISTER, UNWIND_SP, 8},
                                 .registers[UNWIND_IP] = {RECOVER_AT_CFA, .number = -8},
                                 .changed = 1U << UNWIND_IP};
    for (size_t i = 0; i < G_N_ELEMENTS(table->stubs); i++) {
        if (address >= table->stubs[i].low && address < table->stubs[i].high)
            return true;
    }
    return false;
}

bool unwind_table_find(const struct unwind_table *table, uint64_t offset, struct unwind_rule *rule)
{
    uint64_t address;
    return elf_file_address(&(struct elf_file){.segments = table->segments}, offset, &address) &&
           (find_in_section(&table->sections[0], address, rule) ||
            find_in_section(&table->sections[1], address, rule) ||
            find_in_stubs(table, address, rule));
}

bool unwind_table_function(const struct unwind_table *table, uint64_t offset, uint64_t *start,
                           uint64_t *end)
{
    uint64_t address;
    struct frame_entry entry;
    if (!elf_file_address(&(struct elf_file){.segments = table->segments}, offset, &address) ||
        !(find_entry(&table->sections[0], address, &entry) ||
          find_entry(&table->sections[1], address, &entry)))
        return false;
    *start = offset - (address - entry.start);
    *end = *start + entry.size;
    return true;
}
