// Writes a perf.data file that perf opens too. docs/format.md describes it.
//
// Appending is buffered and cannot fail: the first write error is kept, nothing more is written,
// and writer_flush() and writer_finish() report it.
#pragma once

#include "perfdata/extension.h"
#include "perfdata/sideband.h"

struct writer;

// Begins the file on `fd`, which the caller closes, and which must be seekable unless the recording
// is `piped`. The machine, the events with all their ids, and the back end must be final. The
// recording outlives the writer. Every event needs PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_TIME and
// sample_id_all.
struct writer *writer_create(int fd, const struct recording *recording);
void writer_destroy(struct writer *writer);
DEFINE_CLEANUP(writer)

// Whole records, as the kernel wrote them.
void writer_add_records(struct writer *writer, const void *records, size_t size);

// Makes up the record that the kernel would have written, with `timestamp` as its time.
void writer_add_sideband(struct writer *writer, const struct sideband *sideband);

// For a file whose mappings carry no build id. Add it before the first sample in that file.
void writer_add_build_id(struct writer *writer, const char *path, const struct build_id *id,
                         bool kernel);

void writer_add_attachment(struct writer *writer, const char *name, GBytes *content);

// Attaches it, unless it is empty, and clears it.
void writer_take_memory_map(struct writer *writer, const char *name, struct memory_map *map);

// `payload` must fit in one record.
void writer_add_extension(struct writer *writer, enum extension_kind kind, const void *payload,
                          size_t size);
void writer_add_region(struct writer *writer, uint32_t number, const char *path);
void writer_add_alloc_warnings(struct writer *writer, const GPtrArray *warnings);

// Says that the rings lost this many records more than they told of.
void writer_add_loss(struct writer *writer, uint64_t count);

// Says that each ring has been drained once more.
void writer_end_round(struct writer *writer);

// Makes all that was added readable, even if the process is killed next.
bool writer_flush(struct writer *writer, GError **error);

// Marks the file complete, and adds the feature table that perf reads. `notes` and `averages`
// are as in struct recording, and may be NULL.
bool writer_finish(struct writer *writer, const GPtrArray *notes, const GArray *averages,
                   GError **error);

// The size of the file, with what is still buffered.
uint64_t writer_size(const struct writer *writer);
