// Where one image's names and lines come from. Each kind of image has its own way to fill it in.
#pragma once

#include "symbolize/common/finder.h"
#include "symbolize/common/symbols.h"

struct origin {
    struct elf_file *file; // Its code and symbols, or NULL.
    bool has_segments;     // Offsets are file offsets. Otherwise an address is offset + `bias`.
    uint64_t bias;

    // Functions by their addresses at run time, which win over the file's. NULL if there are none.
    const struct symbols *listed;
    const struct symbols *listed_variables;
    const char *owner; // Only listed symbols with this owner are the image's. "*" for any.

    // Sentences that live as long as the finder, or NULL.
    const char *no_names; // Why there are none at all.
    const char *no_lines; // What to do if there turn out to be none.
    const char *warning;  // Why they may be wrong.
};

// The per-recording state needed to find an image's origin.
struct sources {
    const struct recording *recording;
    struct finder *finder;
    struct kernel *kernel;  // NULL until its files are looked for.
    struct archive *stored; // NULL unless it is an archive.
    GPtrArray *tables;      // Of struct symbols, to be freed.
};

// For user code: a file, the vDSO, or what a JIT made.
void origin_of_user_image(struct sources *sources, const struct image *image,
                          struct origin *origin);

// The address that the file's symbols and lines use.
bool origin_address(const struct origin *origin, uint64_t offset, uint64_t *address);

// What to add to an offset for the address of data in the file, which there must be.
uint64_t origin_data_bias(const struct origin *origin);

// The image's listed symbol at a run-time address, or NULL. `run` is as for symbols_find_run().
const struct symbol *origin_listed(const struct origin *origin, uint64_t address, uint64_t *run);
