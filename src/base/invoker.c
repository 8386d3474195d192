#include "base/invoker.h"

#include <glib.h>
#include <pwd.h>
#include <unistd.h>

bool invoker_under_sudo(struct invoker *invoker)
{
    guint64 uid, gid;
    if (geteuid() != 0 ||
        !g_ascii_string_to_unsigned(g_getenv("SUDO_UID") ?: "", 10, 1, G_MAXUINT32, &uid, NULL) ||
        !g_ascii_string_to_unsigned(g_getenv("SUDO_GID") ?: "", 10, 0, G_MAXUINT32, &gid, NULL))
        return false;
    const struct passwd *user = getpwuid((uid_t)uid);
    *invoker = (struct invoker){(uid_t)uid, (gid_t)gid, user ? user->pw_dir : NULL};
    return true;
}
