#include "symbolize/image_symbols.h"

#include "base/unpack.h"
#include "symbolize/common/elf_symbols.h"
#include "symbolize/common/patch_sites.h"
#include "symbolize/kernel.h"

#define MINI_DEBUG_SIZE_MAX (256 << 20)

// Whether the user said where debug files are.
static bool names_places(const struct symbol_options *options)
{
    return options->vmlinux || options->debug_directories || options->roots || options->debuginfod;
}

void image_symbols_open(struct image_symbols *tables, struct sources *sources,
                        const struct images *images, const struct image *image)
{
    *tables = (struct image_symbols){image, sources->finder};
    tables->stored = tables->archived =
        sources->stored && !image->jit ? archive_find(sources->stored, image) : NULL;
    if ((tables->stored && !names_places(finder_options(sources->finder))) ||
        image->kind == IMAGE_BPF)
        return;
    if (image->kernel)
        origin_of_kernel_image(sources, images_kernel(images, image->recording), image,
                               &tables->origin);
    else
        origin_of_user_image(sources, image, &tables->origin);
    if (tables->origin.file)
        tables->debug = finder_debug(sources->finder, tables->origin.file, image->path);
    // Such a debug file is used instead of the archive, unless it may be of another build.
    if (tables->stored && tables->debug && elf_file_has_debug(tables->debug, "line") &&
        (!tables->origin.doubt || archived_image_status(tables->stored).lines))
        tables->stored = NULL;
}

void image_symbols_clear(struct image_symbols *tables)
{
    g_free(tables->origin.no_names);
    g_free(tables->origin.no_lines);
    g_free(tables->origin.doubt);
    g_clear_pointer(&tables->functions, symbols_destroy);
    g_clear_pointer(&tables->patch_sites, patch_sites_destroy);
    g_free(tables->go_table);
    g_clear_pointer(&tables->unwound, symbols_destroy);
    g_clear_pointer(&tables->variables, symbols_destroy);
}

// Fedora strips a binary, and packs the symbols of its other functions into one section.
static void add_mini_debug_info(struct image_symbols *tables)
{
    const struct span packed = elf_file_section(tables->origin.file, ".gnu_debugdata");
    g_autoptr(GBytes) bytes =
        packed.bytes ? unpack(PACKING_XZ, packed.bytes, packed.size, MINI_DEBUG_SIZE_MAX) : NULL;
    const struct elf_file *file =
        bytes ? finder_adopt(tables->finder, elf_file_from_bytes("", bytes, NULL)) : NULL;
    if (file)
        elf_symbols_add(file, tables->functions);
}

const struct go_table *image_symbols_go_table(struct image_symbols *tables)
{
    const bool has_lines = tables->debug && elf_file_has_debug(tables->debug, "line");
    if (!tables->go_table_sought && tables->origin.file && !has_lines)
        tables->go_table = go_table_find(tables->origin.file);
    tables->go_table_sought = true;
    return tables->go_table;
}

static const struct symbol *find_in_file(struct image_symbols *tables, uint64_t address,
                                         uint64_t *run)
{
    struct elf_file *file = tables->origin.file;
    if (!tables->functions) {
        tables->functions = symbols_create();
        elf_symbols_add(file, tables->functions);
        if (tables->debug && tables->debug != file)
            elf_symbols_add(tables->debug, tables->functions);
        add_mini_debug_info(tables);
        if (image_symbols_go_table(tables))
            go_table_add_functions(tables->go_table, tables->functions);
        elf_symbols_add_stubs(file, tables->debug, tables->functions);
        symbols_sort(tables->functions);
    }
    const struct symbol *symbol = symbols_find_run(tables->functions, address, run);
    if ((symbol && symbol->sized) || !tables->origin.has_segments)
        return symbol;
    if (!tables->unwound) {
        tables->unwound = symbols_create();
        elf_symbols_add_unwound(file, tables->unwound);
        symbols_sort(tables->unwound);
    }
    // A symbol with no size must not lend its name to the stripped functions after it.
    const struct symbol *unwound = symbols_find_run(tables->unwound, address, run);
    return unwound && (!symbol || unwound->start > symbol->start) ? unwound : symbol;
}

static struct symbol find_in_jit(const struct jit_image *jit, uint64_t offset, uint64_t *run)
{
    const struct jit_part *part = jit_image_part(jit, offset);
    if (!part)
        return (struct symbol){.start = offset, .end = offset};
    *run = part->function_end - offset;
    return (struct symbol){part->function_start, part->function_end, part->function};
}

struct symbol image_symbols_function(struct image_symbols *tables, uint64_t offset, uint64_t *run)
{
    *run = 1;
    if (tables->image->jit)
        return find_in_jit(tables->image->jit, offset, run);
    if (tables->stored)
        return archived_image_symbol(tables->stored, offset);
    if (tables->image->kind == IMAGE_BPF)
        return (struct symbol){.name = tables->image->path};
    uint64_t address = tables->image->base + offset, same = UINT64_MAX;
    const struct symbol *found = origin_listed(&tables->origin, address, &same);
    if (!found && origin_address(&tables->origin, offset, &address))
        found = find_in_file(tables, address, &same);
    if (!found)
        return (struct symbol){.start = offset, .end = offset};
    *run = same;
    struct symbol symbol = *found;
    symbol.start += offset - address;
    symbol.end += offset - address;
    return symbol;
}

bool image_symbols_layout_holds(struct image_symbols *tables, uint64_t offset, uint64_t address)
{
    uint64_t run = 0;
    const struct symbol *listed =
        origin_listed(&tables->origin, tables->image->base + offset, &run);
    if (tables->image->kind != IMAGE_MODULE || !listed)
        return true;
    const uint64_t start = listed->start - tables->image->base + tables->origin.bias;
    const struct symbol *in_file = find_in_file(tables, address, &run);
    const struct symbol *at_start = find_in_file(tables, start, &run);
    if (!in_file || (at_start && (at_start->start == start || at_start == in_file)))
        return in_file != NULL;
    g_free(tables->origin.doubt);
    tables->origin.doubt = g_strdup_printf("%s does not match the module that was loaded, so some "
                                           "lines are left out.",
                                           tables->origin.file->path);
    return false;
}

bool image_symbols_is_unpatched(struct image_symbols *tables, uint64_t offset)
{
    const struct build_id id = image_build_id(tables->image);
    uint64_t address;
    if (!id.size || !origin_address(&tables->origin, offset, &address) ||
        !build_id_equal(&id, &tables->origin.file->build_id) ||
        !image_symbols_layout_holds(tables, offset, address))
        return false;
    if (!tables->patch_sites)
        tables->patch_sites = patch_sites_read(tables->origin.file);
    return !patch_sites_affect(tables->patch_sites, address);
}

void image_symbols_load_variables(struct image_symbols *tables)
{
    const struct origin *origin = &tables->origin;
    if (!tables->stored && origin->file && !tables->variables) {
        tables->variables = symbols_create();
        elf_symbols_add_variables(origin->file, tables->variables);
        if (tables->debug && tables->debug != origin->file)
            elf_symbols_add_variables(tables->debug, tables->variables);
        symbols_sort(tables->variables);
    }
}

struct variable image_symbols_variable(const struct image_symbols *tables, uint64_t offset)
{
    if (tables->stored)
        return archived_image_variable(tables->stored, offset);
    const struct origin *origin = &tables->origin;
    const struct symbols *table = tables->variables ?: origin->listed_variables;
    const uint64_t bias = origin->file ? origin_data_bias(origin) : tables->image->base;
    const struct symbol *symbol = table ? symbols_find(table, offset + bias) : NULL;
    return symbol
               ? (struct variable){symbol->name, symbol->start - bias, symbol->end - symbol->start}
               : (struct variable){0};
}
