#include "symbolize/dwarf/typed_code.h"

#include "symbolize/dwarf/layouts.h"
#include "symbolize/dwarf/library_types.h"
#include "symbolize/dwarf/lists.h"
#include "symbolize/dwarf/variables.h"
#include "symbolize/types/analysis.h"
#include "symbolize/types/calling_convention.h"
#include "symbolize/types/member_path.h"

#define TYPES_SIZE_MAX (8 << 20) // Each unit has its own, so they are dropped now and then.

// Of a function that has been asked about.
struct known_function {
    struct analysis *analysis; // NULL if it was not kept.
    uint32_t generation;       // Of the type table that its answers point into.
    bool is_kept;
};

struct typed_code {
    struct debug_info *info;
    const struct entries *entries;
    struct definitions *definitions;
    struct type_table *types;
    uint32_t generation;            // Counts the type tables, from 1.
    struct image_facts *image;      // NULL until it is needed.
    struct intern_table *functions; // Of struct known_function, by file and offset.

    // Of the last function that was analysed.
    struct function_entry function;
    enum source_language language;
    struct intern_table *callees, *variables;
};

struct typed_code *typed_code_create(struct debug_info *info)
{
    struct typed_code *typed = g_new(struct typed_code, 1);
    const struct entries *entries = debug_info_entries(info);
    *typed = (struct typed_code){
        info,
        entries,
        definitions_create(info),
        .generation = 1,
        .functions = intern_table_create_with_values(2, sizeof(struct known_function)),
        .callees = intern_table_create_with_values(1, sizeof(struct entry_ref)),
        .variables = intern_table_create_with_values(1, sizeof(struct global_variable))};
    typed->types = type_table_create(entries, typed->definitions, library_field_type);
    return typed;
}

static struct global_variable read_variable(const struct typed_code *typed,
                                            const struct symbol *symbol)
{
    g_autofree char *unversioned = g_strndup(symbol->name, strcspn(symbol->name, "@"));
    struct entry_ref entry =
        definitions_in_unit(typed->definitions, typed->function.unit, symbol->start, unversioned);
    // clang declares no variable of another unit. What a compiler makes up is described nowhere.
    if (!entry.offset && (typed->language == LANGUAGE_GO || !strchr(unversioned, '.')) &&
        !g_str_has_prefix(unversioned, "_ZT") && !g_str_has_prefix(unversioned, "_ZG"))
        entry = definitions_of_symbol(typed->definitions, symbol->start, unversioned);
    const struct declared declared = entries_declared(typed->entries, entry);
    g_autofree char *name = symbol_readable_name(unversioned);
    return (struct global_variable){entry.offset ? type_table_read(typed->types, declared.type)
                                                 : NULL,
                                    g_intern_string(name), symbol->start};
}

static struct global_variable variable_at(void *context, uint64_t address)
{
    const struct typed_code *typed = context;
    const struct symbol *symbol = image_facts_variable(typed->image, address);
    if (!symbol)
        return (struct global_variable){0};
    struct global_variable *known = intern_table_at(typed->variables, &symbol->start);
    if (!known->name)
        *known = read_variable(typed, symbol);
    return *known;
}

static const struct type *go_type_at(void *context, uint64_t address, bool of_map)
{
    const struct typed_code *typed = context;
    struct entry_ref ref =
        definitions_of_go_type(typed->definitions, address - image_facts_go_types(typed->image));
    Dwarf_Die map = of_map ? entries_open(typed->entries, ref) : NULL;
    if (map)
        ref = entries_follow(typed->entries, ref, map, AT_GO_ELEMENT);
    g_clear_pointer(&map, dwarf_dealloc_die);
    return ref.offset ? type_table_read(typed->types, ref) : NULL;
}

static struct callee callee_of(void *context, uint64_t call, uint64_t next, uint64_t target)
{
    const struct typed_code *typed = context;
    struct entry_ref ref = *(const struct entry_ref *)intern_table_at(typed->callees, &next);
    if (!ref.offset)
        ref = *(const struct entry_ref *)intern_table_at(typed->callees, &(uint64_t){~call});
    if (!ref.offset && target)
        ref = debug_info_function(typed->info, target).entry;
    Dwarf_Die entry = entries_open(typed->entries, ref);
    if (!entry)
        return (struct callee){0};
    // Only a function that other files can call must keep its parameters as they are declared.
    const bool external = dwarf_file_has(ref.file, entry, DW_AT_external) &&
                          !dwarf_file_has(ref.file, entry, DW_AT_calling_convention);
    dwarf_dealloc_die(entry);
    const struct type *signature = type_table_read(typed->types, ref);
    const struct declared declared = entries_declared(typed->entries, ref);
    struct callee callee = {signature->kind == TYPE_FUNCTION ? signature : NULL,
                            declared.never_returns, !external};
    if (typed->language == LANGUAGE_GO)
        calling_convention_of_go_function(declared.name, &callee);
    return callee;
}

static struct analysis *analyse(struct typed_code *typed)
{
    const struct function_entry *function = &typed->function;
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct address_range)),
                      seeds = g_array_new(false, false, sizeof(struct seed));
    typed->language = entries_language(typed->entries, function->unit);
    const struct function_info info = {typed->image, ranges,      seeds,      typed->language,
                                       typed,        variable_at, go_type_at, callee_of};
    Dwarf_Die entry = entries_open(typed->entries, function->entry);
    if (entry)
        lists_read_ranges(function->entry.file, entry, function->base, ranges);
    g_clear_pointer(&entry, dwarf_dealloc_die);
    variables_read(typed->entries, typed->types, function->entry, function->base, seeds,
                   typed->callees);
    return analysis_create(&info);
}

static struct known_function *known_function(const struct typed_code *typed, struct entry_ref entry)
{
    return intern_table_at(typed->functions, (uint64_t[]){(uintptr_t)entry.file, entry.offset});
}

// Queries in order of address never come back to a function, so its analysis is kept only once it
// has been needed twice. The result's `type` is valid only `with_type`.
static struct answer answer_for(struct typed_code *typed, struct elf_file *code, uint64_t address,
                                bool with_type)
{
    const struct function_entry function = debug_info_function(typed->info, address);
    if (!function.entry.offset || code->header.e_machine != EM_X86_64 ||
        code->header.e_ident[EI_CLASS] != ELFCLASS64)
        return (struct answer){{UNTYPED_NO_DEBUG_INFO}};
    const struct known_function before = *known_function(typed, function.entry);
    if (before.analysis) {
        const struct answer answer = analysis_answer(before.analysis, address);
        if (!with_type || !answer.access.is_record || before.generation == typed->generation)
            return answer;
        analysis_destroy(before.analysis);
    }
    struct known_function *last = known_function(typed, typed->function.entry);
    if (!last->is_kept)
        g_clear_pointer(&last->analysis, analysis_destroy);
    typed->image = typed->image ?: image_facts_create(code, typed->entries->whole->elf);
    intern_table_empty(typed->callees);
    intern_table_empty(typed->variables);
    if (type_table_size(typed->types) > TYPES_SIZE_MAX) {
        type_table_destroy(typed->types);
        typed->types = type_table_create(typed->entries, typed->definitions, library_field_type);
        typed->generation++;
    }
    typed->function = function;
    struct analysis *analysis = analyse(typed);
    *known_function(typed, function.entry) =
        (struct known_function){analysis, typed->generation, before.generation != 0};
    return analysis_answer(analysis, address);
}

struct typed_access typed_code_access(struct typed_code *typed, struct elf_file *code,
                                      uint64_t address)
{
    return answer_for(typed, code, address, false).access;
}

struct type_layout *typed_code_layout(struct typed_code *typed, struct elf_file *code,
                                      uint64_t address)
{
    const struct answer answer = answer_for(typed, code, address, true);
    if (!answer.access.is_record)
        return NULL;
    const struct entry_ref unit = debug_info_function(typed->info, address).unit;
    return layouts_create(typed->types, answer.type, entries_language(typed->entries, unit));
}

uint64_t typed_code_member(struct typed_code *typed, uint64_t start, uint64_t offset, GString *path)
{
    const struct entry_ref variable = definitions_of_variable(typed->definitions, start);
    const struct type *type =
        type_table_read(typed->types, entries_declared(typed->entries, variable).type);
    member_name_in_variable(type, offset, path);
    const bool is_array = type->kind == TYPE_ARRAY;
    while (type->kind == TYPE_ARRAY)
        type = type->target;
    return is_array ? type->size : 0;
}
