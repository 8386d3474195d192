// Reads a runtime's perf map or jitdump where it lies, for a recording that does not carry it.
#pragma once

#include "symbolize/common/types.h"

// The text of a process's perf map, or NULL.
GBytes *jit_files_read_map(const struct symbol_options *options, const struct recording *recording,
                           uint32_t pid);

// For a recording by perf: what memlens would have attached as ATTACHMENT_JITDUMP for the process
// of an executable mapping, or NULL. A jitdump replaces a perf map that was found before it.
// `tried` is a set of strings, by which each file is looked for once.
GBytes *jit_files_find(const struct symbol_options *options, const struct recording *recording,
                       const struct sideband *map, GHashTable *tried);
