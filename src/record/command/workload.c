#include "record/command/workload.h"

#include "base/quantity.h"
#include "base/text.h"
#include "memlens/error.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIGNAL_STATUS_BASE 128
#define END_WAIT_NS (3 * NS_PER_SECOND)
// After this long, children get the signal even if their parent still runs.
#define PARENT_WAIT_NS (2 * NS_PER_SECOND)
#define END_POLL_US 5000
#define WAIT_POLL_NS NS_PER_SECOND // Only the command's own end wakes us.
#define NAMES_MAX 4

// GLib raises SIGTRAP when memory runs out.
static const int fatal_signals[] = {SIGBUS, SIGSEGV, SIGABRT, SIGTRAP, SIGILL, SIGFPE, SIGXCPU};
static struct sigaction old_actions[G_N_ELEMENTS(fatal_signals)];
static volatile pid_t guarded_command;

static void crash_guard_end(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(fatal_signals); i++)
        sigaction(fatal_signals[i], &old_actions[i], NULL);
}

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

// Keeps a recorder that has crashed from leaving before its command does. The shell would take the
// terminal back, and run what is typed for the command. A binary that is cut short while we unwind
// through it is enough for such a crash.
// So until crash_guard_end(), a fatal signal first waits for the command.
static void crash_guard_begin(pid_t command)
{
    guarded_command = command;
    for (size_t i = 0; i < G_N_ELEMENTS(fatal_signals); i++)
        sigaction(fatal_signals[i], &(struct sigaction){.sa_handler = on_crash}, &old_actions[i]);
}

G_GNUC_NORETURN static void run_child(char *const *command, char *const *environment,
                                      const int streams[3], const struct account *account,
                                      const struct signals *signals, int gate)
{
    char go;
    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1) {
        signals_restore(signals);
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
            if (streams[fd])
                dup2(streams[fd], fd);
        }
        if (!account || account_become(account))
            execvpe(command[0], command, environment);
        const int failure = errno;
        send(gate, &failure, sizeof failure, MSG_NOSIGNAL);
    }
    _exit(EXIT_FAILURE);
}

struct workload *workload_create(char *const *command, char *const *environment,
                                 const int streams[3], const struct account *account,
                                 const struct signals *signals, GError **error)
{
    int ends[2] = {-1, -1};
    const pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    const int failure = errno;
    close(ends[pid == 0 ? 0 : 1]);
    if (pid == 0)
        run_child(command, environment, streams, account, signals, ends[1]);
    if (pid < 0) {
        close(ends[0]);
        g_set_error(error, MEMLENS_ERROR, ERROR_COMMAND, "cannot start %s: %s", command[0],
                    g_strerror(failure));
        return NULL;
    }
    struct workload *workload = g_new(struct workload, 1);
    *workload = (struct workload){
        .pid = pid, .name = command[0], .gate = ends[0], .descendants = descendants_create(pid)};
    return workload;
}

void workload_destroy(struct workload *workload)
{
    if (workload->gate >= 0) {
        close(workload->gate);
        waitpid(workload->pid, NULL, 0);
    } else {
        crash_guard_end();
    }
    descendants_destroy(workload->descendants);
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
    crash_guard_begin(workload->pid);
    return true;
}

bool workload_has_ended(struct workload *workload)
{
    siginfo_t child = {0};
    if (!workload->ended &&
        (waitid(P_PID, (id_t)workload->pid, &child, WEXITED | WNOHANG | WNOWAIT) < 0 ||
         child.si_pid)) {
        workload->ended = true;
        workload->status =
            child.si_status +
            (child.si_code == CLD_KILLED || child.si_code == CLD_DUMPED ? SIGNAL_STATUS_BASE : 0);
    }
    return workload->ended;
}

void workload_reap(struct workload *workload)
{
    if (!workload->reaped && workload_has_ended(workload))
        workload->reaped = waitpid(workload->pid, NULL, 0) != 0;
}

bool workload_wait(struct workload *workload, struct signals *signals, bool wait_all,
                   uint64_t deadline)
{
    for (;;) {
        signals_take(signals, !workload->ended);
        if (signals->forward)
            return false;
        signals_suspend(signals);
        workload_reap(workload);
        // There are no fork records any more, so children must be found while their parents live.
        g_autoptr(GArray) left =
            wait_all && !signals->interrupted ? descendants_list(workload->descendants) : NULL;
        if (workload->ended && !(left && left->len))
            return true;
        const uint64_t time = now_in_ns();
        if (time >= deadline)
            return false;
        poll(&(struct pollfd){signals->fd, POLLIN, 0}, 1,
             (int)(MIN(deadline - time, WAIT_POLL_NS) / NS_PER_MS) + 1);
    }
}

// Signals those whose turn has come, and adds them to `signalled`. Returns whether any is left to
// wait for.
static bool signal_descendants(struct workload *workload, int signal, bool daemons_too,
                               bool parents_first, GHashTable *signalled)
{
    g_autoptr(GArray) list = descendants_list(workload->descendants);
    const struct proc_stat *processes = (const void *)list->data;
    g_autoptr(GHashTable) to_end = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < list->len; i++) {
        if (daemons_too || processes[i].session == getsid(0) || processes[i].pid == workload->pid)
            g_hash_table_add(to_end, GINT_TO_POINTER(processes[i].pid));
    }
    for (guint i = 0; i < list->len; i++) {
        const struct proc_stat *process = &processes[i];
        if (!g_hash_table_contains(to_end, GINT_TO_POINTER(process->pid)) ||
            (parents_first && g_hash_table_contains(to_end, GINT_TO_POINTER(process->parent))))
            continue;
        if (g_hash_table_add(signalled, GINT_TO_POINTER(process->pid)))
            kill(process->pid, signal);
        if (process->stopped)
            kill(process->pid, SIGCONT);
    }
    return g_hash_table_size(to_end) > 0;
}

void workload_end(struct workload *workload, int signal, bool daemons_too)
{
    g_autoptr(GHashTable) signalled = g_hash_table_new(NULL, NULL);
    // Only now do we adopt orphans, to reap them: the init of a container may never do so.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    // Children must be found while their parent lives.
    g_array_unref(descendants_list(workload->descendants));
    if (!workload_has_ended(workload)) {
        kill(workload->pid, signal);
        g_hash_table_add(signalled, GINT_TO_POINTER(workload->pid));
    }
    const uint64_t begin = now_in_ns();
    for (uint64_t waited = 0; waited < END_WAIT_NS; waited = now_in_ns() - begin) {
        const bool left =
            signal_descendants(workload, signal, daemons_too, waited < PARENT_WAIT_NS, signalled);
        workload_reap(workload);
        if (workload->ended && !left)
            break;
        g_usleep(END_POLL_US + waited / 10000); // Reading /proc is not cheap.
    }
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    while (workload->ended && waitpid(-1, NULL, WNOHANG) > 0) {
    }
}

char *workload_name_survivors(struct workload *workload)
{
    g_autoptr(GArray) list = descendants_list(workload->descendants);
    if (!list->len)
        return NULL;
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < MIN(list->len, NAMES_MAX); i++) {
        const struct proc_stat *process = &g_array_index(list, struct proc_stat, i);
        g_autofree char *name = text_printable(process->name, false);
        g_string_append_printf(text, "%s%s (%d)", i ? ", " : "", name, process->pid);
    }
    if (list->len > NAMES_MAX)
        g_string_append_printf(text, " and %u more", list->len - NAMES_MAX);
    return g_string_free(text, false);
}
