#include "base/files.h"

#include "memlens/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

char *file_path_of(int fd)
{
    return g_strdup_printf("/proc/self/fd/%d", fd);
}

int file_open_regular(const char *path, int flags)
{
    const int handle = open(path, O_PATH | O_CLOEXEC | flags);
    struct stat status;
    if (handle < 0)
        return -1;
    const bool regular = fstat(handle, &status) == 0 && S_ISREG(status.st_mode);
    g_autofree char *same = file_path_of(handle);
    const int fd = regular ? open(same, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    const int failure = regular ? errno : EINVAL;
    close(handle);
    errno = failure;
    return fd;
}

static GBytes *read_and_close(int fd, size_t size_max)
{
    if (fd < 0)
        return NULL;
    GString *content = g_string_new(NULL);
    char buffer[1 << 16];
    ssize_t count;
    while ((count = read(fd, buffer, sizeof buffer)) > 0 && content->len <= size_max)
        g_string_append_len(content, buffer, count);
    const int failure = count < 0 ? errno : content->len > size_max ? EFBIG : 0;
    close(fd);
    g_autoptr(GBytes) bytes = g_string_free_to_bytes(content);
    errno = failure;
    return failure ? NULL : g_steal_pointer(&bytes);
}

GBytes *file_read_regular(const char *path, int flags, size_t size_max)
{
    return read_and_close(file_open_regular(path, flags), size_max);
}

GBytes *file_read_named(const char *path, size_t size_max)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISFIFO(status.st_mode))
        return file_read_regular(path, 0, size_max);
    // A pipe that nobody writes to then reads as empty, and does not block.
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0)
        fcntl(fd, F_SETFL, 0);
    return read_and_close(fd, size_max);
}

static bool cannot_write(const struct sink *sink, GError **error)
{
    return FAIL(error, ERROR_SYSTEM, "cannot write %s: %s", sink->name, g_strerror(errno));
}

bool sink_open(struct sink *sink, const char *path, GError **error)
{
    *sink = (struct sink){stdout, "standard output"};
    if (!path || g_str_equal(path, "-"))
        return true;
    sink->name = path;
    struct stat status;
    const bool exists = stat(path, &status) == 0;
    if ((exists && !S_ISREG(status.st_mode)) || g_str_has_prefix(path, "/dev/std") ||
        g_str_has_prefix(path, "/dev/fd/"))
        return (sink->file = fopen(path, "we")) || cannot_write(sink, error);
    g_autofree char *draft = g_strconcat(path, ".XXXXXX", NULL);
    const int fd =
        g_mkstemp_full(draft, O_WRONLY | O_CLOEXEC, exists ? (int)(status.st_mode & 0777) : 0666);
    if (fd < 0 || !(sink->file = fdopen(fd, "w")))
        return cannot_write(sink, error);
    sink->draft = g_steal_pointer(&draft);
    return true;
}

bool sink_write(struct sink *sink, const void *data, size_t size, GError **error)
{
    return fwrite(data, 1, size, sink->file) == size || cannot_write(sink, error);
}

bool sink_close(struct sink *sink, bool keep, GError **error)
{
    g_autofree char *draft = sink->draft;
    const bool closed = (sink->file == stdout ? fflush(stdout) : fclose(sink->file)) == 0;
    const bool kept = keep && ((closed && (!draft || rename(draft, sink->name) == 0)) ||
                               cannot_write(sink, error));
    if (draft && !kept)
        unlink(draft);
    return kept;
}

bool file_write(const char *path, const void *data, size_t size, GError **error)
{
    struct sink sink;
    return sink_open(&sink, path, error) &&
           sink_close(&sink, sink_write(&sink, data, size, error), error);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

char **file_list(const char *path)
{
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    GPtrArray *names = g_ptr_array_new();
    for (const char *name; directory && (name = g_dir_read_name(directory));)
        g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_sort(names, compare_names);
    g_ptr_array_add(names, NULL);
    return (char **)g_ptr_array_free(names, false);
}
