// Copies a recording of any maker, with more attachments. A directory becomes one file. The data of
// hardware traces and the formats of tracepoints are left out.
#pragma once

#include "perfdata/sample_parser.h"

// Decides what the copy holds.
struct splice_filter {
    // Describes the event's samples in the copy. NULL for an event that it does not know. The copy
    // has no vector registers, whatever this says.
    const struct perf_event_attr *(*attr)(void *context, uint32_t event);
    // Appends what is to stand for a run of the kernel's records.
    void (*add_run)(void *context, const struct sample_parser *parser, const struct run *run,
                    GByteArray *out);
    void *context;
};

// `attachments` are records from extension_add_attachment(). They go before all other records, so
// that a reader has them by the first sample. `path` must have been read without a failure, and to
// `compress` it, it must be whole. A file that says it is compressed stays so.
bool splice_recording(const char *path, int out, const GByteArray *attachments,
                      const struct splice_filter *filter, bool compress, GError **error);
