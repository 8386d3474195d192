// Keeps what a report will need to name the samples: the files of a process can be reached only
// while it lives, and kernel symbols only during this boot.
#pragma once

#include "perfdata/writer.h"

struct symbol_capture;

// `with_callers` says that symbol_capture_keep() will be given `callers`.
struct symbol_capture *symbol_capture_create(bool with_callers);
void symbol_capture_destroy(struct symbol_capture *capture);
DEFINE_CLEANUP(symbol_capture)

// Opens and holds the file behind a user mapping, and sets the build id if it has none. `inode` is
// any text that is the same for one file, or NULL.
void symbol_capture_see(struct symbol_capture *capture, struct sideband *map, const char *inode);

// To follow perf maps: show it each sample, and poll after each round.
void symbol_capture_see_sample(struct symbol_capture *capture, uint32_t pid, uint64_t address);
void symbol_capture_poll(struct symbol_capture *capture);

// Reads what has been flushed to the recording at `path`. Attaches the symbols that its samples
// need, and caches their binaries. Appends a sentence to `notes` for what could not be kept.
// Also caches the binaries that hold any of `callers`, which is as from alloc_log_callers(), or
// NULL.
void symbol_capture_keep(struct symbol_capture *capture, const char *path, const GArray *callers,
                         uint64_t cache_size, struct writer *writer, GPtrArray *notes);
