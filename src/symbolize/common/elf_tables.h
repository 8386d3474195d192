// Reads ELF tables of symbols, relocations and strings. Use this instead of libelf's elf_getdata()
// and elf_strptr(), which can take minutes or gigabytes on a damaged file.
#pragma once

#include <gelf.h>
#include <stddef.h>

// For gelf_getrela() and its like. NULL if the section is NULL or misaligned.
Elf_Data *elf_table_entries(Elf *elf, Elf_Scn *section);

// The string table with that section number. NULL if it is compressed or does not end in a NUL.
const Elf_Data *elf_table_strings(Elf *elf, size_t index);

// NULL if `strings` is NULL or too short.
static inline const char *elf_table_string(const Elf_Data *strings, size_t offset)
{
    return strings && offset < strings->d_size ? (const char *)strings->d_buf + offset : NULL;
}

// "" if it is damaged.
const char *elf_table_section_name(Elf *elf, const GElf_Shdr *header);
