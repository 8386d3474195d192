// Files whose paths come from untrusted places, and files that must never be left half-written.
#pragma once

#include <glib.h>
#include <stdbool.h>

// Opens a regular file for reading. A FIFO or a device is never opened: that fails with EINVAL.
// `flags` may be O_NOFOLLOW. Returns -1 with errno set.
int file_open_regular(const char *path, int flags);

// Like that, but reads the whole of it, which may be in /proc. A NUL follows the bytes.
// NULL with errno set.
GBytes *file_read_regular(const char *path, int flags, size_t size_max);

// The same for a path that the user gave, which may also be a pipe, as from <(COMMAND).
GBytes *file_read_named(const char *path, size_t size_max);

// A path that opens the same file as a descriptor. The caller frees it.
char *file_path_of(int fd);

// Writes a whole OUTPUT_DOCUMENT: see output.h. NULL or "-" is standard output.
bool file_write(const char *path, const void *data, size_t size, GError **error);

// The names in a folder, sorted, for g_strfreev(). Empty if it cannot be read.
char **file_list(const char *path);
