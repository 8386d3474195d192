#include "record/command/account.h"

#include "base/files.h"
#include "memlens/error.h"
#include "record/system/shared_log.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct account *account_create(const char *user, GError **error)
{
    guint64 number;
    const struct passwd *entry = getpwnam(user);
    if (!entry && g_ascii_string_to_unsigned(user, 10, 0, G_MAXUINT32, &number, NULL))
        entry = getpwuid((uid_t)number);
    if (!entry) {
        g_set_error(error, MEMLENS_ERROR, ERROR_USAGE, "there is no user '%s' for --run-as", user);
        return NULL;
    }
    if (geteuid() != 0 && entry->pw_uid != geteuid()) {
        g_set_error(error, MEMLENS_ERROR, ERROR_PERMISSION,
                    "only root may run a command as %s\n  run with sudo", user);
        return NULL;
    }
    struct account *account = g_new(struct account, 1);
    *account = (struct account){g_strdup(entry->pw_name), g_strdup(entry->pw_dir), entry->pw_uid,
                                entry->pw_gid};
    return account;
}

void account_destroy(struct account *account)
{
    g_free(account->name);
    g_free(account->home);
    g_free(account);
}

char **account_set_variables(const struct account *account, char **environment)
{
    environment = g_environ_setenv(environment, "HOME", account->home, true);
    environment = g_environ_setenv(environment, "USER", account->name, true);
    return g_environ_setenv(environment, "LOGNAME", account->name, true);
}

bool account_become(const struct account *account)
{
    if (geteuid() != 0) // Then we are that user already.
        return true;
    return initgroups(account->name, account->gid) == 0 &&
           setresgid(account->gid, account->gid, account->gid) == 0 &&
           setresuid(account->uid, account->uid, account->uid) == 0;
}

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
