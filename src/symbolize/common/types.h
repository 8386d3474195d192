// The options and the results of symbolization.
#pragma once

#include "memlens/backend.h"
#include "process/image.h"

// Interned: equal functions are the same pointer, in all recordings of one build.
struct function {
    const struct image *image;
    uint64_t offset;  // Of its first byte, as in a site.
    const char *name; // The ELF symbol's, demangled. NULL if no symbol is known to cover it.
};

struct frame {
    const char *function; // Demangled. NULL if the debug information gives none.
    const char *file;     // The full path, as compiled.
    uint32_t line;
    uint32_t declared; // The line of the function's declaration, or 0.
    const char *md5;   // Of the file, in hexadecimal, if the compiler gave it. Otherwise NULL.
};

// Interned: equal chains are the same pointer. frames[0] is the place in the symbol's own function,
// each further frame is inlined into the one before, and the last is where the instruction is.
struct location {
    uint32_t depth; // At least 1.
    struct frame frames[];
};

// A global or static variable. Its offset has the same base as offsets of the image's code.
struct variable {
    const char *name; // As it is stored. NULL if there is none.
    uint64_t offset, size;
};

struct member {
    const char
        *path; // Such as ".queue[3].head". Empty where the variable has no parts, or no type.
    uint32_t element; // The size of one, if the variable is an array. Otherwise 0.
};

// Each list is ended by NULL, or is NULL.
struct symbol_options {
    char **vmlinux, **kallsyms, **debug_directories;
    char **roots; // Copies of the recording machine's file system.
    char **source_directories;
    char **own; // Globs that say which code is the user's.
    bool debuginfod;
};

// What is wrong with an image's symbols and how to fix it, as sentences for the user.
struct symbol_status {
    bool unusable;       // No file of it was found at all.
    const char *names;   // Why a site would have no name. Never NULL.
    const char *lines;   // Why sites have no lines, or NULL.
    const char *warning; // Why names may be wrong, or NULL.
    int64_t built;       // It was built at this time or before, in ns since 1970. 0 if unknown.
};
