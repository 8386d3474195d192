#include "record/command/log_holder.h"

#include "base/files.h"
#include "memlens/error.h"
#include "record/system/shared_log.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// Sends an errno, or 0 once the logs can be opened.
G_GNUC_NORETURN static void hold_logs(const struct account *account, int socket)
{
    g_auto(GStrv) names = file_list("/proc/self/fd");
    for (char **name = names; *name; name++) {
        const int fd = (int)g_ascii_strtoll(*name, NULL, 10);
        if (fd != socket && !shared_log_is_descriptor(fd))
            close(fd);
    }
    // After a change of user, /proc/PID/fd stays root's until the process is made dumpable.
    int failure = *names && account_become(account) && prctl(PR_SET_DUMPABLE, 1) == 0 ? 0 : errno;
    send(socket, &failure, sizeof failure, MSG_NOSIGNAL);
    TEMP_FAILURE_RETRY(read(socket, &failure, sizeof failure));
    _exit(EXIT_SUCCESS);
}

struct log_holder *log_holder_create(const struct account *account, GError **error)
{
    int ends[2] = {-1, -1};
    const pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid == 0)
        hold_logs(account, ends[1]);
    int failure = pid < 0 ? errno : ESRCH;
    close(ends[1]);
    g_autoptr(log_holder_t) holder = g_new(struct log_holder, 1);
    *holder = (struct log_holder){pid, ends[0]};
    if (pid > 0)
        TEMP_FAILURE_RETRY(read(holder->socket, &failure, sizeof failure));
    if (!failure)
        return g_steal_pointer(&holder);
    g_set_error(error, MEMLENS_ERROR, ERROR_COMMAND, "cannot run a command as %s: %s",
                account->name, g_strerror(failure));
    return NULL;
}

void log_holder_destroy(struct log_holder *holder)
{
    close(holder->socket);
    if (holder->pid > 0) {
        kill(holder->pid, SIGKILL); // Its user may have stopped it.
        waitpid(holder->pid, NULL, 0);
    }
    g_free(holder);
}
