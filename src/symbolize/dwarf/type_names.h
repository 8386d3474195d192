// The names of types with their namespaces and classes, which libdwarf cannot look up.
#pragma once

#include "symbolize/dwarf/entries.h"

struct type_names;

// `entries` outlives it.
struct type_names *type_names_create(const struct entries *entries);
void type_names_destroy(struct type_names *names);

// Interned, and without the default template arguments of the libraries of C++ and Rust. NULL if
// the entry has no name.
const char *type_names_qualified(struct type_names *names, struct entry_ref ref);
