// Reads source files, as they are on disk now.
#pragma once

#include "memlens/cleanup.h"
#include "symbolize/common/types.h"

struct source_files;

// `directories`, which may be NULL, are searched for the ends of each path before the path itself.
struct source_files *source_files_create(char *const *directories);
void source_files_destroy(struct source_files *files);
DEFINE_CLEANUP(source_files)

// Without its end of line, or NULL. It lives as long as `files`.
const char *source_files_line(struct source_files *files, const char *path, uint32_t line);

// Why the file of `frame` seems not to be the one that was compiled, or NULL. `built` is as in
// struct symbol_status. The caller frees it.
char *source_files_doubt(struct source_files *files, const struct frame *frame, int64_t built);
