// The user that --run-as names.
#pragma once

#include "memlens/cleanup.h"

#include <stdbool.h>
#include <sys/types.h>

struct account {
    char *name, *home;
    uid_t uid;
    gid_t gid;
};

// `user` is a name or a number. Fails if there is no such user, or if we may not become that one.
struct account *account_create(const char *user, GError **error);
void account_destroy(struct account *account);
DEFINE_CLEANUP(account)

// Sets HOME, USER and LOGNAME, as g_environ_setenv() does.
char **account_set_variables(const struct account *account, char **environment);

// Gives this process the user's ids and groups, for good. Fails with errno.
bool account_become(const struct account *account);
