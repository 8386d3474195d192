#include "record/workload.h"

#include "memlens/error.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIGNAL_STATUS_BASE 128
#define END_WAIT_US 3000000
#define END_POLL_US 2000

G_GNUC_NORETURN static void run_child(char *const *command, char *const *environment,
                                      const sigset_t *mask, int gate)
{
    char go;
    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1) {
        sigprocmask(SIG_SETMASK, mask, NULL);
        execvpe(command[0], command, environment);
        const int failure = errno;
        send(gate, &failure, sizeof failure, MSG_NOSIGNAL);
    }
    _exit(EXIT_FAILURE);
}

struct workload *workload_create(char *const *command, char *const *environment,
                                 const sigset_t *mask, GError **error)
{
    int ends[2] = {-1, -1};
    const pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    const int failure = errno;
    close(ends[pid == 0 ? 0 : 1]);
    if (pid == 0)
        run_child(command, environment, mask, ends[1]);
    if (pid < 0) {
        close(ends[0]);
        g_set_error(error, MEMLENS_ERROR, ERROR_COMMAND, "cannot start %s: %s", command[0],
                    g_strerror(failure));
        return NULL;
    }
    struct workload *workload = g_new(struct workload, 1);
    *workload = (struct workload){.pid = pid, .name = command[0], .gate = ends[0]};
    return workload;
}

void workload_destroy(struct workload *workload)
{
    if (workload->gate >= 0) {
        close(workload->gate);
        waitpid(workload->pid, NULL, 0);
    }
    g_free(workload);
}

bool workload_start(struct workload *workload, GError **error)
{
    int failure = 0;
    send(workload->gate, "", 1, MSG_NOSIGNAL);
    if (TEMP_FAILURE_RETRY(read(workload->gate, &failure, sizeof failure)) > 0)
        return FAIL(error, ERROR_COMMAND, "cannot start %s: %s", workload->name,
                    g_strerror(failure));
    close(workload->gate);
    workload->gate = -1;
    return true;
}

bool workload_has_ended(struct workload *workload)
{
    int status = 0;
    if (!workload->ended && waitpid(workload->pid, &status, WNOHANG) != 0) {
        workload->ended = true;
        workload->status =
            WIFSIGNALED(status) ? SIGNAL_STATUS_BASE + WTERMSIG(status) : WEXITSTATUS(status);
    }
    return workload->ended;
}

void workload_end(struct workload *workload, int signal)
{
    if (signal && !workload_has_ended(workload))
        kill(workload->pid, signal);
    for (unsigned waited = 0; !workload_has_ended(workload) && waited < END_WAIT_US;
         waited += END_POLL_US)
        g_usleep(END_POLL_US);
}
