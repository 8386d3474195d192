// The user who ran us, who under sudo is not root.
#pragma once

#include "memlens/cleanup.h"

#include <stdbool.h>
#include <sys/types.h>

struct invoker {
    uid_t uid;
    gid_t gid;
    const char *name, *home; // Valid until the next call. NULL if the user has no account.
};

// False unless we run as root through sudo.
bool invoker_under_sudo(struct invoker *invoker);

// Under sudo, gives a file or folder to the invoking user. `fd` may be an O_PATH descriptor.
void invoker_give(int fd);

// While one of these exists, this thread opens and creates files as the invoking user, with that
// user's groups and without root's rights. They may be nested.
struct invoker_access;

// NULL unless we run under sudo.
struct invoker_access *invoker_access_create(void);
void invoker_access_destroy(struct invoker_access *access);
DEFINE_CLEANUP(invoker_access)
