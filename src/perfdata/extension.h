// The records that memlens adds to perf.data. docs/format.md describes them.
#pragma once

#include "perfdata/recording.h"

enum extension_kind {
    EXTENSION_MANIFEST = 1, // The first record: back end, machine, event names and notes.
    EXTENSION_END = 2,      // The last record of a complete file.
};

void extension_add_manifest(GByteArray *bytes, const struct recording *recording);
void extension_add_end(GByteArray *bytes);

// Applies a RECORD_EXTENSION to the recording, and gives its kind: 0 if it is not one of ours.
bool extension_read(const uint8_t *record, struct recording *recording, uint32_t *kind,
                    GError **error);
