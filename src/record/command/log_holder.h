// A process that holds the shared logs open for a command that runs as another user. Programs open
// a log as /proc/PID/fd/N, which the kernel allows only if PID is a process of their own user.
#pragma once

#include "record/command/account.h"

struct log_holder {
    pid_t pid;
    int socket; // The holder exits when this is closed, so it cannot outlive us.
};

// It holds the logs that are open now, under the same numbers. Its user can read its memory, which
// is a copy of ours, so start it before reading anything that only root may know.
struct log_holder *log_holder_create(const struct account *account, GError **error);
void log_holder_destroy(struct log_holder *holder);
DEFINE_CLEANUP(log_holder)
