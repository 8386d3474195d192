#include "base/output.h"

#include "base/invoker.h"
#include "memlens/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

// A symbolic link is renamed like a file, and so is never written through.
static bool check_replaceable(const char *path, GError **error)
{
    struct stat status;
    if (g_str_equal(path, "-") || (lstat(path, &status) == 0 && !S_ISREG(status.st_mode) &&
                                   (!S_ISLNK(status.st_mode) || g_str_has_prefix(path, "/dev/"))))
        return FAIL(error, ERROR_USAGE, "cannot write a recording to %s: it must be a regular file",
                    path);
    return true;
}

struct output *output_create(const char *path, GError **error)
{
    if (!check_replaceable(path, error))
        return NULL;
    g_autofree char *draft = g_strconcat(path, ".XXXXXX", NULL);
    const int fd = g_mkstemp_full(draft, O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0) {
        g_set_error(error, MEMLENS_ERROR, ERROR_SYSTEM, "cannot create %s: %s", path,
                    g_strerror(errno));
        return NULL;
    }
    // A file system with no owners refuses this, and then it does not matter.
    struct invoker invoker;
    G_GNUC_UNUSED const bool owned =
        invoker_under_sudo(&invoker) && fchown(fd, invoker.uid, invoker.gid) == 0;
    struct output *output = g_new(struct output, 1);
    *output = (struct output){fd, g_strdup(path), g_steal_pointer(&draft)};
    return output;
}

void output_destroy(struct output *output)
{
    if (output->draft)
        unlink(output->draft);
    close(output->fd);
    g_free(output->path);
    g_free(output->draft);
    g_free(output);
}

bool output_commit(struct output *output, bool keep_old, GError **error)
{
    g_autofree char *old = g_strconcat(output->path, ".old", NULL);
    if (keep_old && rename(output->path, old) < 0 && errno != ENOENT)
        return FAIL(error, ERROR_SYSTEM, "cannot rename %s to %s: %s", output->path, old,
                    g_strerror(errno));
    if (rename(output->draft, output->path) < 0)
        return FAIL(error, ERROR_SYSTEM, "cannot create %s: %s", output->path, g_strerror(errno));
    g_clear_pointer(&output->draft, g_free);
    return true;
}
