#include "symbolize/common/elf_tables.h"

#include <stdbool.h>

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
const Elf_Data *elf_table_strings(Elf *elf, size_t index)
{
    Elf_Scn *section = elf_getscn(elf, index);
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header) || header.sh_type != SHT_STRTAB ||
        header.sh_flags & SHF_COMPRESSED)
        return NULL;
    const Elf_Data *data = elf_rawdata(section, NULL);
    return data && data->d_size && !((const char *)data->d_buf)[data->d_size - 1] ? data : NULL;
}

const char *elf_table_section_name(Elf *elf, const GElf_Shdr *header)
{
    size_t index = 0;
    elf_getshdrstrndx(elf, &index);
    return elf_table_string(elf_table_strings(elf, index), header->sh_name) ?: "";
}
