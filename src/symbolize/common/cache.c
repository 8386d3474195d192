#include "symbolize/common/cache.h"

#include "base/files.h"
#include "base/invoker.h"
#include "base/order.h"
#include "memlens/error.h"
#include "symbolize/common/elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

struct cache_entry {
    char *path;
    uint64_t size;
    struct timespec used;
};

char *cache_directory(void)
{
    struct invoker invoker;
    if (invoker_under_sudo(&invoker) && invoker.home)
        return g_build_filename(invoker.home, ".cache", "memlens", "build-id", NULL);
    return g_build_filename(g_get_user_cache_dir(), "memlens", "build-id", NULL);
}

static void entry_clear(void *entry)
{
    g_free(((struct cache_entry *)entry)->path);
}

static int newer_first(const void *left, const void *right)
{
    const struct timespec *a = &((const struct cache_entry *)left)->used;
    const struct timespec *b = &((const struct cache_entry *)right)->used;
    return a->tv_sec != b->tv_sec ? ORDER(b->tv_sec, a->tv_sec) : ORDER(b->tv_nsec, a->tv_nsec);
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
                                              status.st_mtim};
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
static bool store(const char *directory, const struct elf_file *file, const char *suffix,
                  uint64_t size_max, GError **error)
{
    g_autofree char *id = build_id_text(&file->build_id);
    g_autofree char *path = g_strconcat(directory, "/", id, suffix, NULL);
    size_t size;
    const char *bytes = g_bytes_get_data(file->content, &size);
    struct stat status;
    if (stat(path, &status) == 0 && (uint64_t)status.st_size >= size &&
        utimensat(AT_FDCWD, path, NULL, 0) == 0)
        return true;
    if (size > size_max)
        return FAIL(error, ERROR_LIMIT, "it is larger than --cache-size");
    if (g_mkdir_with_parents(directory, 0700) < 0)
        return FAIL(error, ERROR_SYSTEM, "cannot create %s: %s", directory, g_strerror(errno));
    unlink(path); // Replacing a file would wait for the disk.
    if (!g_file_set_contents_full(
            path, bytes, (gssize)size,
            G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING, 0600, error))
        return false;
    trim(directory, size_max);
    return true;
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
    g_autofree char *directory = cache_directory();
    // Root must not follow the links that a user may have put in their own home.
    struct invoker invoker;
    const bool sudo = invoker_under_sudo(&invoker) && invoker.home;
    if (sudo) {
        setfsgid(invoker.gid);
        setfsuid(invoker.uid);
    }
    const bool done = store(directory, file, "", size_max, error) &&
                      (!linked || store(directory, linked, ".debug", size_max, error));
    if (sudo) {
        setfsuid(geteuid());
        setfsgid(getegid());
    }
    return done;
}
