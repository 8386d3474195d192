// Reads ELF tables of symbols, relocations and strings. Use this instead of libelf's elf_getdata()
// and elf_strptr(), which can take minutes or gigabytes on a damaged file.
#pragma once

#include <gelf.h>
#include <stdbool.h>
#include <stddef.h>

// For gelf_getrela() and its like. NULL if the section is NULL or misaligned.
Elf_Data *elf_table_entries(Elf *elf, Elf_Scn *section);

// "" if it is damaged.
const char *elf_table_section_name(Elf *elf, const GElf_Shdr *header);

struct symtab {
    GElf_Shdr header;
    Elf_Data *entries;
    const Elf_Data *names;
    Elf_Data *extended; // The section numbers that do not fit the 16 bits of an entry, or NULL.
};

struct symtab_entry {
    GElf_Sym symbol;
    const char *name; // NULL if it is damaged. It lives as long as the file.
    // Use this in place of st_shndx. It is 0 for a symbol in no section, such as an absolute one.
    uint32_t section;
};

// The result is empty if `section` is NULL or is no symbol table.
struct symtab symtab_open(Elf *elf, Elf_Scn *section);

// False past the end.
bool symtab_read(const struct symtab *table, uint64_t index, struct symtab_entry *entry);
