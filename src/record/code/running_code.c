#include "record/code/running_code.h"

#include "base/intern_table.h"
#include "base/proc_files.h"
#include "symbolize/image_symbols.h"
#include "x86/listing.h"

#include <unistd.h>

// Above either limit, all files are closed. They are read again when they are needed.
#define FILES_MAX 1024
#define DECODED_BYTES_MAX (8 << 20)

struct code_file {
    struct image_symbols symbols;     // Its `finder` is its own, or NULL before the first search.
    const struct unwind_table *table; // The code map's if it has read one, or else `own_table`.
    struct unwind_table *own_table;
    uint32_t tried_pid; // The last process that it was looked for through.
};

struct known_instruction {
    const struct instruction *instruction;
    uint64_t offset; // Of the site, in its function.
};

struct running_code {
    struct code_source source;
    struct code_map *map;

    // The mapping of the last address, in the last process, at the last time.
    struct mapping mapping;
    uint32_t pid;

    struct intern_table *files;        // Of struct code_file, by image.
    struct intern_table *functions;    // Of struct listing *, by image and start.
    struct intern_table *instructions; // By image and offset.
    size_t decoded_bytes;

    // For code that has no file.
    struct code_capture *capture;
    struct listing *excerpt; // Around the last sample.
};

static const struct mapping *mapping_at(struct running_code *code, const struct raw_sample *sample,
                                        uint64_t address)
{
    const struct mapping *last = &code->mapping;
    if (code->pid == sample->pid && address - last->start < last->end - last->start &&
        last->born <= sample->time && sample->time < last->died)
        return last;
    struct mapping found;
    if (!code_map_find(code->map, sample->pid, address, sample->time, &found))
        return NULL;
    code->mapping = found;
    code->pid = sample->pid;
    return last;
}

static bool is_code(void *context, const struct raw_sample *sample, uint64_t address)
{
    return mapping_at(context, sample, address) != NULL;
}

static void close_file(struct code_file *file)
{
    image_symbols_clear(&file->symbols);
    g_clear_pointer(&file->symbols.finder, finder_destroy);
    g_clear_pointer(&file->own_table, unwind_table_destroy);
}

// NULL if it is not found.
static struct code_file *open_file(const struct running_code *code, const struct mapping *mapping,
                                   uint32_t pid)
{
    static const struct symbol_options no_options;
    const struct image *image = mapping->first.image;
    struct code_file *file = intern_table_at(code->files, &(uint64_t){image->id});
    if (!file->table && file->tried_pid != pid) {
        close_file(file);
        struct finder *finder = finder_create(&no_options);
        struct elf_file *binary = code_map_find_file(finder, mapping, pid);
        const struct unwind_table *known = binary ? code_map_known_table(code->map, image) : NULL;
        struct unwind_table *own = binary && !known ? unwind_table_create(binary, NULL) : NULL;
        *file = (struct code_file){
            {image, finder, .origin = {binary, .has_segments = true}}, known ?: own, own, pid};
    }
    return file->table ? file : NULL;
}

// The file is mapped, so reading a part that has since been cut off would kill the recorder.
static bool is_whole(const struct elf_file *file)
{
    gsize size;
    const uint8_t *bytes = g_bytes_get_data(file->content, &size);
    return proc_read_memory((uint32_t)getpid(), (uintptr_t)(bytes + size - 1), &(uint8_t){0}, 1);
}

// The unwind table comes first, since it takes far less time to read than the symbols.
static bool find_function(struct code_file *file, uint64_t offset, struct code *function)
{
    struct image_symbols *symbols = &file->symbols;
    struct elf_file *binary = symbols->origin.file;
    if (!is_whole(binary))
        return false;
    struct symbol bounds;
    if (!unwind_table_function(file->table, offset, &bounds.start, &bounds.end)) {
        if (!symbols->source) {
            symbols->debug = finder_debug(symbols->finder, binary, symbols->image->path);
            image_symbols_use_files(symbols);
        }
        bounds = image_symbols_function(symbols, offset, &(uint64_t){0});
    }
    uint64_t address;
    if (!elf_file_address(binary, bounds.start, &address))
        return false;
    const struct span span = elf_file_code(binary, address);
    *function = (struct code){span.bytes, MIN(span.size, bounds.end - bounds.start), bounds.start};
    return function->size > 0;
}

static const struct instruction *find_in_file(struct running_code *code,
                                              const struct raw_sample *sample,
                                              const struct mapping *mapping, uint64_t address,
                                              uint64_t *start)
{
    struct code_file *file = open_file(code, mapping, sample->pid);
    if (!file)
        return NULL;
    const struct site site = mapping_site(mapping, address);
    const bool wide = sample->registers_abi == PERF_SAMPLE_REGS_ABI_64;
    const uint64_t image = 2 * (uint64_t)site.image->id + wide;
    const uint32_t before = code->instructions->count;
    struct known_instruction *known =
        intern_table_at(code->instructions, (uint64_t[]){image, site.offset});
    struct code function;
    if (code->instructions->count > before && find_function(file, site.offset, &function)) {
        struct listing **listing =
            intern_table_at(code->functions, (uint64_t[]){image, function.start});
        code->decoded_bytes += *listing ? 0 : function.size;
        *listing = *listing ?: listing_create(&function, wide);
        *known = (struct known_instruction){listing_around(*listing, site.offset - function.start),
                                            site.offset - function.start};
    }
    *start = address - known->offset;
    return known->instruction;
}

// Nothing tells yet where a JIT's functions begin. But in a loop, decoding forwards from a sample
// comes round to the instructions before it.
static const struct instruction *find_live(struct running_code *code,
                                           const struct raw_sample *sample, uint64_t address,
                                           uint64_t *start)
{
    struct code excerpt;
    if (address != sample->ip || !code_capture_excerpt(code->capture, sample, &excerpt))
        return NULL;
    g_clear_pointer(&code->excerpt, listing_destroy);
    code->excerpt = listing_create(&excerpt, true);
    *start = excerpt.start;
    return listing_around(code->excerpt, address - excerpt.start);
}

static const struct instruction *find_instruction(void *context, const struct raw_sample *sample,
                                                  uint64_t address, uint64_t *start)
{
    struct running_code *code = context;
    const struct mapping *mapping = mapping_at(code, sample, address);
    if (!mapping)
        return NULL;
    return mapping->first.image->kind == IMAGE_ANONYMOUS
               ? find_live(code, sample, address, start)
               : find_in_file(code, sample, mapping, address, start);
}

static bool same_line(G_GNUC_UNUSED void *context, G_GNUC_UNUSED const struct raw_sample *sample,
                      G_GNUC_UNUSED uint64_t first, G_GNUC_UNUSED uint64_t second)
{
    return false;
}

struct running_code *running_code_create(struct code_map *map, struct code_capture *capture)
{
    struct running_code *code = g_new(struct running_code, 1);
    *code = (struct running_code){
        {find_instruction, same_line, code, .is_code = is_code},
        map,
        .files = intern_table_create_with_values(1, sizeof(struct code_file)),
        .functions = intern_table_create_with_values(2, sizeof(struct listing *)),
        .instructions = intern_table_create_with_values(2, sizeof(struct known_instruction)),
        .capture = capture};
    return code;
}

static void forget_files(struct running_code *code)
{
    for (uint32_t i = 0; i < code->files->count; i++)
        close_file(intern_table_value(code->files, i));
    for (uint32_t i = 0; i < code->functions->count; i++)
        listing_destroy(*(struct listing **)intern_table_value(code->functions, i));
    intern_table_empty(code->files);
    intern_table_empty(code->functions);
    intern_table_empty(code->instructions);
    code->decoded_bytes = 0;
}

void running_code_destroy(struct running_code *code)
{
    forget_files(code);
    intern_table_destroy(code->files);
    intern_table_destroy(code->functions);
    intern_table_destroy(code->instructions);
    g_clear_pointer(&code->excerpt, listing_destroy);
    g_free(code);
}

const struct code_source *running_code_source(const struct running_code *code)
{
    return &code->source;
}

void running_code_begin_round(struct running_code *code)
{
    code->mapping = (struct mapping){0};
    if (code->files->count > FILES_MAX || code->decoded_bytes > DECODED_BYTES_MAX)
        forget_files(code);
    code_capture_begin_round(code->capture);
}
