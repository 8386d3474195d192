#include "base/output.h"

#include "memlens/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRAFT_NAMES 0x1000000 // Six hexadecimal digits.
#define DRAFT_TRIES_MAX 100

static bool cannot(const char *verb, const struct output *output, GError **error)
{
    return FAIL(error, ERROR_SYSTEM, "cannot %s %s: %s", verb, output->path, g_strerror(errno));
}

static bool refuse_special_file(const struct output *output, GError **error)
{
    return FAIL(error, ERROR_USAGE, "cannot write a recording to %s: it must be a regular file",
                output->path);
}

static bool create_draft(struct output *output, mode_t mode)
{
    for (unsigned tries = 0; tries < DRAFT_TRIES_MAX; tries++) {
        g_autofree char *draft = g_strdup_printf("%s.%06x", output->destination->name,
                                                 (unsigned)g_random_int_range(0, DRAFT_NAMES));
        output->fd =
            openat(output->destination->folder, draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (output->fd >= 0)
            output->draft = g_steal_pointer(&draft);
        if (output->fd >= 0 || errno != EEXIST)
            break;
    }
    return output->fd >= 0;
}

// The group is kept too if we may, since the mode is meant for it. Someone else's file cannot make
// a private one public.
static void keep_mode(int fd, const struct stat *old, enum output_kind kind)
{
    struct stat new;
    const bool same_owner = fstat(fd, &new) == 0 && new.st_uid == old->st_uid;
    G_GNUC_UNUSED const bool same_group = same_owner && fchown(fd, (uid_t)-1, old->st_gid) == 0;
    if (same_owner || old->st_uid == 0 || kind == OUTPUT_DOCUMENT)
        fchmod(fd, old->st_mode & ACCESSPERMS);
}

static bool open_at_destination(struct output *output, enum output_kind kind, GError **error)
{
    const bool is_document = kind == OUTPUT_DOCUMENT;
    const bool replaces = is_document || kind == OUTPUT_PRIVATE;
    const char *verb = is_document ? "write" : "create";
    const struct destination *to = output->destination =
        destination_create(output->path, replaces, error);
    if (!to) {
        g_prefix_error(error, "cannot %s %s: ", verb, output->path);
        return false;
    }
    G_GNUC_UNUSED g_autoptr(invoker_access_t) access = destination_access(to);
    struct stat old;
    // A link that was not followed is replaced, unless it stands for a device.
    const bool exists =
        fstatat(to->folder, to->name, &old, AT_SYMLINK_NOFOLLOW) == 0 &&
        (!S_ISLNK(old.st_mode) || to->is_descriptor || g_str_has_prefix(output->path, "/dev/"));
    if (exists && !S_ISREG(old.st_mode)) {
        if (!is_document)
            return refuse_special_file(output, error);
        output->fd = openat(to->folder, to->name,
                            O_WRONLY | O_CLOEXEC | (to->is_descriptor ? O_TRUNC : O_NOFOLLOW));
        return output->fd >= 0 || cannot(verb, output, error);
    }
    if (!create_draft(output, is_document && !exists ? 0666 : 0600))
        return cannot(verb, output, error);
    if (kind != OUTPUT_CACHED)
        invoker_give(output->fd);
    if (exists && replaces)
        keep_mode(output->fd, &old, kind);
    return true;
}

// For a path that stands for one of our own descriptors. NULL is standard output.
static bool open_descriptor(struct output *output, const char *path, GError **error)
{
    output->fd = path ? open(path, O_WRONLY | O_TRUNC | O_CLOEXEC)
                      : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    return output->fd >= 0 || cannot("write", output, error);
}

struct output *output_open(const char *path, enum output_kind kind, GError **error)
{
    const bool is_standard = !path || g_str_equal(path, "-");
    const bool is_descriptor =
        is_standard || g_regex_match_simple("^/(dev/std(in|out|err)|(dev|proc/self)/fd/\\d+)$",
                                            path, G_REGEX_RAW, 0);
    g_autoptr(output_t) output = g_new(struct output, 1);
    *output = (struct output){-1, g_strdup(is_standard ? "standard output" : path)};
    const bool done = !is_descriptor ? open_at_destination(output, kind, error)
                      : kind == OUTPUT_DOCUMENT
                          ? open_descriptor(output, is_standard ? NULL : path, error)
                          : refuse_special_file(output, error);
    return done ? g_steal_pointer(&output) : NULL;
}

void output_destroy(struct output *output)
{
    if (output->draft)
        unlinkat(output->destination->folder, output->draft, 0);
    if (output->fd >= 0)
        close(output->fd);
    g_clear_pointer(&output->destination, destination_destroy);
    g_free(output->path);
    g_free(output->draft);
    g_free(output);
}

bool write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t count = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (count < 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

bool output_write(const struct output *output, const void *data, size_t size, GError **error)
{
    return write_all(output->fd, data, size) || cannot("write", output, error);
}

bool output_commit(struct output *output, bool keep_old, GError **error)
{
    // NFS may report a failed write only when a descriptor is closed.
    const int copy = fcntl(output->fd, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0 && close(copy) < 0)
        return cannot("write", output, error);
    if (!output->draft)
        return true;
    const struct destination *to = output->destination;
    G_GNUC_UNUSED g_autoptr(invoker_access_t) access = destination_access(to);
    g_autofree char *old = g_strconcat(to->name, ".old", NULL);
    if (keep_old && renameat(to->folder, to->name, to->folder, old) < 0 && errno != ENOENT)
        return FAIL(error, ERROR_SYSTEM, "cannot rename %s to %s.old: %s", output->path,
                    output->path, g_strerror(errno));
    if (renameat(to->folder, output->draft, to->folder, to->name) < 0)
        return cannot("create", output, error);
    g_clear_pointer(&output->draft, g_free);
    return true;
}
