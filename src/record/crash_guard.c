#include "record/crash_guard.h"

#include <glib.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

// GLib raises SIGTRAP when memory runs out.
static const int fatal_signals[] = {SIGBUS, SIGSEGV, SIGABRT, SIGTRAP, SIGILL, SIGFPE, SIGXCPU};
static struct sigaction old_actions[G_N_ELEMENTS(fatal_signals)];
static volatile pid_t guarded_command;

static void on_crash(int number)
{
    static const char message[] = "memlens: the recorder has failed; the command is not affected\n";
    G_GNUC_UNUSED const ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
    // Nothing reads the recorder's signals any more, so let those act that end or suspend a job.
    sigset_t unblocked;
    sigemptyset(&unblocked);
    sigaddset(&unblocked, SIGTERM);
    sigaddset(&unblocked, SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &unblocked, NULL);
    TEMP_FAILURE_RETRY(waitpid(guarded_command, NULL, 0));
    crash_guard_end();
    raise(number);
}

void crash_guard_begin(pid_t command)
{
    guarded_command = command;
    for (size_t i = 0; i < G_N_ELEMENTS(fatal_signals); i++)
        sigaction(fatal_signals[i], &(struct sigaction){.sa_handler = on_crash}, &old_actions[i]);
}

void crash_guard_end(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(fatal_signals); i++)
        sigaction(fatal_signals[i], &old_actions[i], NULL);
}
