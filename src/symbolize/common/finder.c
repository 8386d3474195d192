#include "symbolize/common/finder.h"

#include "base/invoker.h"
#include "base/text.h"
#include "memlens/error.h"
#include "symbolize/common/cache.h"

#include <dlfcn.h>
#include <libdeflate.h>
#include <unistd.h>

#define SYSTEM_DEBUG_DIRECTORY "/usr/lib/debug"
// It is loaded on first use, since it brings curl and its TLS with it, and few runs need it.
#define LIBRARY "libdebuginfod.so.1"

struct finder {
    const struct symbol_options *options;
    char **debug_directories;
    char *cache, *cache_of_root;
    GHashTable *files;    // By path.
    GHashTable *programs; // For each debug file, the path that its program was run from.
    GPtrArray *owned;
    GStringChunk *sentences;
};

struct finder *finder_create(const struct symbol_options *options)
{
    g_autoptr(GStrvBuilder) directories = g_strv_builder_new();
    for (char **directory = options->debug_directories; directory && *directory; directory++)
        g_strv_builder_add(directories, *directory);
    for (char **root = options->roots; root && *root; root++) {
        g_autofree char *directory = g_build_filename(*root, SYSTEM_DEBUG_DIRECTORY, NULL);
        g_strv_builder_add(directories, directory);
    }
    g_strv_builder_add(directories, SYSTEM_DEBUG_DIRECTORY);
    struct finder *finder = g_new(struct finder, 1);
    *finder = (struct finder){
        .options = options,
        .debug_directories = g_strv_builder_end(directories),
        .cache = cache_directory(),
        .cache_of_root = cache_directory_of_root(),
        .programs = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .files = g_hash_table_new(g_str_hash, g_str_equal),
        .owned = g_ptr_array_new_with_free_func((GDestroyNotify)elf_file_destroy),
        .sentences = g_string_chunk_new(1024),
    };
    return finder;
}

void finder_destroy(struct finder *finder)
{
    g_strfreev(finder->debug_directories);
    g_free(finder->cache);
    g_free(finder->cache_of_root);
    g_hash_table_unref(finder->files);
    g_hash_table_unref(finder->programs);
    g_ptr_array_unref(finder->owned);
    g_string_chunk_free(finder->sentences);
    g_free(finder);
}

const struct symbol_options *finder_options(const struct finder *finder)
{
    return finder->options;
}

char *const *finder_debug_directories(const struct finder *finder)
{
    return finder->debug_directories;
}

struct elf_file *finder_adopt(struct finder *finder, struct elf_file *file)
{
    if (file)
        g_ptr_array_add(finder->owned, file);
    return file;
}

const char *finder_sentence(struct finder *finder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *sentence = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return text_take_interned(finder->sentences, sentence);
}

void finder_try(struct finder *finder, struct search *search, const char *format, ...)
{
    if (search->file)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *path = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autoptr(GError) error = NULL;
    struct elf_file *file = g_hash_table_lookup(finder->files, path)
                                ?: finder_adopt(finder, elf_file_open(path, &error));
    if (file)
        g_hash_table_insert(finder->files, file->path, file);
    if (file && (!search->id.size || build_id_equal(&search->id, &file->build_id)))
        search->file = file;
    else if (!search->refusal && (file || error->code != ERROR_SYSTEM))
        search->refusal =
            finder_sentence(finder, "%s %s", path,
                            file ? "has another build id than the one recorded" : error->message);
}

void finder_try_rooted(struct finder *finder, struct search *search, const char *path)
{
    for (char **root = finder->options->roots; root && *root; root++)
        finder_try(finder, search, "%s%s", *root, path);
    // With no build id to go by, this machine's file is not the one that --symfs stands for.
    if (!finder->options->roots || search->id.size)
        finder_try(finder, search, "%s", path);
}

bool finder_check_debuginfod(GError **error)
{
    if (!dlopen(LIBRARY, RTLD_LAZY))
        return FAIL(error, ERROR_UNSUPPORTED,
                    "--debuginfod needs " LIBRARY "\n  install libdebuginfod1, or on Fedora "
                    "elfutils-debuginfod-client");
    // sudo leaves HOME as root's, where the invoking user cannot keep the downloads.
    struct invoker invoker;
    if (invoker_under_sudo(&invoker) && invoker.home) {
        g_autofree char *cache = g_build_filename(invoker.home, ".cache/debuginfod_client", NULL);
        g_setenv("DEBUGINFOD_CACHE_PATH", cache, false);
    }
    const char *servers = g_getenv("DEBUGINFOD_URLS");
    return (servers && *servers) ||
           FAIL(error, ERROR_USAGE, "--debuginfod needs a server\n  set DEBUGINFOD_URLS");
}

// The path of the file in debuginfod's own cache, which the caller frees, or NULL.
static char *download_by_id(const struct build_id *id, bool debug)
{
    void *library = dlopen(LIBRARY, RTLD_LAZY);
    if (!library)
        return NULL;
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    void (*end)(void *) = dlsym(library, "debuginfod_end");
    int (*find)(void *, const unsigned char *, int, char **) =
        dlsym(library, debug ? "debuginfod_find_debuginfo" : "debuginfod_find_executable");
    G_GNUC_UNUSED g_autoptr(invoker_access_t) access = invoker_access_create();
    void *client = begin();
    char *path = NULL;
    const int fd = client ? find(client, id->bytes, id->size, &path) : -1;
    if (fd >= 0)
        close(fd);
    if (client)
        end(client);
    return path;
}

static void drop_if_stripped(struct search *search, bool debug)
{
    if (debug && search->file && !elf_file_has_debug(search->file, "info") &&
        !elf_file_has_debug(search->file, "str"))
        search->file = NULL;
}

void finder_try_id(struct finder *finder, struct search *search, bool debug)
{
    if (!search->id.size || search->file)
        return;
    g_autofree char *id = build_id_text(&search->id);
    struct search by_id = {.id = search->id};
    const char *suffix = debug ? ".debug" : "";
    for (char **directory = finder->debug_directories; *directory; directory++) {
        finder_try(finder, &by_id, "%s/.build-id/%.2s/%s%s", *directory, id, id + 2, suffix);
        drop_if_stripped(&by_id, debug);
    }
    finder_try(finder, &by_id, "%s/%s%s", finder->cache, id, suffix);
    if (finder->cache_of_root)
        finder_try(finder, &by_id, "%s/%s%s", finder->cache_of_root, id, suffix);
    // perf's cache has a folder for each id, and once had the file in its place.
    const char *const in_perf_cache[] = {debug ? "/debug" : "/vdso", "/elf", ""};
    for (size_t i = 0; i < G_N_ELEMENTS(in_perf_cache); i++) {
        finder_try(finder, &by_id, "%s/.debug/.build-id/%.2s/%s%s", g_get_home_dir(), id, id + 2,
                   in_perf_cache[i]);
        drop_if_stripped(&by_id, debug);
    }
    g_autofree char *download =
        !by_id.file && finder->options->debuginfod ? download_by_id(&search->id, debug) : NULL;
    if (download)
        finder_try(finder, &by_id, "%s", download);
    search->file = by_id.file;
}

// Without a build id, only the link's checksum tells that the file is the right one.
static void try_link(struct finder *finder, struct search *search, uint32_t checksum,
                     const char *root, const char *directory, const char *name)
{
    if (search->file)
        return;
    finder_try(finder, search, "%s%s/%s", root, directory, name);
    drop_if_stripped(search, true);
    const struct elf_file *file = search->file;
    if (file && !search->id.size &&
        libdeflate_crc32(0, file->whole.bytes, file->whole.size) != checksum)
        search->file = NULL;
}

static void follow_link(struct finder *finder, struct search *search, struct elf_file *binary,
                        const char *path)
{
    uint32_t checksum;
    const char *name = elf_file_debug_link(binary, &checksum);
    if (!name)
        return;
    g_autofree char *found_in = g_path_get_dirname(binary->path);
    g_autofree char *run_in = g_path_get_dirname(path);
    g_autofree char *hidden = g_build_filename(".debug", name, NULL);
    try_link(finder, search, checksum, "", found_in, name);
    try_link(finder, search, checksum, "", found_in, hidden);
    try_link(finder, search, checksum, "", run_in, name);
    for (char **directory = finder->debug_directories; *directory; directory++) {
        try_link(finder, search, checksum, *directory, run_in, name);
        try_link(finder, search, checksum, *directory, "", name);
    }
}

// Split DWARF is looked for beside the program too.
static void set_program(struct finder *finder, const struct elf_file *debug, const char *path)
{
    if (debug && path)
        g_hash_table_insert(finder->programs, UNCONST(debug), g_strdup(path));
}

struct elf_file *finder_debug(struct finder *finder, struct elf_file *binary, const char *path)
{
    if (elf_file_has_debug(binary, "info")) {
        set_program(finder, binary, path); // It may be the cache's copy.
        return binary;
    }
    struct search search = {.id = binary->build_id};
    follow_link(finder, &search, binary, path);
    finder_try_id(finder, &search, true);
    set_program(finder, search.file, path);
    return search.file;
}

struct elf_file *finder_shared_debug(struct finder *finder, struct elf_file *debug)
{
    struct search search = {0};
    const struct span link = elf_file_section(debug, ".gnu_debugaltlink");
    const struct span standard = elf_file_section(debug, ".debug_sup");
    const size_t header = link.bytes ? 0 : 3; // A version, and whether this is the shared file.
    const struct span span = link.bytes ? link : standard;
    if (span.size <= header || !memchr(span.bytes + header, '\0', span.size - header))
        return NULL;
    const char *name = (const char *)span.bytes + header;
    if (link.bytes) {
        search.id.size = (uint8_t)MIN(link.size - strlen(name) - 1, BUILD_ID_MAX);
        memcpy(search.id.bytes, name + strlen(name) + 1, search.id.size);
    }
    g_autofree char *real = realpath(debug->path, NULL);
    g_autofree char *directory = g_path_get_dirname(real ?: debug->path);
    if (name[0] == '/')
        finder_try_rooted(finder, &search, name);
    else
        finder_try(finder, &search, "%s/%s", directory, name);
    for (char **each = finder->debug_directories;
         *each && g_str_has_prefix(name, SYSTEM_DEBUG_DIRECTORY); each++)
        finder_try(finder, &search, "%s%s", *each, name + strlen(SYSTEM_DEBUG_DIRECTORY));
    finder_try_id(finder, &search, true);
    return search.file;
}

GPtrArray *finder_split_debug(struct finder *finder, const struct elf_file *debug, const char *name,
                              const char *directory)
{
    const char *program = g_hash_table_lookup(finder->programs, debug) ?: debug->path;
    const int stem = (int)(strlen(debug->path) - (g_str_has_suffix(debug->path, ".debug") ? 6 : 0));
    g_autofree char *package = g_strconcat(program, ".dwp", NULL),
                    *base = g_path_get_basename(name);
    g_autofree char *compiled =
        g_canonicalize_filename(name, directory && *directory == '/' ? directory : NULL);
    g_autofree char *beside_debug = g_path_get_dirname(debug->path),
                    *beside_program = g_path_get_dirname(program);
    struct search places[5] = {0};
    finder_try(finder, &places[0], "%.*s.dwp", stem, debug->path);
    finder_try_rooted(finder, &places[1], package);
    finder_try_rooted(finder, &places[2], compiled);
    finder_try(finder, &places[3], "%s/%s", beside_debug, base);
    finder_try(finder, &places[4], "%s/%s", beside_program, base);
    GPtrArray *files = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        if (places[i].file)
            g_ptr_array_add(files, places[i].file);
    }
    return files;
}
