#include "record/command/account.h"

#include "memlens/error.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

struct account *account_create(const char *user, GError **error)
{
    guint64 number;
    const struct passwd *entry = getpwnam(user);
    if (!entry && g_ascii_string_to_unsigned(user, 10, 0, G_MAXUINT32, &number, NULL))
        entry = getpwuid((uid_t)number);
    if (!entry) {
        g_set_error(error, MEMLENS_ERROR, ERROR_USAGE, "there is no user '%s' for --run-as", user);
        return NULL;
    }
    if (geteuid() != 0 && entry->pw_uid != geteuid()) {
        g_set_error(error, MEMLENS_ERROR, ERROR_PERMISSION,
                    "only root may run a command as %s\n  run with sudo", user);
        return NULL;
    }
    struct account *account = g_new(struct account, 1);
    *account = (struct account){g_strdup(entry->pw_name), g_strdup(entry->pw_dir), entry->pw_uid,
                                entry->pw_gid};
    return account;
}

void account_destroy(struct account *account)
{
    g_free(account->name);
    g_free(account->home);
    g_free(account);
}

char **account_set_variables(const struct account *account, char **environment)
{
    environment = g_environ_setenv(environment, "HOME", account->home, true);
    environment = g_environ_setenv(environment, "USER", account->name, true);
    return g_environ_setenv(environment, "LOGNAME", account->name, true);
}

bool account_become(const struct account *account)
{
    if (geteuid() != 0) // Then we are that user already.
        return true;
    return initgroups(account->name, account->gid) == 0 &&
           setresgid(account->gid, account->gid, account->gid) == 0 &&
           setresuid(account->uid, account->uid, account->uid) == 0;
}
