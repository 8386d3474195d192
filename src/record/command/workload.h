// The command that is recorded. It is made early and held before its exec, so that events can be
// opened on it, and so that it keeps the limits and signals that we were given.
#pragma once

#include "record/command/account.h"
#include "record/command/descendants.h"
#include "record/command/signals.h"

struct workload {
    pid_t pid;
    const char *name;
    int gate; // -1 once the command is released to exec.
    bool ended, reaped;
    int status; // As a shell gives it.
    struct descendants *descendants;
};

// `streams` is as in struct record_request. `account` is the user to run it as, or NULL.
struct workload *workload_create(char *const *command, char *const *environment,
                                 const int streams[3], const struct account *account,
                                 const struct signals *signals, GError **error);
void workload_destroy(struct workload *workload);

// Returns once the exec has succeeded. Otherwise fails with ERROR_COMMAND.
bool workload_start(struct workload *workload, GError **error);

// Does not wait. /proc still tells of a command that has ended, until workload_reap().
bool workload_has_ended(struct workload *workload);
void workload_reap(struct workload *workload);

// Waits until the command has ended, and with `wait_all` also what it started, unless Ctrl-C is
// pressed. Returns false if `deadline` comes first, or a signal that is to be passed on.
bool workload_wait(struct workload *workload, struct signals *signals, bool wait_all,
                   uint64_t deadline);

// Ends the command and what it has started, and waits a few seconds at most. Parents get the signal
// first, so that they can shut their children down in their own way. Processes that have left our
// session, as daemons do, get it only with `daemons_too`.
void workload_end(struct workload *workload, int signal, bool daemons_too);

// Such as "nginx (812), nginx (813) and 6 more". NULL if none of its processes runs.
char *workload_name_survivors(struct workload *workload);
