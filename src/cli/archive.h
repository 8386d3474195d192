// The work of `memlens archive`, which `memlens compare --kernels` shares.
#pragma once

#include "cli/view.h"

// Copies the recording at `path` to the view's output. Only the view's symbol options may be set.
// With `warns`, it ends with archive_warn() for all the recording's samples.
bool archive_write(struct view *view, const char *path, bool compress, bool warns, GError **error);

// Says what the session's samples lack, such as names and lines.
void archive_warn(const struct session *session);
