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

// Whether a file on disk is the one that was compiled. The later values are worse.
enum source_match {
    SOURCE_MATCHES, // Or nothing shows that it does not, or it is missing.
    SOURCE_IS_NEWER,
    SOURCE_DIFFERS,
};

// For the file of `frame`. `built` is as in struct symbol_status.
enum source_match source_files_match(struct source_files *files, const struct frame *frame,
                                     int64_t built);

// The sentence that a view must show with that file's lines, or NULL. The caller frees it.
char *source_warning(const char *path, enum source_match match);
