// The recorder's signals. They are blocked and read from a descriptor, so that none can end the
// recorder before its file is finished.
#pragma once

#include <glib.h>
#include <signal.h>
#include <stdbool.h>

struct signals {
    int fd; // It can be read when a signal has come.
    sigset_t old_mask;
    bool interrupted; // The recording is to end.
    int forward;      // Then the signal to pass on to the command, or 0 if it has it already.
    int suspend;      // A signal of job control that is still to be obeyed, or 0.
};

bool signals_open(struct signals *signals, GError **error);
void signals_close(struct signals *signals);

// Gives this process the signals that we were started with. For a child, before its exec.
void signals_restore(const struct signals *signals);

// Takes those that have come. Does not wait.
void signals_take(struct signals *signals, bool command_runs);

// Stops this process as `suspend` would have, if it is set, and returns when it is continued.
void signals_suspend(struct signals *signals);
