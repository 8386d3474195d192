#include "symbolize/common/relocation.h"

#include "symbolize/common/elf_tables.h"

#include <string.h>

// Far enough past the code that stays loaded that no sample can be there.
#define OTHER_SECTIONS_BASE UINT64_C(0x40000000)

// The kernel puts a module's code first, in file order, and leaves out what runs only once.
void relocation_lay_out(Elf *elf, GArray *addresses)
{
    uint64_t next_code = MODULE_BASE, next_other = OTHER_SECTIONS_BASE;
    GElf_Shdr header;
    for (guint i = 0; gelf_getshdr(elf_getscn(elf, i), &header); i++) {
        uint64_t *address = &g_array_index(addresses, uint64_t, i);
        const char *name = elf_table_section_name(elf, &header);
        const bool stays = header.sh_flags & SHF_EXECINSTR && !g_str_has_prefix(name, ".init");
        uint64_t *next = stays ? &next_code : &next_other;
        const uint64_t alignment = MAX(header.sh_addralign, 1);
        *address = 0;
        if (header.sh_flags & SHF_ALLOC) {
            *address = (*next + alignment - 1) / alignment * alignment;
            *next = *address + header.sh_size;
        }
    }
}

// The width of an absolute relocation, which is the only kind that lines and ranges use.
static size_t width_of(unsigned machine, uint64_t type)
{
    if (machine == EM_X86_64)
        return type == R_X86_64_64 ? 8 : type == R_X86_64_32 || type == R_X86_64_32S ? 4 : 0;
    if (machine == EM_AARCH64)
        return type == R_AARCH64_ABS64 ? 8 : type == R_AARCH64_ABS32 ? 4 : 0;
    return 0;
}

void relocation_apply(Elf *elf, const GArray *addresses, Elf_Scn *section, uint8_t *bytes,
                      size_t size)
{
    GElf_Ehdr file = {0};
    gelf_getehdr(elf, &file);
    const uint64_t start = elf_ndxscn(section) < addresses->len
                               ? g_array_index(addresses, uint64_t, elf_ndxscn(section))
                               : 0;
    GElf_Shdr header;
    for (Elf_Scn *list = NULL; (list = elf_nextscn(elf, list));) {
        if (!gelf_getshdr(list, &header) || header.sh_type != SHT_RELA ||
            header.sh_info != elf_ndxscn(section))
            continue;
        Elf_Data *entries = elf_table_entries(elf, list);
        const struct symtab table = symtab_open(elf, elf_getscn(elf, header.sh_link));
        GElf_Rela entry;
        struct symtab_entry target;
        for (int i = 0; gelf_getrela(entries, i, &entry); i++) {
            // Code, and the tables of patch sites, hold distances.
            const bool relative =
                file.e_machine == EM_X86_64 && (GELF_R_TYPE(entry.r_info) == R_X86_64_PC32 ||
                                                GELF_R_TYPE(entry.r_info) == R_X86_64_PLT32);
            const size_t width = relative ? 4 : width_of(file.e_machine, GELF_R_TYPE(entry.r_info));
            if (width > size || entry.r_offset > size - width ||
                !symtab_read(&table, GELF_R_SYM(entry.r_info), &target))
                continue;
            const uint64_t value = (target.symbol.st_shndx == SHN_UNDEF && GELF_R_SYM(entry.r_info)
                                        ? relocation_undefined_address(GELF_R_SYM(entry.r_info))
                                    : target.section < addresses->len
                                        ? g_array_index(addresses, uint64_t, target.section)
                                        : 0) +
                                   target.symbol.st_value + (uint64_t)entry.r_addend -
                                   (relative ? start + entry.r_offset : 0);
            memcpy(bytes + entry.r_offset, &value, width);
        }
    }
}
