#include "tests/fuzz/program.h"

#include "base/proc_files.h"
#include "record/system/proc_maps.h"
#include "symbolize/common/elf_symbols.h"
#include "symbolize/common/patch_sites.h"
#include "x86/disassembly.h"
#include "x86/effect.h"
#include "x86/listing.h"
#include "x86/step_decoder.h"

#define FUNCTIONS_MAX 8
#define FUNCTION_SIZE_MAX 256

static void check_text(void *code, const struct disassembled *each)
{
    g_assert_true(each->offset < ((const struct code *)code)->size && each->text);
}

static void decode_function(struct code code, bool wide)
{
    struct listing *listing = listing_create(&code, wide);
    const struct instruction *each;
    for (uint64_t at = 0; (each = listing_around(listing, at)); at += each->length) {
        g_assert_true(each->offset == at && each->length && at + each->length <= code.size);
        for (const struct instruction *jump = instruction_first_jump(each); jump;
             jump = instruction_next_jump(jump))
            g_assert_true(jump->direct && jump->target == (int32_t)at);
        struct step step;
        if (wide && step_decode(code.bytes + at, (size_t)(code.size - at), &step))
            g_assert_true(step.length == each->length && step.operation < OPERATION_COUNT);
        struct effect effect;
        if (wide && effect_decode(code.bytes + at, (size_t)(code.size - at), at, &effect))
            g_assert_true(effect.length == each->length);
    }
    listing_destroy(listing);
    code_is_frameless(&code);
    disassemble(&code, wide ? "x86_64" : "i686", check_text, &code);
}

static void read_elf(struct elf_file *file)
{
    g_autoptr(symbols_t) functions = symbols_create(), variables = symbols_create();
    elf_symbols_add(file, functions);
    elf_symbols_add_stubs(file, NULL, functions);
    elf_symbols_add_unwound(file, functions);
    symbols_sort(functions);
    elf_symbols_add_variables(file, variables);
    symbols_sort(variables);
    elf_file_debug_link(file, &(uint32_t){0});
    const struct span info = elf_file_joined_sections(file, ".debug_info");
    g_free(g_memdup2(info.bytes, info.size)); // ASan checks that all of it can be read.

    G_GNUC_UNUSED g_autoptr(intern_table_t) sites = patch_sites_read(file);
    size_t count;
    const struct symbol *list = symbols_list(functions, &count);
    for (size_t i = 0; i < MIN(count, FUNCTIONS_MAX); i++) {
        const struct span code = elf_file_code(file, list[i].start);
        const uint64_t size = MIN(MIN(code.size, FUNCTION_SIZE_MAX), list[i].end - list[i].start);
        if (size)
            decode_function((struct code){code.bytes, size, list[i].start},
                            file->header.e_ident[EI_CLASS] == ELFCLASS64);
    }
}

void fuzz_program(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) content = g_bytes_new(data, size);
    g_autoptr(elf_file_t) file = elf_file_from_bytes("input", content, NULL);
    if (file) {
        read_elf(file);
        return;
    }
    g_autofree char *text = g_strndup((const char *)data, size);
    proc_stat_parse(text, &(struct proc_stat){0});
    struct sideband map;
    g_assert_true(!proc_maps_parse_line(text, &map) || *map.name);
}
