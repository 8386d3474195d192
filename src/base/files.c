#include "base/files.h"

#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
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

bool file_write(const char *path, const void *data, size_t size, GError **error)
{
    g_autoptr(output_t) output = output_open(path, OUTPUT_DOCUMENT, error);
    return output && output_write(output, data, size, error) && output_commit(output, false, error);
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
