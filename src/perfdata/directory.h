// `perf record --threads` writes a directory. Its file "data" has the header, and each of perf's
// threads writes bare records to one of "data.0", "data.1" and so on. This merges those by time.
#pragma once

#include "perfdata/stream.h"

struct directory;

// Fails if it has no numbered file.
struct directory *directory_open(const char *path, GError **error);
void directory_destroy(struct directory *directory);
DEFINE_CLEANUP(directory)

// As stream_next(), but it gives only STREAM_RUN, STREAM_END or STREAM_FAILED: a file that is cut
// short or damaged does not keep the others from being read.
enum stream_status directory_next(struct directory *directory, const struct sample_parser *parser,
                                  struct run *run, GError **error);

// In bytes, of all numbered files together.
uint64_t directory_size(const struct directory *directory);
uint64_t directory_consumed(const struct directory *directory);

// Adds a warning for each file that was not read to its end. False if there was one.
bool directory_is_whole(const struct directory *directory, struct recording *recording);
