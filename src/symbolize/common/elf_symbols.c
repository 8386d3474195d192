#include "symbolize/common/elf_symbols.h"

#include "symbolize/common/elf_tables.h"
#include "symbolize/common/numbers.h"

#define STUB_SIZE ((size_t)16)

static enum binding binding_of(const GElf_Sym *symbol)
{
    switch (GELF_ST_BIND(symbol->st_info)) {
    case STB_LOCAL:
        return BINDING_LOCAL;
    case STB_WEAK:
        return BINDING_WEAK;
    default:
        return BINDING_GLOBAL;
    }
}

// Hand-written assembly often has no type and no size.
static void add_symbol(const struct elf_file *file, const struct symtab_entry *entry,
                       struct symbols *symbols)
{
    const unsigned type = GELF_ST_TYPE(entry->symbol.st_info);
    const char *name = entry->name;
    GElf_Shdr section;
    if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || !name || !*name ||
        name[0] == '$' || (name[0] == '.' && type == STT_NOTYPE) ||
        g_str_has_suffix(name, "$plt") || g_str_has_suffix(name, "$pltgot") || // mold's, for stubs.
        !gelf_getshdr(elf_getscn(file->elf, entry->section), &section) ||
        !(section.sh_flags & SHF_EXECINSTR))
        return;
    const uint64_t base = elf_file_section_address(file, entry->section);
    const uint64_t start = entry->symbol.st_value + (file->header.e_type == ET_REL ? base : 0);
    symbols_add(symbols, &(struct symbol){
                             .start = start,
                             .end = entry->symbol.st_size ? start + entry->symbol.st_size
                                                          : base + section.sh_size,
                             .name = name,
                             .binding = binding_of(&entry->symbol),
                             .sized = entry->symbol.st_size,
                         });
}

// The next section of a type after `section`, or NULL.
static Elf_Scn *next_of_type(const struct elf_file *file, Elf_Scn *section, uint32_t type,
                             GElf_Shdr *header)
{
    while ((section = elf_nextscn(file->elf, section)) &&
           (!gelf_getshdr(section, header) || header->sh_type != type)) {
    }
    return section;
}

static struct symtab table_of_type(const struct elf_file *file, uint32_t type)
{
    return symtab_open(file->elf, next_of_type(file, NULL, type, &(GElf_Shdr){0}));
}

static void add_variable(G_GNUC_UNUSED const struct elf_file *file,
                         const struct symtab_entry *entry, struct symbols *symbols)
{
    if (GELF_ST_TYPE(entry->symbol.st_info) == STT_OBJECT && entry->name && *entry->name &&
        entry->symbol.st_shndx != SHN_UNDEF)
        symbols_add_sized(symbols, entry->symbol.st_value, entry->symbol.st_size, entry->name,
                          binding_of(&entry->symbol));
}

static void add_all(const struct elf_file *file, struct symbols *symbols,
                    __typeof__(add_symbol) *add)
{
    static const uint32_t types[] = {SHT_SYMTAB, SHT_DYNSYM};
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        const struct symtab table = table_of_type(file, types[i]);
        struct symtab_entry entry;
        for (uint64_t k = 0; symtab_read(&table, k, &entry); k++)
            add(file, &entry, symbols);
    }
}

void elf_symbols_add(const struct elf_file *file, struct symbols *symbols)
{
    add_all(file, symbols, add_symbol);
}

void elf_symbols_add_variables(const struct elf_file *file, struct symbols *symbols)
{
    add_all(file, symbols, add_variable);
}

uint64_t elf_symbols_value(const struct elf_file *file, const char *name)
{
    const struct symtab table = table_of_type(file, SHT_SYMTAB);
    struct symtab_entry entry;
    // The local symbols come first, and sh_info is their number.
    for (uint64_t i = table.header.sh_info; symtab_read(&table, i, &entry); i++) {
        if (GELF_ST_BIND(entry.symbol.st_info) == STB_GLOBAL && g_strcmp0(entry.name, name) == 0)
            return entry.symbol.st_value;
    }
    return 0;
}

static void add_indirect(const struct elf_file *file, const struct symtab_entry *entry,
                         struct symbols *symbols)
{
    if (GELF_ST_TYPE(entry->symbol.st_info) == STT_GNU_IFUNC)
        add_symbol(file, entry, symbols);
}

// The name of what each slot of the global offset table is bound to, by the slot's address.
static GHashTable *name_slots(const struct elf_file *file, const struct elf_file *debug)
{
    // A slot for one of the file's own indirect functions holds only the resolver's address.
    g_autoptr(symbols_t) indirect = symbols_create();
    add_all(file, indirect, add_indirect);
    if (debug && debug != file)
        add_all(debug, indirect, add_indirect);
    symbols_sort(indirect);
    GHashTable *names = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    GElf_Shdr header;
    for (Elf_Scn *list = NULL; (list = next_of_type(file, list, SHT_RELA, &header));) {
        if (!(header.sh_flags & SHF_ALLOC))
            continue;
        const struct symtab table = symtab_open(file->elf, elf_getscn(file->elf, header.sh_link));
        Elf_Data *entries = elf_table_entries(file->elf, list);
        GElf_Rela entry;
        struct symtab_entry symbol;
        for (int i = 0; gelf_getrela(entries, i, &entry); i++) {
            const uint64_t type = GELF_R_TYPE(entry.r_info);
            const struct symbol *resolver = type == R_X86_64_IRELATIVE
                                                ? symbols_find(indirect, (uint64_t)entry.r_addend)
                                                : NULL;
            const char *name = resolver ? resolver->name : NULL;
            if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
                symtab_read(&table, GELF_R_SYM(entry.r_info), &symbol))
                name = symbol.name;
            if (name)
                g_hash_table_insert(names, g_memdup2(&entry.r_offset, sizeof entry.r_offset),
                                    UNCONST(name));
        }
    }
    return names;
}

// Steps over these bytes if they come next.
static bool take_code(struct cursor *code, const char *bytes)
{
    const size_t size = strlen(bytes);
    return cursor_left(code) >= size && memcmp(code->next, bytes, size) == 0 &&
           cursor_take(code, size);
}

// Linkers order stubs as they like, so only the slot that one jumps through tells whose it is.
// Returns the slot's address, or 0 if no stub begins here.
static uint64_t slot_of_stub(const struct elf_file *file, struct cursor code, uint64_t address)
{
    const uint8_t *start = code.next;
    take_code(&code, "\xf3\x0f\x1e\xfa"); // endbr64
    GElf_Rela entry;
    if (take_code(&code, "\x68")) // push $index: the half of a stub that .plt.sec leaves in .plt.
        return gelf_getrela(elf_table_entries(file->elf, elf_file_find(file, ".rela.plt")),
                            (int)(cursor_u32(&code) & INT32_MAX), &entry)
                   ? entry.r_offset
                   : 0;
    if (take_code(&code, "\x41\xbb")) // mov $index, %r11d: from mold.
        cursor_u32(&code);
    take_code(&code, "\xf2"); // bnd
    // jmp *slot(%rip), or a retpoline's mov slot(%rip), %r11.
    if (!take_code(&code, "\xff\x25") && !take_code(&code, "\x4c\x8b\x1d"))
        return 0;
    const int32_t distance = (int32_t)cursor_u32(&code);
    return code.overrun ? 0 : address + (uint64_t)(code.next - start) + (uint64_t)distance;
}

// Few linkers state it, so it is taken from where the last stub begins.
static size_t stub_size(const struct elf_file *file, struct span code)
{
    for (size_t size = STUB_SIZE / 2; size <= 2 * STUB_SIZE && size <= code.size; size *= 2) {
        if (slot_of_stub(file, cursor_over(code.bytes + code.size - size, size), 1))
            return size;
    }
    return STUB_SIZE;
}

const char *const stub_sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};

void elf_symbols_add_stubs(struct elf_file *file, const struct elf_file *debug,
                           struct symbols *symbols)
{
    if (file->header.e_machine != EM_X86_64 || file->header.e_type == ET_REL)
        return;
    g_autoptr(GHashTable) names = name_slots(file, debug);
    for (size_t i = 0; i < G_N_ELEMENTS(stub_sections); i++) {
        const struct span code = elf_file_section(file, stub_sections[i]);
        GElf_Shdr header;
        if (!gelf_getshdr(elf_file_find(file, stub_sections[i]), &header))
            continue;
        const size_t size = stub_size(file, code);
        // The code that all stubs share comes first, and may be of any size.
        for (size_t at = code.size % size; at < code.size; at += size) {
            const uint64_t start = header.sh_addr + at;
            const uint64_t slot = slot_of_stub(file, cursor_over(code.bytes + at, size), start);
            g_autofree char *name =
                g_strconcat(g_hash_table_lookup(names, &slot) ?: "?", "@plt", NULL);
            symbols_add_sized(symbols, start, size, symbols_keep_text(symbols, name, strlen(name)),
                              BINDING_WEAK);
        }
    }
}

// Compilers encode an entry's start as 32 bits from its own place. One that is encoded otherwise
// does not come out as code, and is passed over.
void elf_symbols_add_unwound(struct elf_file *file, struct symbols *symbols)
{
    const struct loaded_span table = elf_file_loaded_section(file, ".eh_frame");
    for (struct cursor all = span_cursor(table.span, 0); cursor_left(&all);) {
        struct cursor entry = take_block(&all, cursor_u32(&all));
        const bool is_common = cursor_u32(&entry) == 0;
        const uint64_t here = table.address + ((uintptr_t)entry.next - (uintptr_t)table.span.bytes);
        const uint64_t start = here + (uint64_t)(int32_t)cursor_u32(&entry);
        const uint32_t size = cursor_u32(&entry);
        if (!is_common && !entry.overrun && size <= elf_file_code(file, start).size)
            symbols_add_sized(symbols, start, size, NULL, BINDING_LOCAL);
    }
}
