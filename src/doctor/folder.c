#include "doctor/folder.h"

#include "base/files.h"
#include "base/invoker.h"
#include "base/output.h"
#include "memlens/error.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct folder {
    int fd;
    char *name; // As the user gave it.
};

// -1 with errno set.
static int make_and_open(const char *path)
{
    // With a slash at its end, a path is followed in spite of O_NOFOLLOW.
    g_autofree char *bare = g_strdup(path);
    for (size_t length = strlen(bare); length > 1 && bare[length - 1] == '/'; length--)
        bare[length - 1] = '\0';
    const int fd =
        mkdir(bare, 0700) == 0 ? open(bare, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (fd < 0)
        return -1;
    // Between those two calls, another folder may have been moved into its place.
    g_autofree char *same = file_path_of(fd);
    g_auto(GStrv) names = file_list(same);
    if (!*names)
        return fd;
    close(fd);
    errno = EEXIST;
    return -1;
}

struct folder *folder_create(const char *path, GError **error)
{
    const int fd = make_and_open(path);
    if (fd < 0) {
        g_set_error(error, MEMLENS_ERROR, ERROR_SYSTEM, "cannot create the folder %s: %s%s", path,
                    g_strerror(errno), errno == EEXIST ? "\n  give -o a new name" : "");
        return NULL;
    }
    struct folder *folder = g_new(struct folder, 1);
    *folder = (struct folder){fd, g_strdup(path)};
    return folder;
}

void folder_destroy(struct folder *folder)
{
    invoker_give(folder->fd);
    close(folder->fd);
    g_free(folder->name);
    g_free(folder);
}

char *folder_path(const struct folder *folder, const char *name)
{
    g_autofree char *itself = file_path_of(folder->fd);
    return g_build_filename(itself, name, NULL);
}

bool folder_write(const struct folder *folder, const char *name, const GString *text,
                  GError **error)
{
    g_autofree char *path = folder_path(folder, name);
    g_autoptr(output_t) output = output_open(path, OUTPUT_PRIVATE, NULL);
    return (output && output_write(output, text->str, text->len, NULL) &&
            output_commit(output, false, NULL)) ||
           FAIL(error, ERROR_SYSTEM, "cannot write %s in %s: %s", name, folder->name,
                g_strerror(errno));
}
