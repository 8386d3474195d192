// The work of `memlens archive`, which `memlens compare --kernels` shares.
#pragma once

#include "cli/view.h"

// Copies the recording at `path` to the view's output. Only the view's symbol options may be set.
bool archive_write(struct view *view, const char *path, bool compress, GError **error);
