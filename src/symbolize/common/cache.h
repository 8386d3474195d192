// Keeps sampled binaries by build id, so that a recording outlives a rebuild or a container.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define CACHE_SIZE_DEFAULT (UINT64_C(2) << 30)

// Under sudo it is the invoking user's. The caller frees it.
char *cache_directory(void);

// Under sudo, root's own cache, for the files that the invoking user may not read. NULL without
// sudo, or if HOME is not root's. The caller frees it.
char *cache_directory_of_root(void);

// Copies the ELF file that `fd` is open on, and its debug file: `debug_fd`, or if that is -1 the
// one that it links to beside `path`. Then drops the files that were stored longest ago, until at
// most `size_max` bytes are left.
bool cache_store(int fd, int debug_fd, const char *path, uint64_t size_max, GError **error);
