// Finds the .ko file of a kernel module.
#pragma once

#include "symbolize/common/finder.h"

// The paths that may be those of modules: a GPtrArray for each module's name. `release` and
// `vmlinux` may be NULL.
GHashTable *module_files_list(const struct finder *finder, const char *release,
                              const struct elf_file *vmlinux);

// `listed` is such a table. Prefers a file with debug information to one with symbols alone.
void module_files_find(struct finder *finder, GHashTable *listed, const struct image *module,
                       struct search *search);
