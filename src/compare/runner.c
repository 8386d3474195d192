#include "compare/runner.h"

#include "memlens/error.h"
#include "record/command/workload.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MESSAGE_BYTES_MAX 2000
#define MESSAGE_LINES_MAX 10

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
static volatile sig_atomic_t signalled;

struct runner {
    struct record_request request;
    struct host *host;
    void (*say)(const char *line);
    int null;     // /dev/null.
    int messages; // A file without a name, for standard error. -1 if output is shown.
    bool interrupted;
    struct sigaction old_actions[G_N_ELEMENTS(ending_signals)];
};

static void on_signal(G_GNUC_UNUSED int number)
{
    signalled = true;
}

// A command of another user must be able to open it again, as /dev/stderr.
static int open_messages(GError **error)
{
    g_autofree char *path = NULL;
    const int fd = g_file_open_tmp("memlens-XXXXXX", &path, error);
    if (fd >= 0) {
        unlink(path);
        fchmod(fd, 0622);
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        fcntl(fd, F_SETFL, O_APPEND);
    }
    return fd;
}

struct runner *runner_create(const struct record_request *request, bool shows_output,
                             void (*say)(const char *line), GError **error)
{
    const int messages = shows_output ? -1 : open_messages(error);
    if (!shows_output && messages < 0)
        return NULL;
    struct runner *runner = g_new(struct runner, 1);
    *runner = (struct runner){*request, host_create(NULL), say,
                              open("/dev/null", O_RDWR | O_CLOEXEC), messages};
    runner->request.streams[STDIN_FILENO] = runner->null;
    if (!shows_output) {
        runner->request.streams[STDOUT_FILENO] = runner->null;
        runner->request.streams[STDERR_FILENO] = messages;
    }
    // One that is ignored, as under nohup, must stay so for the commands too.
    for (size_t i = 0; i < G_N_ELEMENTS(ending_signals); i++) {
        sigaction(ending_signals[i], NULL, &runner->old_actions[i]);
        if (runner->old_actions[i].sa_handler != SIG_IGN)
            sigaction(ending_signals[i],
                      &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    }
    return runner;
}

void runner_destroy(struct runner *runner)
{
    for (size_t i = 0; i < G_N_ELEMENTS(ending_signals); i++)
        sigaction(ending_signals[i], &runner->old_actions[i], NULL);
    if (runner->messages >= 0)
        close(runner->messages);
    close(runner->null);
    host_destroy(runner->host);
    g_free(runner);
}

bool runner_was_interrupted(const struct runner *runner)
{
    return runner->interrupted || signalled;
}

// The last lines that the command wrote to standard error, each as a further line of a message.
static char *last_messages(const struct runner *runner)
{
    char bytes[MESSAGE_BYTES_MAX + 1] = {0};
    const off_t size = runner->messages >= 0 ? lseek(runner->messages, 0, SEEK_END) : 0;
    if (size <= 0 ||
        pread(runner->messages, bytes, MESSAGE_BYTES_MAX, MAX(size - MESSAGE_BYTES_MAX, 0)) <= 0)
        return g_strdup(runner->messages >= 0 ? "\n  to see what it printed, pass --show-output"
                                              : "");
    g_auto(GStrv) lines = g_strsplit(g_strchomp(bytes), "\n", 0);
    const guint count = g_strv_length(lines);
    g_autofree char *last = g_strjoinv("\n  ", lines + count - MIN(count, MESSAGE_LINES_MAX));
    return g_strconcat("\n  ", last, NULL);
}

static bool check_status(const struct runner *runner, const char *name, int status, GError **error)
{
    if (status != 0 && !runner_was_interrupted(runner)) {
        g_autofree char *messages = last_messages(runner);
        return FAIL(error, ERROR_SYSTEM, "'%s' failed with status %d%s", name, status, messages);
    }
    return runner->messages < 0 || ftruncate(runner->messages, 0) == 0 ||
           FAIL(error, ERROR_SYSTEM, "cannot empty a temporary file: %s", g_strerror(errno));
}

// Returns its status.
static int wait_for(struct workload *workload, struct signals *signals)
{
    if (!workload_wait(workload, signals, false, UINT64_MAX))
        workload_end(workload, signals->forward, false);
    return workload->status;
}

bool runner_run(struct runner *runner, const char *name, char **command, GError **error)
{
    if (runner_was_interrupted(runner))
        return true;
    const char *user = runner->request.run_as;
    g_autoptr(account_t) account = user ? account_create(user, error) : NULL;
    struct signals signals;
    if ((user && !account) || !signals_open(&signals, error))
        return false;
    g_auto(GStrv) environment =
        account ? account_set_variables(account, g_get_environ()) : g_get_environ();
    struct workload *workload =
        workload_create(command, environment, runner->request.streams, account, &signals, error);
    const bool started = workload && workload_start(workload, error);
    const int status = started ? wait_for(workload, &signals) : 0;
    g_clear_pointer(&workload, workload_destroy);
    signals_close(&signals);
    runner->interrupted |= signals.interrupted;
    return started && check_status(runner, name, status, error);
}

bool runner_record(struct runner *runner, const char *name, char **command, const char *path,
                   uint64_t *elapsed, GError **error)
{
    if (runner_was_interrupted(runner))
        return true;
    struct record_request request = runner->request;
    request.command = command;
    request.measures_elapsed = true;
    request.output = UNCONST(path);
    struct record_result result = {0};
    const bool done = recorder_run(runner->host, &request, runner->say, &result, error);
    runner->say = NULL;
    runner->interrupted |= result.interrupted;
    *elapsed = MAX(result.elapsed, 1);
    if (done && result.cut_short)
        return FAIL(error, ERROR_SYSTEM,
                    "the recording of '%s' stopped before it did, so its time is not known\n  "
                    "raise --duration or --max-size, or leave them out",
                    name);
    return done && check_status(runner, name, result.status, error);
}
