#include "symbolize/common/elf_tables.h"

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

// libelf keeps a copy of each misaligned section, and any number of them may share the same bytes.
Elf_Data *elf_table_entries(Elf *elf, Elf_Scn *section)
{
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header))
        return NULL;
    const bool wide = gelf_getclass(elf) == ELFCLASS64 && header.sh_type != SHT_SYMTAB_SHNDX;
    return header.sh_offset % (wide ? 8 : 4) == 0 ? elf_getdata(section, NULL) : NULL;
}

// For each string, elf_strptr() would search for the last NUL, or try again to unpack the table.
// NULL if the table is compressed or does not end in a NUL.
static const Elf_Data *string_table(Elf *elf, size_t index)
{
    Elf_Scn *section = elf_getscn(elf, index);
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header) || header.sh_type != SHT_STRTAB ||
        header.sh_flags & SHF_COMPRESSED)
        return NULL;
    const Elf_Data *data = elf_rawdata(section, NULL);
    return data && data->d_size && !((const char *)data->d_buf)[data->d_size - 1] ? data : NULL;
}

static const char *string_at(const Elf_Data *strings, size_t offset)
{
    return strings && offset < strings->d_size ? (const char *)strings->d_buf + offset : NULL;
}

const char *elf_table_section_name(Elf *elf, const GElf_Shdr *header)
{
    size_t index = 0;
    elf_getshdrstrndx(elf, &index);
    return string_at(string_table(elf, index), header->sh_name) ?: "";
}

// elf_scnshndx() would do, but it finds nothing where libelf has copied the section headers.
static Elf_Data *find_extended(Elf *elf, size_t table)
{
    size_t count;
    if (elf_getshdrnum(elf, &count) != 0 || count <= SHN_LORESERVE)
        return NULL;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB_SHNDX &&
            header.sh_link == table)
            return elf_table_entries(elf, section);
    }
    return NULL;
}

struct symtab symtab_open(Elf *elf, Elf_Scn *section)
{
    struct symtab table = {0};
    if (gelf_getshdr(section, &table.header)) {
        table.entries = elf_table_entries(elf, section);
        table.names = string_table(elf, table.header.sh_link);
        table.extended = find_extended(elf, elf_ndxscn(section));
    }
    return table;
}

bool symtab_read(const struct symtab *table, uint64_t index, struct symtab_entry *entry)
{
    if (index > INT_MAX || !gelf_getsymshndx(table->entries, table->extended, (int)index,
                                             &entry->symbol, &entry->section))
        return false;
    entry->name = string_at(table->names, entry->symbol.st_name);
    if (entry->symbol.st_shndx != SHN_XINDEX)
        entry->section = entry->symbol.st_shndx < SHN_LORESERVE ? entry->symbol.st_shndx : 0;
    return true;
}
