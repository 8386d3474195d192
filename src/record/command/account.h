// Runs a command as the user that --run-as names.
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

// A process that holds the shared logs open for a command that runs as another user. Programs open
// a log as /proc/PID/fd/N, which the kernel allows only if PID is a process of their own user.
struct log_holder {
    pid_t pid;
    int socket; // The holder exits when this is closed, so it cannot outlive us.
};

// It holds the logs that are open now, under the same numbers. Its user can read its memory, which
// is a copy of ours, so start it before reading anything that only root may know.
struct log_holder *log_holder_create(const struct account *account, GError **error);
void log_holder_destroy(struct log_holder *holder);
DEFINE_CLEANUP(log_holder)
