#include "preload/linkage.h"

#include <link.h>
#include <stddef.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// The start of a DT_GNU_HASH table. A Bloom filter, the buckets and the chains follow.
struct gnu_hash {
    uint32_t buckets, first_symbol, filter_words, filter_shift;
};

static void *table_of(const struct link_map *object, long tag)
{
    for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        // The dynamic linker has relocated it, unless the section is read-only, as the vDSO's is.
        const uintptr_t at = entry->d_un.d_ptr;
        if (entry->d_tag == tag)
            return (void *)(at < object->l_addr ? at + object->l_addr : at);
    }
    return NULL;
}

// A sanitizer replaces strcmp(), and has not started yet.
static bool same_text(const char *a, const char *b)
{
    while (*a && *a == *b)
        a++, b++;
    return *a == *b;
}

static bool defines(const ElfW(Sym) * symbol, const char *names, const char *name)
{
    return symbol->st_shndx != SHN_UNDEF && same_text(names + symbol->st_name, name);
}

static ElfW(Sym) * definition_in(const struct link_map *object, const char *name)
{
    ElfW(Sym) *symbols = table_of(object, DT_SYMTAB);
    const char *names = table_of(object, DT_STRTAB);
    const struct gnu_hash *table = table_of(object, DT_GNU_HASH);
    if (!table || !table->buckets) {
        // The older kind of table is rare. Its second word is the number of symbols.
        const Elf_Symndx *older = table_of(object, DT_HASH);
        for (Elf_Symndx i = 0; older && i < older[1]; i++) {
            if (defines(&symbols[i], names, name))
                return &symbols[i];
        }
        return NULL;
    }
    const uint32_t *buckets = (const void *)((const uintptr_t *)(table + 1) + table->filter_words);
    const uint32_t *chains = buckets + table->buckets;
    uint32_t hash = 5381;
    for (const char *each = name; *each; each++)
        hash = hash * 33 + (unsigned char)*each;
    for (uint32_t i = buckets[hash % table->buckets]; i; i++) {
        if (defines(&symbols[i], names, name))
            return &symbols[i];
        if (chains[i - table->first_symbol] & 1)
            break;
    }
    return NULL;
}

static const struct link_map *this_library(void)
{
    const struct link_map *object = _r_debug.r_map;
    while (object->l_ld != _DYNAMIC)
        object = object->l_next;
    return object;
}

static void *find_between(const struct link_map *object, const struct link_map *end,
                          const char *name)
{
    for (; object != end; object = object->l_next) {
        const ElfW(Sym) *symbol = definition_in(object, name);
        if (symbol)
            return (void *)(object->l_addr + symbol->st_value);
    }
    return NULL;
}

void *linkage_find_before(const char *name)
{
    return find_between(_r_debug.r_map, this_library(), name);
}

void *linkage_find_after(const char *name)
{
    return find_between(this_library()->l_next, NULL, name);
}

// The dynamic linker passes over a symbol whose value is 0. The library is linked with
// `-z separate-code`, so the pages of its symbols hold no code.
void linkage_withdraw(const char *const *names)
{
    const struct link_map *object = this_library();
    const uintptr_t first = (uintptr_t)table_of(object, DT_SYMTAB) & -getauxval(AT_PAGESZ);
    uintptr_t size = 0;
    for (const char *const *name = names; *name; name++) {
        const ElfW(Sym) *symbol = definition_in(object, *name);
        if (symbol && (uintptr_t)(symbol + 1) - first > size)
            size = (uintptr_t)(symbol + 1) - first;
    }
    if (!size || syscall(SYS_mprotect, first, size, PROT_READ | PROT_WRITE) != 0)
        return;
    for (; *names; names++) {
        ElfW(Sym) *symbol = definition_in(object, *names);
        if (symbol)
            symbol->st_value = 0;
    }
    syscall(SYS_mprotect, first, size, PROT_READ);
}
