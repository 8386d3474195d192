// Tells the user's own code from that of libraries. `man memlens` gives the rule, under --own.
// Several threads may ask at once.
#pragma once

#include "symbolize/resolver.h"

// Interned: equal lines are the same pointer, and live as long as their struct own_code.
struct own_line {
    const char *image;            // Its name.
    struct frame frame;           // Without a line, `file` is NULL.
    const struct image *found_in; // The first image of that name that had the line.
};

struct own_code;

// `globs` are those of --own, or NULL. The arguments outlive it.
struct own_code *own_code_create(struct resolver *resolver, char *const *globs);
void own_code_destroy(struct own_code *own);

// False for an image that has none of the user's code. It opens no debug information.
bool own_code_may_hold(const struct own_code *own, const struct image *image);

// Whether the instruction itself is the user's, and not inlined from a library.
bool own_code_holds_site(struct own_code *own, struct site site);

// The index of the innermost inlined frame that has a name and is the user's, or 0 if there is
// none. In a library or the kernel, it is the innermost that is not from a folder of headers.
uint32_t own_code_inlined_depth(const struct own_code *own, const struct image *image,
                                const struct location *location);

enum own_search {
    OWN_LINE,       // The innermost own frame.
    OWN_FUNCTION,   // For a site that tells only its function: that function, without a line.
    OWN_ALLOCATION, // The innermost own frame that is outside any allocator, such as xmalloc().
};

// Searches a site's function, and the functions inlined there. NULL if it finds none.
const struct own_line *own_code_find(struct own_code *own, struct site site,
                                     enum own_search search);

// Stands for code that none of the user's frames leads to. It has neither function nor file.
const struct own_line *own_code_none(struct own_code *own, const struct image *image);

// By its name alone, such as `operator new`, `pool_alloc` or `sqlite3DbMallocRawNN`. `function` may
// be NULL.
bool own_code_is_allocator(const struct own_code *own, const char *function);
