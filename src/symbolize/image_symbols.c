#include "symbolize/image_symbols.h"

#include "base/unpack.h"
#include "symbolize/common/elf_symbols.h"
#include "symbolize/common/patch_sites.h"
#include "symbolize/kernel.h"

#define MINI_DEBUG_SIZE_MAX (256 << 20)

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
        if (tables->go_table)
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

static struct symbol file_function(struct image_symbols *tables, uint64_t offset, uint64_t *run)
{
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

// We lay a module out as the kernel does. Where kallsyms says otherwise, its lines would be wrong.
static bool layout_holds(struct image_symbols *tables, uint64_t offset, uint64_t address)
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
    tables->origin.warning =
        finder_sentence(tables->finder,
                        "%s does not match the module that was loaded, so some "
                        "lines are left out.",
                        tables->origin.file->path);
    return false;
}

bool image_symbols_dwarf_address(struct image_symbols *tables, uint64_t offset, uint64_t *address)
{
    return tables->dwarf && origin_address(&tables->origin, offset, address) &&
           layout_holds(tables, offset, *address);
}

static uint64_t file_address(const struct image_symbols *tables, uint64_t offset)
{
    uint64_t address;
    if (tables->image->kind == IMAGE_MODULE)
        return offset;
    return origin_address(&tables->origin, offset, &address) ? address
                                                             : tables->image->base + offset;
}

static bool file_code(struct image_symbols *tables, uint64_t offset, struct code *code)
{
    const struct symbol symbol = file_function(tables, offset, &(uint64_t){0});
    uint64_t address;
    if (!origin_address(&tables->origin, symbol.start, &address))
        return false;
    const struct span span = elf_file_code(tables->origin.file, address);
    *code = (struct code){span.bytes, MIN(span.size, symbol.end - symbol.start), symbol.start};
    return code->size > 0;
}

static bool file_is_unpatched(struct image_symbols *tables, uint64_t offset)
{
    const struct build_id id = image_build_id(tables->image);
    uint64_t address;
    if (!id.size || !origin_address(&tables->origin, offset, &address) ||
        !build_id_equal(&id, &tables->origin.file->build_id) ||
        !layout_holds(tables, offset, address))
        return false;
    if (!tables->has_read_patch_sites)
        tables->patch_sites = patch_sites_read(tables->origin.file);
    tables->has_read_patch_sites = true;
    return tables->patch_sites && intern_table_find(tables->patch_sites, &address) == INTERN_NONE;
}

static bool has_line_table(const struct image_symbols *tables)
{
    return tables->debug && elf_file_has_debug(tables->debug, "line");
}

static struct symbol_status file_status(const struct image_symbols *tables)
{
    const struct origin *origin = &tables->origin;
    // A file that was copied or downloaded has a later time than its build. The build cannot be
    // later than the recording.
    const int64_t recorded = tables->image->recording->modified;
    return (struct symbol_status){
        .unusable = origin->no_names,
        .names = origin->no_names
                     ?: origin->listed ? "its list of symbols has none for these addresses."
                                       : "it has no symbols for these addresses. Install its debug "
                                         "package, or pass --debug-dir or --debuginfod.",
        .lines = has_line_table(tables) || tables->go_table ? NULL : origin->no_lines,
        .built = origin->file ? MIN(origin->file->modified, recorded ?: INT64_MAX) : 0,
        .warning = origin->warning};
}

static void file_load_variables(struct image_symbols *tables)
{
    const struct origin *origin = &tables->origin;
    if (origin->file && !tables->variables) {
        tables->variables = symbols_create();
        elf_symbols_add_variables(origin->file, tables->variables);
        if (tables->debug && tables->debug != origin->file)
            elf_symbols_add_variables(tables->debug, tables->variables);
        symbols_sort(tables->variables);
    }
}

static struct variable file_variable(const struct image_symbols *tables, uint64_t offset)
{
    const struct origin *origin = &tables->origin;
    const struct symbols *table = tables->variables ?: origin->listed_variables;
    const uint64_t bias = origin->file ? origin_data_bias(origin) : tables->image->base;
    const struct symbol *symbol = table ? symbols_find(table, offset + bias) : NULL;
    return symbol
               ? (struct variable){symbol->name, symbol->start - bias, symbol->end - symbol->start}
               : (struct variable){0};
}

// An ELF file with its DWARF, or a list of symbols such as kallsyms, or both.
static const struct name_source from_files = {false,        file_function,       NULL,
                                              file_address, file_code,           file_is_unpatched,
                                              file_status,  file_load_variables, file_variable};

static GArray *go_frames(const struct image_symbols *tables, uint64_t offset)
{
    uint64_t address;
    return origin_address(&tables->origin, offset, &address)
               ? go_table_frames(tables->go_table, address)
               : g_array_new(false, false, sizeof(struct frame));
}

// A Go program that has no DWARF.
static const struct name_source from_go_table = {
    false,       file_function,       go_frames,    file_address, file_code, file_is_unpatched,
    file_status, file_load_variables, file_variable};

static struct symbol jit_function(struct image_symbols *tables, uint64_t offset, uint64_t *run)
{
    const struct jit_part *part = jit_image_part(tables->image->jit, offset);
    if (!part)
        return (struct symbol){.start = offset, .end = offset};
    *run = part->function_end - offset;
    return (struct symbol){part->function_start, part->function_end, part->function};
}

static GArray *jit_frames(const struct image_symbols *tables, uint64_t offset)
{
    GArray *frames = g_array_new(false, false, sizeof(struct frame));
    const struct jit_line *line = jit_image_line(tables->image->jit, offset);
    if (line)
        g_array_append_val(frames, ((struct frame){.file = line->file, .line = line->line}));
    return frames;
}

static uint64_t jit_address(const struct image_symbols *tables, uint64_t offset)
{
    const struct jit_part *part = jit_image_part(tables->image->jit, offset);
    return part ? part->code->address + (offset - part->offset) : tables->image->base + offset;
}

static bool jit_code(struct image_symbols *tables, uint64_t offset, struct code *code)
{
    const struct jit_part *part = jit_image_part(tables->image->jit, offset);
    if (part)
        *code = (struct code){part->code->bytes, part->code->size, part->offset};
    return part && code->bytes;
}

static const struct name_source from_jit = {true,        jit_function, jit_frames,
                                            jit_address, jit_code,     file_is_unpatched,
                                            file_status, NULL,         file_variable};

static struct symbol archive_function(struct image_symbols *tables, uint64_t offset,
                                      G_GNUC_UNUSED uint64_t *run)
{
    return archived_image_symbol(tables->archived, offset);
}

static GArray *archive_frames(const struct image_symbols *tables, uint64_t offset)
{
    return archived_image_frames(tables->archived, offset);
}

static uint64_t archive_address(const struct image_symbols *tables, uint64_t offset)
{
    return archived_image_address(tables->archived, offset);
}

static struct symbol_status archive_status(const struct image_symbols *tables)
{
    struct symbol_status status = archived_image_status(tables->archived);
    status.built = status.built ?: tables->image->recording->modified;
    return status;
}

static struct variable archive_variable(const struct image_symbols *tables, uint64_t offset)
{
    return archived_image_variable(tables->archived, offset);
}

// The resolver looks for code in an archive first, whichever the source is.
static const struct name_source from_archive = {
    true, archive_function, archive_frames, archive_address, NULL,
    NULL, archive_status,   NULL,           archive_variable};

// Rust's older mangling is that of C++, with a hash as the last part of the name.
static enum source_language language_of_symbol(const char *name)
{
    if (g_regex_match_simple("^_R[CINMXY]|^_ZN.*17h[0-9a-f]{16}E", name, G_REGEX_RAW, 0))
        return LANGUAGE_RUST;
    return g_str_has_prefix(name, "_Z") ? LANGUAGE_CXX : LANGUAGE_OTHER;
}

enum source_language image_symbols_language(struct image_symbols *tables, uint64_t offset)
{
    if (tables->source == &from_archive)
        return archived_image_language(tables->archived, offset);
    g_autoptr(GArray) frames = tables->go_table ? go_frames(tables, offset) : NULL;
    if (frames && frames->len)
        return LANGUAGE_GO;
    const char *name = image_symbols_function(tables, offset, &(uint64_t){0}).name;
    return name && name[0] == '_' ? language_of_symbol(name) : LANGUAGE_OTHER;
}

// Whether the user said where debug files are.
static bool names_places(const struct symbol_options *options)
{
    return options->vmlinux || options->debug_directories || options->roots || options->debuginfod;
}

void image_symbols_use_files(struct image_symbols *tables)
{
    if (tables->origin.file && !has_line_table(tables))
        tables->go_table = go_table_find(tables->origin.file);
    tables->source = tables->go_table ? &from_go_table : &from_files;
    tables->dwarf = tables->debug;
}

static void find_files(struct image_symbols *tables, struct sources *sources,
                       const struct images *images)
{
    const struct image *image = tables->image;
    if (image->kernel)
        origin_of_kernel_image(sources, images_kernel(images, image->recording), image,
                               &tables->origin);
    else
        origin_of_user_image(sources, image, &tables->origin);
    if (tables->origin.file)
        tables->debug = finder_debug(sources->finder, tables->origin.file, image->path);
}

void image_symbols_open(struct image_symbols *tables, struct sources *sources,
                        const struct images *images, const struct image *image)
{
    const struct archived_image *archived =
        sources->stored && !image->jit ? archive_find(sources->stored, image) : NULL;
    *tables = (struct image_symbols){image, sources->finder, .archived = archived};
    if (image->kind != IMAGE_BPF && (!archived || names_places(finder_options(sources->finder))))
        find_files(tables, sources, images);
    // A debug file that the user named wins over an archive, unless it may be of another build.
    if (archived && (!has_line_table(tables) ||
                     (tables->origin.warning && !archived_image_status(archived).lines)))
        tables->source = &from_archive;
    else if (image->jit)
        tables->source = &from_jit;
    else
        image_symbols_use_files(tables);
}

void image_symbols_clear(struct image_symbols *tables)
{
    g_clear_pointer(&tables->functions, symbols_destroy);
    g_clear_pointer(&tables->patch_sites, intern_table_destroy);
    g_free(tables->go_table);
    g_clear_pointer(&tables->unwound, symbols_destroy);
    g_clear_pointer(&tables->variables, symbols_destroy);
}
