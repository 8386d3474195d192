// Copies a recording of any maker, with one more attachment.
#pragma once

#include <glib.h>
#include <stdbool.h>

// The attachment goes before all other records, so that a reader has it by the first sample. The
// file at `path` must have been read without a failure.
bool splice_attachment(const char *path, int out, const char *name, GBytes *content,
                       GError **error);
