// The symbol tables of one image. Each is loaded when it is first searched.
#pragma once

#include "symbolize/archive.h"
#include "symbolize/common/go_table.h"
#include "symbolize/origin.h"

struct image_symbols {
    const struct image *image;
    struct finder *finder;
    const struct archived_image *stored;   // If it is not NULL, it is used instead of any file.
    const struct archived_image *archived; // What an archive has, even if files are used instead.
    struct origin origin;
    struct elf_file *debug;
    struct symbols *functions, *unwound, *variables;
    struct patch_sites *patch_sites;
    struct go_table *go_table;
    bool go_table_sought;
};

// Finds the image's files, or its names in an archive.
void image_symbols_open(struct image_symbols *tables, struct sources *sources,
                        const struct images *images, const struct image *image);
void image_symbols_clear(struct image_symbols *tables);

// The symbol around an offset, with its bounds as offsets. It has no name where there is none.
// Sets `run` to a number of bytes from `offset` on that give the same result.
struct symbol image_symbols_function(struct image_symbols *tables, uint64_t offset, uint64_t *run);

// The names and lines of a Go program that has no DWARF. NULL for any other image.
const struct go_table *image_symbols_go_table(struct image_symbols *tables);

// We lay a module out as the kernel does. Where kallsyms says otherwise, its lines would be wrong.
bool image_symbols_layout_holds(struct image_symbols *tables, uint64_t offset, uint64_t address);

// For the kernel or a module: see resolver_is_unpatched().
bool image_symbols_is_unpatched(struct image_symbols *tables, uint64_t offset);

// After the first, any number of threads may call the second at once.
void image_symbols_load_variables(struct image_symbols *tables);
struct variable image_symbols_variable(const struct image_symbols *tables, uint64_t offset);
