#include "record/command/signals.h"

#include "memlens/error.h"

#include <errno.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum response {
    CARRY_ON,
    FINISH,
    SUSPEND,
    RESUME,
};

static const struct handling {
    int number;
    enum response response;
    bool unless_ignored; // As by nohup. A blocked signal is never ignored, so it is left alone.
} handlings[] = {
    {SIGINT, FINISH},
    {SIGTERM, FINISH},
    {SIGQUIT, FINISH},
    {SIGHUP, FINISH, true},
    {SIGTSTP, SUSPEND, true},
    {SIGTTIN, SUSPEND, true},
    {SIGTTOU, SUSPEND, true}, // While it is blocked, our own messages cannot stop the job.
    {SIGCONT, RESUME},
    {SIGCHLD, CARRY_ON},
    {SIGPIPE, CARRY_ON}, // The write fails instead, as it does with the next.
    {SIGXFSZ, CARRY_ON},
    {SIGUSR1, CARRY_ON}, // Sent to the whole job, these two are meant for the command.
    {SIGUSR2, CARRY_ON},
};

// Whether memlens was started with SIGCHLD ignored. It stops ignoring it for good, but each command
// that it runs must start as the first did.
static bool ignored_children;

static bool is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

bool signals_open(struct signals *signals, GError **error)
{
    sigset_t mask;
    sigemptyset(&mask);
    for (size_t i = 0; i < G_N_ELEMENTS(handlings); i++) {
        if (!handlings[i].unless_ignored || !is_ignored(handlings[i].number))
            sigaddset(&mask, handlings[i].number);
    }
    *signals = (struct signals){.fd = signalfd(-1, &mask, SFD_NONBLOCK | SFD_CLOEXEC)};
    ignored_children |= is_ignored(SIGCHLD);
    if (signals->fd < 0)
        return FAIL(error, ERROR_SYSTEM, "cannot wait for signals: %s", g_strerror(errno));
    signal(SIGCHLD, SIG_DFL); // Otherwise the command's status is thrown away.
    sigprocmask(SIG_BLOCK, &mask, &signals->old_mask);
    return true;
}

void signals_close(struct signals *signals)
{
    signals_take(signals, false);
    close(signals->fd);
    sigprocmask(SIG_SETMASK, &signals->old_mask, NULL);
}

void signals_restore(const struct signals *signals)
{
    if (ignored_children)
        signal(SIGCHLD, SIG_IGN);
    sigprocmask(SIG_SETMASK, &signals->old_mask, NULL);
}

static enum response response_to(int number)
{
    for (size_t i = 0; i < G_N_ELEMENTS(handlings); i++) {
        if (handlings[i].number == number)
            return handlings[i].response;
    }
    return CARRY_ON;
}

void signals_take(struct signals *signals, bool command_runs)
{
    struct signalfd_siginfo info;
    while (read(signals->fd, &info, sizeof info) == sizeof info) {
        const int number = (int)info.ssi_signo;
        const enum response response = response_to(number);
        // A terminal signals the whole job, except that only a session's leader hears of a hang-up.
        const bool job_has_it =
            info.ssi_code == SI_KERNEL && (number != SIGHUP || getsid(0) != getpid());
        // Some commands survive the quit key: Java prints its threads. If it ends, so do we.
        const bool left_to_command = number == SIGQUIT && job_has_it && command_runs;
        if (response == SUSPEND || response == RESUME) {
            signals->suspend = response == SUSPEND ? number : 0;
        } else if (response == FINISH && !left_to_command) {
            signals->interrupted = true;
            signals->forward = job_has_it ? signals->forward : number;
        }
    }
}

void signals_suspend(struct signals *signals)
{
    if (!signals->suspend)
        return;
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, signals->suspend);
    raise(signals->suspend);
    signals->suspend = 0;
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}
