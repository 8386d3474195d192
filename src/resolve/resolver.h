// Names sites: function, file, line and inline chain. A file is opened, and a unit of debug
// information parsed, only when a site in it is asked for. All results, and all strings in them,
// live as long as the resolver.
#pragma once

#include "memlens/backend.h"
#include "resolve/image.h"

// Interned: equal functions are the same pointer.
struct function {
    const struct image *image;
    uint64_t offset;  // Of its first byte, as in a site.
    const char *name; // The ELF symbol's, demangled. NULL if no symbol is known to cover it.
};

struct frame {
    const char *function; // Demangled. NULL if the debug information gives none.
    const char *file;     // The full path, as compiled.
    uint32_t line;
};

// Interned: equal chains are the same pointer. frames[0] is the place in the symbol's own function,
// each further frame is inlined into the one before, and the last is where the instruction is.
struct location {
    uint32_t depth; // At least 1.
    struct frame frames[];
};

struct resolver;

// The recording outlives the resolver, and may still be in the course of being read.
struct resolver *resolver_create(const struct recording *recording);
void resolver_destroy(struct resolver *resolver);
DEFINE_CLEANUP(resolver)

// Never NULL. With no symbol, the result is nameless: the function that the unwind tables put
// around the site, or else the site alone. Opens no debug information.
const struct function *resolver_function(struct resolver *resolver, struct site site);

// NULL where there is no line, or only line 0.
const struct location *resolver_location(struct resolver *resolver, struct site site);

// The code of the function around a site, with `start` as an offset in the image.
bool resolver_code(struct resolver *resolver, struct site site, struct code *code);

// Why an image that was asked about has no names or no lines, and what to do: one sentence that
// names the image. NULL if nothing is amiss.
const char *resolver_problem(struct resolver *resolver, const struct image *image);

// Reads the build id of the ELF file at `path`. False if it is no such file, or has none.
bool resolver_read_build_id(const char *path, struct build_id *id);
