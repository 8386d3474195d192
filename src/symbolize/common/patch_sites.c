#include "symbolize/common/patch_sites.h"

#include "symbolize/common/elf_symbols.h"

#include <string.h>

enum {
    JUMP_ENTRY_SIZE = 16, // Distances to the site, to its target and to its key.
    OPCODE_JUMP = 0xe9,
    OPCODE_SHORT_JUMP = 0xeb,
    OPCODE_SHORT_NOP = 0x66,
    JUMP_SIZE = 5,
    SHORT_JUMP_SIZE = 2,
};

// Where the 32-bit distance at `offset` leads. It counts from its own address.
static uint64_t follow(struct loaded_span table, size_t offset)
{
    int32_t distance;
    memcpy(&distance, table.span.bytes + offset, sizeof distance);
    return table.address + offset + (uint64_t)(int64_t)distance;
}

static void add_range(struct intern_table *sites, uint64_t first, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        intern_table_add(sites, &(uint64_t){first + i});
}

// Each entry begins with distances to its site and to its replacement. The rest has changed with
// the kernel's version, so the layout is the one in which every entry has a valid replacement.
static bool add_alternatives(struct intern_table *sites, struct elf_file *file)
{
    static const struct {
        size_t size, length_at;
    } layouts[] = {{14, 12}, {12, 10}, {13, 10}};
    const struct loaded_span table = elf_file_loaded_section(file, ".altinstructions"),
                             code = elf_file_loaded_section(file, ".altinstr_replacement");
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
        const size_t size = layouts[i].size;
        bool fits = table.span.size % size == 0;
        // An empty replacement may point anywhere.
        for (size_t at = 0; fits && at < table.span.size; at += size) {
            const uint8_t *lengths = table.span.bytes + at + layouts[i].length_at;
            const uint64_t within = follow(table, at + 4) - code.address;
            fits =
                elf_file_code(file, follow(table, at)).size && lengths[1] <= lengths[0] &&
                (!lengths[1] || (within < code.span.size && lengths[1] <= code.span.size - within));
        }
        for (size_t at = 0; fits && at < table.span.size; at += size) {
            const uint8_t *lengths = table.span.bytes + at + layouts[i].length_at;
            // The first byte counts too, since a REP instruction is sampled at its own address.
            add_range(sites, follow(table, at), lengths[0] + 1U);
            const size_t within = (size_t)(follow(table, at + 4) - code.address);
            if (lengths[1] == JUMP_SIZE && code.span.bytes[within] == OPCODE_JUMP)
                add_range(sites, follow(code, within + 1) + 4, 1);
        }
        if (fits)
            return true;
    }
    return false;
}

// A module has a section for it. In vmlinux it lies between two symbols, in one of these.
static bool find_jump_table(struct elf_file *file, struct loaded_span *table)
{
    static const char *const holders[] = {".rodata", ".data"};
    *table = elf_file_loaded_section(file, "__jump_table");
    if (table->span.size || file->header.e_type == ET_REL)
        return true;
    const uint64_t start = elf_symbols_value(file, "__start___jump_table"),
                   size = elf_symbols_value(file, "__stop___jump_table") - start;
    for (size_t i = 0; size && i < G_N_ELEMENTS(holders); i++) {
        const struct loaded_span holder = elf_file_loaded_section(file, holders[i]);
        const uint64_t within = start - holder.address;
        if (within < holder.span.size && size <= holder.span.size - within)
            *table = (struct loaded_span){{holder.span.bytes + within, (size_t)size}, start};
    }
    return table->span.size == size;
}

// A site is a NOP or a jump, and may have become the other.
static bool add_jump_labels(struct intern_table *sites, struct elf_file *file)
{
    struct loaded_span table;
    if (!find_jump_table(file, &table) || table.span.size % JUMP_ENTRY_SIZE)
        return false;
    for (size_t at = 0; at < table.span.size; at += JUMP_ENTRY_SIZE) {
        const struct span site = elf_file_code(file, follow(table, at));
        if (!site.size)
            return false;
        const bool is_short = *site.bytes == OPCODE_SHORT_JUMP || *site.bytes == OPCODE_SHORT_NOP;
        add_range(sites, follow(table, at) + 1, is_short ? SHORT_JUMP_SIZE : JUMP_SIZE);
        add_range(sites, follow(table, at + 4), 1);
    }
    return true;
}

void patch_sites_list_jump_labels(struct elf_file *file, struct intern_table *targets)
{
    struct loaded_span table;
    if (!find_jump_table(file, &table))
        return;
    for (size_t at = 0; at + JUMP_ENTRY_SIZE <= table.span.size; at += JUMP_ENTRY_SIZE)
        *(uint64_t *)intern_table_at(targets, &(uint64_t){follow(table, at)}) =
            follow(table, at + 4);
}

struct intern_table *patch_sites_read(struct elf_file *file)
{
    g_autoptr(intern_table_t) sites = intern_table_create(1);
    const bool understood = file->header.e_machine == EM_X86_64 && add_alternatives(sites, file) &&
                            add_jump_labels(sites, file);
    return understood ? g_steal_pointer(&sites) : NULL;
}
