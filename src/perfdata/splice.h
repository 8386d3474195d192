// Copies a recording of any maker, with more attachments. A directory becomes one file.
#pragma once

#include <glib.h>
#include <stdbool.h>

// `attachments` are records from extension_add_attachment(). They go before all other records, so
// that a reader has them by the first sample. `path` must have been read without a failure, and to
// `compress` it, it must be whole.
bool splice_attachments(const char *path, int out, const GByteArray *attachments, bool compress,
                        GError **error);
