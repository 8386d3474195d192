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

GBytes *file_read_regular(const char *path, int flags, size_t size_max)
{
    const int fd = file_open_regular(path, flags);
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

bool file_write(const char *path, const void *data, size_t size, GError **error)
{
    const bool standard = !path || g_str_equal(path, "-");
    struct stat status;
    const bool exists = !standard && stat(path, &status) == 0;
    if (!standard && (!exists || S_ISREG(status.st_mode)) && !g_str_has_prefix(path, "/dev/"))
        return g_file_set_contents_full(path, data, (gssize)size, G_FILE_SET_CONTENTS_CONSISTENT,
                                        0666, error);
    FILE *file = standard ? stdout : fopen(path, "we");
    bool done = file && fwrite(data, 1, size, file) == size;
    done = file && (standard ? fflush(file) : fclose(file)) == 0 && done;
    return done || FAIL(error, ERROR_SYSTEM, "cannot write %s: %s",
                        standard ? "standard output" : path, g_strerror(errno));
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
