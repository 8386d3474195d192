#include "symbolize/source.h"

#include "base/files.h"
#include "base/names.h"
#include "base/quantity.h"
#include "base/text.h"

#include <string.h>
#include <sys/stat.h>

#define SOURCE_SIZE_MAX (64 << 20)

// A binary may name any file as its source, and what we read may end up in a public report.
#define SOURCE_NAMES                                                                               \
    "\\.(c|h|cc|hh|cpp|hpp|cxx|hxx|c\\+\\+|tcc|inc|inl|ipp|s|asm|rs|go|zig|d|f|f90|m|mm|cu|cuh|"   \
    "swift|y|l)$|/c\\+\\+/"

struct source_file {
    GPtrArray *lines; // None if it cannot be read.
    int64_t modified;
    char *md5;
};

static void source_file_destroy(void *file)
{
    g_ptr_array_unref(((struct source_file *)file)->lines);
    g_free(((struct source_file *)file)->md5);
    g_free(file);
}

struct source_files {
    char *const *directories;
    GHashTable *by_path;
    GStringChunk *text;
};

struct source_files *source_files_create(char *const *directories)
{
    struct source_files *files = g_new(struct source_files, 1);
    *files = (struct source_files){
        directories, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, source_file_destroy),
        g_string_chunk_new(1 << 16)};
    return files;
}

void source_files_destroy(struct source_files *files)
{
    g_hash_table_unref(files->by_path);
    g_string_chunk_free(files->text);
    g_free(files);
}

static GBytes *read_source(const char *path, int64_t *modified)
{
    g_autofree char *real = realpath(path, NULL);
    struct stat status;
    if (!real || !g_regex_match_simple(SOURCE_NAMES, real, G_REGEX_CASELESS | G_REGEX_RAW, 0) ||
        stat(real, &status) < 0)
        return NULL;
    *modified = time_in_ns(status.st_mtim);
    return file_read_regular(real, 0, SOURCE_SIZE_MAX);
}

static GBytes *find_source(const struct source_files *files, const char *path, int64_t *modified)
{
    GBytes *content = NULL;
    for (const char *end = path; end && !content; end = *end ? strchr(end + 1, '/') : NULL) {
        for (char *const *directory = files->directories; directory && *directory && !content;
             directory++) {
            g_autofree char *moved = g_build_filename(*directory, end, NULL);
            content = read_source(moved, modified);
        }
    }
    return content ?: read_source(path, modified);
}

static const struct source_file *file_at(struct source_files *files, const char *path)
{
    struct source_file *file = g_hash_table_lookup(files->by_path, path);
    if (file)
        return file;
    file = g_new(struct source_file, 1);
    *file = (struct source_file){g_ptr_array_new()};
    g_hash_table_insert(files->by_path, g_strdup(path), file);
    g_autoptr(GBytes) content = find_source(files, path, &file->modified);
    file->md5 = content ? g_compute_checksum_for_bytes(G_CHECKSUM_MD5, content) : NULL;
    char *rest =
        content
            ? text_after_mark(g_string_chunk_insert(files->text, g_bytes_get_data(content, NULL)))
            : NULL;
    while (rest && *rest)
        g_ptr_array_add(file->lines, g_strchomp(strsep(&rest, "\n")));
    return file;
}

const char *source_files_line(struct source_files *files, const char *path, uint32_t line)
{
    const GPtrArray *lines = file_at(files, path)->lines;
    return line - 1 < lines->len ? lines->pdata[line - 1] : NULL;
}

// A function that a macro defines may be named nowhere, which shows nothing. Nor does an operator:
// the compiler names the body of a lambda so.
static bool has_moved(const GPtrArray *lines, const struct frame *frame)
{
    g_autofree char *bare = name_without_arguments(frame->function ?: "");
    const char *scope = strrchr(bare, ':'), *name = scope ? scope + 1 : bare;
    g_autofree char *definition = g_strconcat(name, "(", NULL);
    if (!*name || g_str_has_prefix(name, "operator") || !frame->declared ||
        frame->declared > frame->line || strstr(lines->pdata[frame->declared - 1], name))
        return false;
    for (guint i = 0; i < lines->len; i++) {
        if (strstr(lines->pdata[i], definition))
            return true;
    }
    return false;
}

enum source_match source_files_match(struct source_files *files, const struct frame *frame,
                                     int64_t built)
{
    const struct source_file *file = file_at(files, frame->file);
    if (!file->lines->len)
        return SOURCE_MATCHES;
    if (frame->md5)
        return g_strcmp0(frame->md5, file->md5) == 0 ? SOURCE_MATCHES : SOURCE_DIFFERS;
    if (frame->line > file->lines->len || has_moved(file->lines, frame))
        return SOURCE_DIFFERS;
    return built && file->modified > built ? SOURCE_IS_NEWER : SOURCE_MATCHES;
}

char *source_warning(const char *path, enum source_match match)
{
    if (match == SOURCE_DIFFERS)
        return g_strdup_printf("%s is not the file that was compiled, so the lines shown may not "
                               "be those that ran. Pass --source-dir with the right version.",
                               path);
    return match == SOURCE_IS_NEWER
               ? g_strdup_printf("%s is newer than the binary, so it may not be the file that was "
                                 "compiled.",
                                 path)
               : NULL;
}
