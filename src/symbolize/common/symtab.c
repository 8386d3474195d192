#include "symbolize/common/symtab.h"

#include "symbolize/common/elf_tables.h"

#include <limits.h>
#include <stddef.h>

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
        table.names = elf_table_strings(elf, table.header.sh_link);
        table.extended = find_extended(elf, elf_ndxscn(section));
    }
    return table;
}

bool symtab_read(const struct symtab *table, uint64_t index, struct symtab_entry *entry)
{
    if (index > INT_MAX || !gelf_getsymshndx(table->entries, table->extended, (int)index,
                                             &entry->symbol, &entry->section))
        return false;
    if (entry->symbol.st_shndx != SHN_XINDEX)
        entry->section = entry->symbol.st_shndx < SHN_LORESERVE ? entry->symbol.st_shndx : 0;
    return true;
}

const char *symtab_name(const struct symtab *table, const struct symtab_entry *entry)
{
    return elf_table_string(table->names, entry->symbol.st_name);
}
