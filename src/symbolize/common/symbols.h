// Functions by address, from whatever source.
#pragma once

#include "memlens/cleanup.h"

#include <stdbool.h>

// Of aliases that have a size, the one with the highest binding is kept.
enum binding {
    BINDING_NONE, // No function: it only ends the one before it.
    BINDING_WEAK,
    BINDING_LOCAL,
    BINDING_GLOBAL,
};

struct symbol {
    uint64_t start, end;
    const char *name;  // As it is stored, or NULL.
    const char *owner; // The module that kallsyms names, or NULL.
    enum binding binding;
    bool sized;     // Otherwise `end` is only a limit, and the next symbol ends it.
    uint32_t outer; // Set by the table: the index of the symbol around this one.
};

struct symbols;

struct symbols *symbols_create(void);
void symbols_destroy(struct symbols *symbols);
DEFINE_CLEANUP(symbols)

// Its strings must outlive the table.
void symbols_add(struct symbols *symbols, const struct symbol *symbol);

// The same for one whose size is known.
void symbols_add_sized(struct symbols *symbols, uint64_t start, uint64_t size, const char *name,
                       enum binding binding);
// A copy that lives as long as the table.
char *symbols_keep_text(struct symbols *symbols, const char *text, size_t size);

// After the last symbol is added, and before the first is looked for.
void symbols_sort(struct symbols *symbols);

// The innermost that holds an address, or NULL.
const struct symbol *symbols_find(const struct symbols *symbols, uint64_t address);

// Also lowers `run` to the number of bytes from `address` on that give the same result.
const struct symbol *symbols_find_run(const struct symbols *symbols, uint64_t address,
                                      uint64_t *run);

// All of them, in order of address.
const struct symbol *symbols_list(const struct symbols *symbols, size_t *count);

// The other names of the function that begins at `start`.
const struct symbol *symbols_aliases(const struct symbols *symbols, uint64_t start, size_t *count);

// Demangles C++ and Rust, and drops a version such as "@GLIBC_2.2". The caller frees it.
char *symbol_readable_name(const char *name);
