// The user who ran us, who under sudo is not root.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct invoker {
    uid_t uid;
    gid_t gid;
    const char *home; // Valid until the next call. NULL if the user has none.
};

// False unless we run as root through sudo.
bool invoker_under_sudo(struct invoker *invoker);
