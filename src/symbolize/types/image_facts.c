#include "symbolize/types/image_facts.h"

#include "base/intern_table.h"
#include "symbolize/common/elf_symbols.h"
#include "symbolize/common/elf_tables.h"
#include "symbolize/common/patch_sites.h"

#include <string.h>

// Below this, a per-CPU offset cannot be told from a member's offset or a small number.
#define PER_CPU_OFFSET_MIN 4096
#define RETPOLINE "__x86_indirect_thunk_"
#define STATIC_CALL_TRAMPOLINE "__SCT__"

struct section {
    uint64_t address, size;
    const char *name;
};

struct image_facts {
    struct elf_file *file;
    bool is_kernel;
    uint64_t lowest, highest; // Of the addresses that constants can hold.
    uint64_t tls_size;
    uint64_t go_types; // The address of Go's first type descriptor.
    GArray *read_only; // Of struct section.
    struct symbols *variables;
    // By address.
    struct intern_table *slots, *functions, *jump_labels;
};

// What follows `prefix` in `name`, or NULL. A kernel has so many names that strncmp() is too slow.
static const char *after_prefix(const char *name, const char *prefix)
{
    for (; *prefix; name++, prefix++) {
        if (*name != *prefix)
            return NULL;
    }
    return name;
}

// A version or "@plt" may follow.
static bool is_named(const char *name, const char *wanted)
{
    const char *rest = after_prefix(name, wanted);
    return rest && (!*rest || *rest == '@');
}

static struct special_function special_function_named(const char *name)
{
    static const struct {
        const char *name;
        struct special_function function;
    } known[] = {
        {"__fentry__", {FUNCTION_KEEPS_REGISTERS}},
        {"__tls_get_addr", {FUNCTION_TLS_GET_ADDR}},
        // Calls that the compiler makes up have no declaration to say that they never return.
        {"__stack_chk_fail", {FUNCTION_NEVER_RETURNS}},
        {"_Unwind_Resume", {FUNCTION_NEVER_RETURNS}},
        {"__cxa_throw", {FUNCTION_NEVER_RETURNS}},
        {"__cxa_rethrow", {FUNCTION_NEVER_RETURNS}},
        {"_ZSt9terminatev", {FUNCTION_NEVER_RETURNS}},
        {"__clang_call_terminate", {FUNCTION_NEVER_RETURNS}},
        {"__assert_fail", {FUNCTION_NEVER_RETURNS}},
        {"abort", {FUNCTION_NEVER_RETURNS}},
        {"exit", {FUNCTION_NEVER_RETURNS}},
    };
    static const char *const registers[PLACE_REGISTERS] = {"rax", "rdx", "rcx", "rbx", "rsi", "rdi",
                                                           "rbp", "rsp", "r8",  "r9",  "r10", "r11",
                                                           "r12", "r13", "r14", "r15"};
    if (name[0] != '_' && name[0] != 'a' && name[0] != 'e')
        return (struct special_function){FUNCTION_ORDINARY};
    if (after_prefix(name, STATIC_CALL_TRAMPOLINE))
        return (struct special_function){FUNCTION_WITHOUT_DWARF};
    const char *through = after_prefix(name, RETPOLINE);
    for (unsigned i = 0; through && i < PLACE_REGISTERS; i++) {
        if (is_named(through, registers[i]))
            return (struct special_function){FUNCTION_RETPOLINE, (enum place)i};
    }
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
        if (is_named(name, known[i].name))
            return known[i].function;
    }
    return (struct special_function){FUNCTION_ORDINARY};
}

static void add_function(const struct image_facts *facts, uint64_t address, const char *name)
{
    const struct special_function function = special_function_named(name);
    if (function.kind != FUNCTION_ORDINARY)
        *(struct special_function *)intern_table_at(facts->functions, &address) = function;
}

static uint64_t address_of(const struct elf_file *file, const struct symtab_entry *entry,
                           size_t index)
{
    const GElf_Sym *symbol = &entry->symbol;
    if (GELF_ST_TYPE(symbol->st_info) == STT_TLS && symbol->st_shndx != SHN_UNDEF)
        return TLS_BASE + symbol->st_value;
    if (symbol->st_shndx == SHN_UNDEF)
        return relocation_undefined_address(index) + (file->header.e_type == ET_REL ? 0 : TLS_BASE);
    return symbol->st_value +
           (file->header.e_type == ET_REL ? elf_file_section_address(file, entry->section) : 0);
}

static void add_symbol(struct image_facts *facts, const struct elf_file *file,
                       const struct symtab_entry *entry, size_t index)
{
    const GElf_Sym *symbol = &entry->symbol;
    const unsigned type = GELF_ST_TYPE(symbol->st_info);
    const uint64_t start = address_of(file, entry, index);
    const bool undefined = symbol->st_shndx == SHN_UNDEF;
    if (type == STT_FUNC || type == STT_NOTYPE)
        add_function(facts, start, entry->name);
    if (type == STT_OBJECT && is_named(entry->name, "runtime.types"))
        facts->go_types = start;
    if (type == STT_OBJECT || type == STT_TLS || undefined)
        symbols_add_sized(facts->variables, start, undefined ? UNDEFINED_SIZE : symbol->st_size,
                          entry->name, BINDING_GLOBAL);
}

static void add_symbol_table(struct image_facts *facts, const struct elf_file *file)
{
    const struct symtab table = symtab_open(file->elf, elf_file_find(file, ".symtab"));
    struct symtab_entry entry;
    for (size_t i = 1; symtab_read(&table, i, &entry); i++) {
        if (entry.name && (entry.symbol.st_shndx != SHN_UNDEF || file->header.e_type == ET_REL))
            add_symbol(facts, file, &entry, i);
    }
}

static void add_got_slots(struct image_facts *facts)
{
    const struct elf_file *file = facts->file;
    const struct symtab table = symtab_open(file->elf, elf_file_find(file, ".dynsym"));
    Elf_Data *entries = elf_table_entries(file->elf, elf_file_find(file, ".rela.dyn"));
    GElf_Shdr got = {0};
    gelf_getshdr(elf_file_find(file, ".got"), &got);
    GElf_Rela entry;
    struct symtab_entry target;
    for (int i = 0; gelf_getrela(entries, i, &entry); i++) {
        const uint64_t type = GELF_R_TYPE(entry.r_info), index = GELF_R_SYM(entry.r_info);
        if (type == R_X86_64_RELATIVE && entry.r_offset - got.sh_addr < got.sh_size)
            *(struct got_slot *)intern_table_at(facts->slots, &entry.r_offset) =
                (struct got_slot){SLOT_ADDRESS, (uint64_t)entry.r_addend};
        if ((type != R_X86_64_GLOB_DAT && type != R_X86_64_TPOFF64 && type != R_X86_64_DTPMOD64) ||
            !symtab_read(&table, index, &target))
            continue;
        if (index && target.name && target.symbol.st_shndx == SHN_UNDEF)
            add_symbol(facts, file, &target, (size_t)index);
        uint64_t address = index ? address_of(file, &target, (size_t)index) : TLS_BASE;
        // For a variable of the image's own, the next slot holds its offset.
        const struct span next = image_facts_read_only(facts, entry.r_offset + sizeof address);
        uint64_t within = 0;
        if (type == R_X86_64_DTPMOD64 && !index && next.size >= sizeof within)
            memcpy(&within, next.bytes, sizeof within);
        *(struct got_slot *)intern_table_at(facts->slots, &entry.r_offset) =
            (struct got_slot){type == R_X86_64_DTPMOD64 ? SLOT_TLS_MODULE : SLOT_ADDRESS,
                              address + within + (uint64_t)entry.r_addend};
    }
}

static void add_stubs(const struct image_facts *facts)
{
    g_autoptr(symbols_t) stubs = symbols_create();
    elf_symbols_add_stubs(facts->file, NULL, stubs);
    symbols_sort(stubs);
    size_t count;
    const struct symbol *list = symbols_list(stubs, &count);
    for (size_t i = 0; i < count; i++)
        add_function(facts, list[i].start, list[i].name);
}

static void read_layout(struct image_facts *facts)
{
    const struct elf_file *file = facts->file;
    GElf_Shdr header;
    for (size_t i = 0; gelf_getshdr(elf_getscn(file->elf, i), &header); i++) {
        const struct section section = {elf_file_section_address(file, i), header.sh_size,
                                        elf_table_section_name(file->elf, &header)};
        if (!(header.sh_flags & SHF_ALLOC) || !section.address)
            continue;
        facts->lowest = MIN(facts->lowest, section.address);
        facts->highest = MAX(facts->highest, section.address + section.size);
        if (!(header.sh_flags & SHF_WRITE) || header.sh_flags & SHF_EXECINSTR ||
            g_str_equal(section.name, ".rodata") || g_str_equal(section.name, ".data.rel.ro") ||
            g_str_equal(section.name, ".got"))
            g_array_append_val(facts->read_only, section);
    }
    if (file->header.e_type == ET_REL)
        facts->highest = INT32_MAX;
    if (file->header.e_type == ET_DYN && !facts->is_kernel)
        facts->highest = 0;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        const uint64_t alignment = MAX(segment.p_align, 1);
        if (segment.p_type == PT_TLS)
            facts->tls_size = (segment.p_memsz + alignment - 1) / alignment * alignment;
    }
}

struct image_facts *image_facts_create(struct elf_file *file, struct elf_file *debug)
{
    struct image_facts *facts = g_new(struct image_facts, 1);
    *facts = (struct image_facts){
        .file = file,
        .is_kernel = file->header.e_type == ET_REL || elf_file_find(file, ".altinstructions"),
        .lowest = UINT64_MAX,
        .read_only = g_array_new(false, false, sizeof(struct section)),
        .variables = symbols_create(),
        .slots = intern_table_create_with_values(1, sizeof(struct got_slot)),
        .functions = intern_table_create_with_values(1, sizeof(struct special_function)),
        .jump_labels = intern_table_create_with_values(1, sizeof(uint64_t)),
    };
    read_layout(facts);
    add_symbol_table(facts, elf_file_find(file, ".symtab") ? file : debug);
    if (facts->is_kernel) {
        patch_sites_list_jump_labels(file, facts->jump_labels);
    } else {
        add_got_slots(facts);
        add_stubs(facts);
    }
    symbols_sort(facts->variables);
    return facts;
}

bool image_facts_is_kernel(const struct image_facts *facts)
{
    return facts->is_kernel;
}

static const struct section *read_only_section(const struct image_facts *facts, uint64_t address)
{
    for (guint i = 0; i < facts->read_only->len; i++) {
        const struct section *section = &g_array_index(facts->read_only, struct section, i);
        if (address - section->address < section->size)
            return section;
    }
    return NULL;
}

struct span image_facts_read_only(const struct image_facts *facts, uint64_t address)
{
    const struct section *section = read_only_section(facts, address);
    const struct span all =
        section ? elf_file_section(facts->file, section->name) : (struct span){0};
    const size_t within = section ? (size_t)(address - section->address) : 0;
    return all.bytes && all.size == section->size
               ? (struct span){all.bytes + within, all.size - within}
               : (struct span){0};
}

bool image_facts_is_address(const struct image_facts *facts, uint64_t constant)
{
    return constant >= facts->lowest && constant < facts->highest;
}

uint64_t image_facts_thread_address(const struct image_facts *facts, uint64_t offset)
{
    if (facts->is_kernel)
        return offset >= PER_CPU_OFFSET_MIN && facts->file->header.e_type != ET_REL ? offset : 0;
    return offset && -offset <= facts->tls_size ? TLS_BASE + facts->tls_size + offset : 0;
}

uint64_t image_facts_go_types(const struct image_facts *facts)
{
    return facts->go_types;
}

const struct symbol *image_facts_variable(const struct image_facts *facts, uint64_t address)
{
    return symbols_find(facts->variables, address);
}

static const void *value_at(const struct intern_table *table, uint64_t address)
{
    static const uint64_t zeros[2];
    const uint32_t index = intern_table_find(table, &address);
    return index == INTERN_NONE ? zeros : intern_table_value(table, index);
}

struct got_slot image_facts_got_slot(const struct image_facts *facts, uint64_t address)
{
    return *(const struct got_slot *)value_at(facts->slots, address);
}

struct special_function image_facts_function(const struct image_facts *facts, uint64_t address)
{
    return *(const struct special_function *)value_at(facts->functions, address);
}

uint64_t image_facts_jump_label(const struct image_facts *facts, uint64_t address)
{
    return *(const uint64_t *)value_at(facts->jump_labels, address);
}

bool image_facts_is_feature_test(const struct image_facts *facts, uint64_t address)
{
    const struct section *section = read_only_section(facts, address);
    return section && g_str_equal(section->name, ".altinstr_aux");
}
