#include "symbolize/common/cache.h"

#include "base/files.h"
#include "base/order.h"
#include "base/output.h"
#include "base/quantity.h"
#include "memlens/error.h"
#include "symbolize/common/elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct cache_entry {
    char *path;
    uint64_t size;
    int64_t used; // Its time of change. Its time of modification is that of the original.
};

char *cache_directory(void)
{
    struct invoker invoker;
    if (invoker_under_sudo(&invoker) && invoker.home)
        return g_build_filename(invoker.home, ".cache", "memlens", "build-id", NULL);
    return g_build_filename(g_get_user_cache_dir(), "memlens", "build-id", NULL);
}

char *cache_directory_of_root(void)
{
    struct invoker invoker;
    struct stat home;
    if (!invoker_under_sudo(&invoker) || stat(g_get_home_dir(), &home) < 0 || home.st_uid != 0)
        return NULL;
    g_autofree char *users = cache_directory();
    g_autofree char *own =
        g_build_filename(g_get_home_dir(), ".cache", "memlens", "build-id", NULL);
    return g_str_equal(own, users) ? NULL : g_steal_pointer(&own);
}

static void entry_clear(void *entry)
{
    g_free(((struct cache_entry *)entry)->path);
}

static int newer_first(const void *left, const void *right)
{
    return ORDER(((const struct cache_entry *)right)->used,
                 ((const struct cache_entry *)left)->used);
}

static void trim(const char *directory, uint64_t size_max)
{
    g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct cache_entry));
    g_array_set_clear_func(entries, entry_clear);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);
        struct stat status;
        if (lstat(path, &status) == 0 && S_ISREG(status.st_mode)) {
            const struct cache_entry entry = {g_steal_pointer(&path), (uint64_t)status.st_size,
                                              time_in_ns(status.st_ctim)};
            g_array_append_val(entries, entry);
        }
    }
    g_array_sort(entries, newer_first);
    uint64_t total = 0;
    for (guint i = 0; i < entries->len; i++) {
        const struct cache_entry *entry = &g_array_index(entries, struct cache_entry, i);
        if ((total += entry->size) > size_max)
            unlink(entry->path);
    }
}

// A binary and its stripped copy share a build id. Keep the larger.
static bool store_in(const char *directory, const struct elf_file *file, const char *suffix,
                     uint64_t size_max, GError **error)
{
    g_autofree char *id = build_id_text(&file->build_id);
    g_autofree char *path = g_strconcat(directory, "/", id, suffix, NULL);
    const size_t size = file->whole.size;
    // The copy keeps the time of the build, by which source files are known to be newer.
    const int64_t second = NS_PER_SECOND, built = MAX(file->modified, 0);
    const struct timespec times[] = {{.tv_nsec = UTIME_NOW}, {built / second, built % second}};
    struct stat status;
    if (stat(path, &status) == 0 && (uint64_t)status.st_size >= size &&
        utimensat(AT_FDCWD, path, times, 0) == 0)
        return true;
    if (size > size_max)
        return FAIL(error, ERROR_LIMIT, "it is larger than --cache-size");
    if (g_mkdir_with_parents(directory, 0700) < 0)
        return FAIL(error, ERROR_SYSTEM, "cannot create %s: %s", directory, g_strerror(errno));
    unlink(path); // Replacing a file would wait for the disk.
    g_autoptr(output_t) output = output_open(path, OUTPUT_CACHED, error);
    if (!output || !output_write(output, file->whole.bytes, size, error))
        return false;
    futimens(output->fd, times);
    if (!output_commit(output, false, error))
        return false;
    trim(directory, size_max);
    return true;
}

// The file's mode alone does not tell, since a folder on the way to it may be closed to the user.
// So it is opened with the user's rights, which must be in force.
static bool invoker_may_read(const struct elf_file *file)
{
    struct invoker invoker;
    struct stat status;
    if (!invoker_under_sudo(&invoker) ||
        (stat(file->path, &status) == 0 && status.st_uid == invoker.uid))
        return true;
    g_autofree char *path = realpath(file->path, NULL);
    const int fd = path ? elf_file_reopen(file, path) : -1;
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

static bool store(const struct elf_file *file, const char *suffix, uint64_t size_max,
                  GError **error)
{
    g_autofree char *users = cache_directory(), *roots = cache_directory_of_root();
    // Root must not follow the links that a user may have put in their own home.
    g_autoptr(invoker_access_t) access = invoker_access_create();
    if (invoker_may_read(file))
        return store_in(users, file, suffix, size_max, error);
    g_clear_pointer(&access, invoker_access_destroy);
    return roots ? store_in(roots, file, suffix, size_max, error)
                 : FAIL(error, ERROR_SYSTEM, "only root may read %s",
                        *suffix ? "its debug file" : "it");
}

static struct elf_file *open_linked(struct elf_file *file, const char *path)
{
    uint32_t checksum;
    const char *name = elf_file_debug_link(file, &checksum);
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *beside = g_build_filename(directory, name, NULL);
    return name ? elf_file_open(beside, NULL) : NULL;
}

bool cache_store(int fd, int debug_fd, const char *path, uint64_t size_max, GError **error)
{
    g_autofree char *held = file_path_of(fd);
    g_autoptr(elf_file_t) file = elf_file_open(held, NULL);
    if (!file || !file->build_id.size)
        return true;
    g_autofree char *debug = file_path_of(debug_fd);
    g_autoptr(elf_file_t) linked =
        debug_fd >= 0 ? elf_file_open(debug, NULL) : open_linked(file, path);
    if (linked && !build_id_equal(&linked->build_id, &file->build_id))
        g_clear_pointer(&linked, elf_file_destroy);
    return store(file, "", size_max, error) &&
           (!linked || store(linked, ".debug", size_max, error));
}
