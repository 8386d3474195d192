#include "base/invoker.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <unistd.h>

// What to go back to.
struct invoker_access {
    uid_t uid;
    gid_t gid;
    size_t group_count;
    gid_t groups[];
};

bool invoker_under_sudo(struct invoker *invoker)
{
    guint64 uid, gid;
    if (geteuid() != 0 ||
        !g_ascii_string_to_unsigned(g_getenv("SUDO_UID") ?: "", 10, 1, G_MAXUINT32, &uid, NULL) ||
        !g_ascii_string_to_unsigned(g_getenv("SUDO_GID") ?: "", 10, 0, G_MAXUINT32, &gid, NULL))
        return false;
    const struct passwd *user = getpwuid((uid_t)uid);
    *invoker = (struct invoker){(uid_t)uid, (gid_t)gid, user ? user->pw_name : NULL,
                                user ? user->pw_dir : NULL};
    return true;
}

// A file system with no owners refuses this, and then it does not matter.
void invoker_give(int fd)
{
    struct invoker invoker;
    G_GNUC_UNUSED const bool given = invoker_under_sudo(&invoker) &&
                                     fchownat(fd, "", invoker.uid, invoker.gid, AT_EMPTY_PATH) == 0;
}

struct invoker_access *invoker_access_create(void)
{
    struct invoker invoker;
    if (!invoker_under_sudo(&invoker))
        return NULL;
    const int count = MAX(getgroups(0, NULL), 0);
    struct invoker_access *access = g_malloc(sizeof *access + (size_t)count * sizeof(gid_t));
    access->group_count = getgroups(count, access->groups) == count ? (size_t)count : 0;
    g_autofree char *name = g_strdup(invoker.name);
    if (!name || initgroups(name, invoker.gid) < 0)
        setgroups(0, NULL);
    access->gid = (gid_t)setfsgid(invoker.gid);
    access->uid = (uid_t)setfsuid(invoker.uid);
    return access;
}

void invoker_access_destroy(struct invoker_access *access)
{
    const int failure = errno;
    setfsuid(access->uid);
    setfsgid(access->gid);
    setgroups(access->group_count, access->groups);
    g_free(access);
    errno = failure;
}
