// The names, lines and code of one image, from whichever source has them. Each table is loaded when
// it is first searched.
#pragma once

#include "symbolize/archive.h"
#include "symbolize/common/go_table.h"
#include "symbolize/origin.h"

struct image_symbols;

// One place that an image's names can come from: its ELF file, a Go program's own tables, an
// archive, or a JIT's list of code. To add another, fill in one of these in image_symbols.c, and
// choose it in image_symbols_open(). Offsets are in the image.
struct name_source {
    bool is_demangled; // Its names are for people already.

    // The symbol around an offset, with its bounds as offsets. It has no name where there is none.
    // `run` is 1, and may be raised to a number of bytes from `offset` on with the same result.
    struct symbol (*function)(struct image_symbols *tables, uint64_t offset, uint64_t *run);
    // Of struct frame. The member is NULL where lines come from DWARF.
    GArray *(*frames)(const struct image_symbols *tables, uint64_t offset);
    // These four are as the resolver's functions of the same names. `code` and `is_unpatched` are
    // NULL where there is no code beyond what `archived` has.
    uint64_t (*address)(const struct image_symbols *tables, uint64_t offset);
    bool (*code)(struct image_symbols *tables, uint64_t offset, struct code *code);
    bool (*is_unpatched)(struct image_symbols *tables, uint64_t offset);
    struct symbol_status (*status)(const struct image_symbols *tables);

    // After the first, any number of threads may call the second at once. The first may be NULL.
    void (*load_variables)(struct image_symbols *tables);
    struct variable (*variable)(const struct image_symbols *tables, uint64_t offset);
};

struct image_symbols {
    const struct image *image;
    struct finder *finder;
    const struct name_source *source;
    const struct archived_image *archived; // What an archive has, whichever the source is. Or NULL.
    struct origin origin;
    struct elf_file *debug;
    struct elf_file *dwarf; // The same if the source wants it asked, and otherwise NULL.
    struct symbols *functions, *unwound, *variables;
    bool has_read_patch_sites;
    struct intern_table *patch_sites;
    struct go_table *go_table;
};

// Finds the image's files, or its names in an archive.
void image_symbols_open(struct image_symbols *tables, struct sources *sources,
                        const struct images *images, const struct image *image);
void image_symbols_clear(struct image_symbols *tables);

// Makes `origin` and `debug` the source. image_symbols_open() does that by itself.
void image_symbols_use_files(struct image_symbols *tables);

static inline struct symbol image_symbols_function(struct image_symbols *tables, uint64_t offset,
                                                   uint64_t *run)
{
    *run = 1;
    return tables->source->function(tables, offset, run);
}

// The address by which `dwarf` knows an offset. False if it is not to be asked about that offset.
bool image_symbols_dwarf_address(struct image_symbols *tables, uint64_t offset, uint64_t *address);

// What an archive, Go's table or the mangling of the symbol tells. It does not ask DWARF.
enum source_language image_symbols_language(struct image_symbols *tables, uint64_t offset);
