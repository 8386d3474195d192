// The records that memlens adds to perf.data. docs/format.md describes them.
#pragma once

#include "perfdata/cursor.h"
#include "perfdata/recording.h"

enum extension_kind {
    EXTENSION_MANIFEST = 1, // The first record: back end, machine, event names and notes.
    EXTENSION_END = 2,      // The last record of a complete file: what was learnt while recording.
    EXTENSION_PART = 3,     // Some of an attachment.
    EXTENSION_ATTACHMENT = 4, // The name for the parts before it.
    EXTENSION_COUNTERS = 5,
    EXTENSION_REGION = 6,
    EXTENSION_MARKS = 7,
    EXTENSION_ALLOCATIONS = 8,    // See alloc_events.h.
    EXTENSION_ALLOC_WARNINGS = 9, // What --allocs has missed so far. It replaces the one before.
};

void extension_add_manifest(GByteArray *bytes, const struct recording *recording);
// `notes` are sentences, and `averages` are of struct counted_average.
// `closing` is the size of the records between the last round and this one.
void extension_add_end(GByteArray *bytes, const GPtrArray *notes, const GArray *averages,
                       uint64_t closing);
// For a copy of a record that now follows the last round by `closing` bytes. Only the record of
// extension_add_end() changes.
void extension_move_end(uint8_t *record, uint64_t closing);
void extension_add_alloc_warnings(GByteArray *bytes, const GPtrArray *warnings);
void extension_add_attachment(GByteArray *bytes, const char *name, GBytes *content);

// `payload` must fit in one record.
void extension_add(GByteArray *bytes, enum extension_kind kind, const void *payload, size_t size);

// A record that has been taken apart.
struct extension {
    unsigned kind, version;
    struct cursor payload;
};

// For a whole record of any type. All zeros unless it is one of ours.
struct extension extension_of(const uint8_t *record);

// Whether it holds marks, counters or allocations. They come all the time, and do not affect how
// samples are read.
bool extension_is_periodic(const uint8_t *record);

// Applies it to the recording. `parts` is kept from call to call.
bool extension_read(struct extension extension, struct recording *recording, GByteArray *parts,
                    GError **error);

// Reads the attachments that a complete recording of ours ends with, so that they are at hand by
// its first sample. Does nothing for any other data.
void extension_read_closing(int fd, struct file_section data, struct recording *recording);

// Reads the file once more, and gives `take` the payload of each EXTENSION_ALLOCATIONS record, with
// its offset in the file, until it returns false. False then, or if the file cannot be read again.
bool extension_read_allocations(const struct recording *recording,
                                bool (*take)(void *context, struct cursor payload, uint64_t offset),
                                void *context);
