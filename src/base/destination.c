#include "base/destination.h"

#include "memlens/error.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define LINKS_MAX 40 // As in the kernel.

// A walk through a path, one name at a time.
struct path_walk {
    struct destination *at;
    GString *rest; // What is left of the path.
    unsigned links;
    bool follows_last, makes_folders;
};

static bool fail_with(int number, GError **error)
{
    return FAIL(error, ERROR_SYSTEM, "%s", g_strerror(number));
}

static bool enter(struct destination *at, const char *name, int flags, GError **error)
{
    const int inner = openat(at->folder, name, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);
    if (inner < 0)
        return fail_with(errno, error);
    if (at->folder >= 0)
        close(at->folder);
    at->folder = inner;
    return true;
}

// The user makes it if possible. Root does so only in a folder that the user cannot change, where
// the user cannot swap it for something else before it is given away.
static bool make_and_enter(struct destination *at, GError **error)
{
    g_autoptr(invoker_access_t) access = invoker_access_create();
    bool made = mkdirat(at->folder, at->name, 0777) == 0;
    g_clear_pointer(&access, invoker_access_destroy);
    const bool needs_root = !made && errno == EACCES;
    if (needs_root)
        made = mkdirat(at->folder, at->name, 0777) == 0;
    if (!made && errno != EEXIST)
        return fail_with(errno, error);
    if (!enter(at, at->name, O_NOFOLLOW, error))
        return false;
    if (made && needs_root)
        invoker_give(at->folder);
    return true;
}

static bool is_in_proc(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static bool is_users_or_roots(uid_t owner)
{
    struct invoker invoker;
    return owner == 0 || owner == (invoker_under_sudo(&invoker) ? invoker.uid : geteuid());
}

static bool has_roots_rights(void)
{
    return setfsuid((uid_t)-1) == 0;
}

// Puts the target of the link that `link` is open on in front of the rest of the path.
static bool follow(struct path_walk *walk, int link, uid_t owner, GError **error)
{
    g_autofree char *target = g_malloc(PATH_MAX);
    const ssize_t size = readlinkat(link, "", target, PATH_MAX);
    if (size < 0 || ++walk->links > LINKS_MAX)
        return fail_with(size < 0 ? errno : ELOOP, error);
    g_string_prepend_len(walk->rest, target, size);
    walk->at->as_invoker |= owner != 0;
    return *target != '/' || enter(walk->at, "/", 0, error);
}

// Takes the next name of the path. Sets `arrived` if that is the destination.
static bool step(struct path_walk *walk, bool *arrived, GError **error)
{
    struct destination *at = walk->at;
    const size_t start = strspn(walk->rest->str, "/"), size = strcspn(walk->rest->str + start, "/");
    g_free(at->name);
    at->name = size ? g_strndup(walk->rest->str + start, size) : g_strdup(".");
    g_string_erase(walk->rest, 0, (gssize)(start + size));
    const bool last = !walk->rest->len;
    const bool names_the_folder =
        walk->makes_folders && !walk->rest->str[strspn(walk->rest->str, "/")];

    G_GNUC_UNUSED g_autoptr(invoker_access_t) access = destination_access(at);
    const int fd = openat(at->folder, at->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    const bool is_link = fd >= 0 && fstat(fd, &status) == 0 && S_ISLNK(status.st_mode);
    const bool trusted = is_link && is_users_or_roots(status.st_uid);
    bool done = true;
    const bool in_proc = is_link && is_in_proc(fd);
    at->is_descriptor = last && in_proc;
    if (last && (in_proc || !trusted || !walk->follows_last))
        *arrived = true;
    else if (!is_link)
        done = fd < 0 && walk->makes_folders ? make_and_enter(at, error)
                                             : enter(at, at->name, O_NOFOLLOW, error);
    else if (in_proc) // Only the kernel knows where /proc/self/fd/3 leads.
        done = enter(at, at->name, 0, error);
    else if (trusted || !(has_roots_rights() || names_the_folder))
        done = follow(walk, fd, status.st_uid, error);
    else
        done =
            FAIL(error, ERROR_SYSTEM,
                 "%s is another user's symbolic link\n  give the path that it leads to", at->name);
    if (fd >= 0)
        close(fd);
    return done;
}

static struct destination *walk_path(const char *path, struct path_walk walk, GError **error)
{
    g_autoptr(destination_t) destination = g_new(struct destination, 1);
    *destination = (struct destination){AT_FDCWD};
    g_autoptr(GString) rest = g_string_new(path);
    walk.at = destination;
    walk.rest = rest;
    bool done =
        *path ? enter(destination, *path == '/' ? "/" : ".", 0, error) : fail_with(ENOENT, error);
    for (bool arrived = false; done && !arrived;)
        done = step(&walk, &arrived, error);
    return done ? g_steal_pointer(&destination) : NULL;
}

struct destination *destination_create(const char *path, bool follows_last, GError **error)
{
    return walk_path(path, (struct path_walk){.follows_last = follows_last}, error);
}

void destination_destroy(struct destination *destination)
{
    if (destination->folder >= 0)
        close(destination->folder);
    g_free(destination->name);
    g_free(destination);
}

struct invoker_access *destination_access(const struct destination *destination)
{
    return destination->as_invoker ? invoker_access_create() : NULL;
}

bool destination_make_folder(const char *path, GError **error)
{
    g_autofree char *inside = g_strconcat(path, *path ? "/" : "", NULL);
    g_autoptr(destination_t) destination =
        walk_path(inside, (struct path_walk){.makes_folders = true}, error);
    if (!destination)
        g_prefix_error(error, "cannot create %s: ", path);
    return destination;
}
