// Reads the entries of an ELF symbol table, such as .symtab or .dynsym.
#pragma once

#include <gelf.h>
#include <stdbool.h>

struct symtab {
    GElf_Shdr header;
    Elf_Data *entries;
    const Elf_Data *names;
    Elf_Data *extended; // The section numbers that do not fit the 16 bits of an entry, or NULL.
};

struct symtab_entry {
    GElf_Sym symbol;
    // Use this in place of st_shndx. It is 0 for a symbol in no section, such as an absolute one.
    uint32_t section;
};

// The result is empty if `section` is NULL or is no symbol table.
struct symtab symtab_open(Elf *elf, Elf_Scn *section);

// False past the end.
bool symtab_read(const struct symtab *table, uint64_t index, struct symtab_entry *entry);

// NULL if it is damaged. It lives as long as the file.
const char *symtab_name(const struct symtab *table, const struct symtab_entry *entry);
