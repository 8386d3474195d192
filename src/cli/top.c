#include "base/files.h"
#include "cli/cli.h"
#include "cli/console.h"
#include "cli/record.h"
#include "cli/view.h"
#include "memlens/error.h"
#include "views/caveats.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define REFRESH_US 1000000
#define FIRST_REFRESH_US 300000
#define PIPE_SIZE (1 << 20)

struct top {
    struct view view;
    struct live live;
    struct console console;
    int64_t due;
    int pipe;        // From the recorder.
    GError *failure; // Of the terminal.
};

// The command would draw over the screen, so it gets no terminal.
G_GNUC_NORETURN static void run_recorder(struct record_request *request, int pipe)
{
    const int saved_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0),
              nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(nowhere, fd);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    request->pipe = pipe;
    GError *error = NULL;
    struct record_result result = {0};
    // If it fails after it has written something, the viewer reports the stream as cut short.
    if (recorder_run(host_create(NULL), request, NULL, &result, &error) ||
        (result.size && error->code != ERROR_COMMAND))
        _exit(STATUS_DONE);
    dup2(saved_stderr, STDERR_FILENO);
    _exit(cli_fail(error));
}

static bool open_console(struct top *top, struct session *session)
{
    top->live.session = session;
    return top->console.terminal || console_open(&top->console, &top->failure);
}

// New samples are dropped meanwhile.
static bool stays_still(const struct console *console)
{
    return console->screen.paused || console->screen.annotating;
}

static enum next_round on_round(void *context, struct session *session)
{
    struct top *top = context;
    struct console *console = &top->console;
    const bool first = !console->terminal;
    if (!open_console(top, session))
        return ROUND_NONE;
    const int64_t time = g_get_monotonic_time();
    if (time >= top->due && !stays_still(console)) {
        top->due = time + (first ? FIRST_REFRESH_US : REFRESH_US);
        live_release(&top->live);
        live_age(&top->live);
        console_refresh(console);
    }
    console_take_keys(console, false);
    return console->quit ? ROUND_NONE : stays_still(console) ? ROUND_SKIP : ROUND_READ;
}

static bool browse(struct top *top, struct session *session)
{
    if (!open_console(top, session))
        return false;
    top->console.screen.ended = top->live.forgets;
    for (console_refresh(&top->console); !top->console.quit;)
        console_take_keys(&top->console, true);
    return true;
}

// Returns the exit status. `recorder` is the process that writes to `paths[0]`, or 0 for files.
static int show(struct top *top, const char *const *paths, pid_t recorder)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(session_t) session = recorder ? session_create(paths, &top->view.request, &error)
                                            : view_session(&top->view, paths, &error);
    view_end_progress(&top->view);
    top->view.request.progress.show = NULL;
    int status = 0;
    if (recorder) {
        if (top->console.quit || !session)
            console_close(&top->console);
        close(top->pipe);
        kill(recorder, SIGTERM);
        waitpid(recorder, &status, 0);
    }
    const bool refused = WIFEXITED(status) && WEXITSTATUS(status);
    if (session && !refused && !top->console.quit && !top->failure)
        browse(top, session);
    console_close(&top->console);
    live_release(&top->live);
    if (refused)
        return WEXITSTATUS(status);
    if (top->failure || !session)
        return cli_fail(top->failure ?: error);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    caveats_add_warnings(session, session_largest_profile(session), NULL, warnings);
    cli_warn(warnings);
    return STATUS_DONE;
}

static int show_live(struct top *top, struct record_request *request)
{
    int ends[2] = {-1, -1};
    const pid_t recorder = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (recorder < 0) {
        g_autoptr(GError) error = g_error_new(MEMLENS_ERROR, ERROR_SYSTEM,
                                              "cannot start the recorder: %s", g_strerror(errno));
        return cli_fail(error);
    }
    close(ends[recorder ? 1 : 0]);
    if (!recorder)
        run_recorder(request, ends[1]);
    console_catch_signals();
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_SIZE);
    top->pipe = ends[0];
    top->view.request.round = on_round;
    top->view.request.context = top;
    g_autofree char *path = file_path_of(ends[0]);
    return show(top, (const char *[]){path, NULL}, recorder);
}

// The other options that top shares with record, such as -p, also serve as filters of a recording.
static bool says_how_to_sample(const struct record_options *record)
{
    return record->backend || record->period || record->ldlat || record->l3_miss_only ||
           record->delay || record->duration || record->request.cgroup || record->frequency ||
           record->load_period || record->store_period || record->raw || record->no_raw ||
           record->wait_all;
}

int cli_top(int argc, char **argv)
{
    struct top top = {0};
    top.console = (struct console){&top.live, &top.view.request.filter};
    g_auto(record_options_t) record = {0};
    g_autofree char *by = NULL, *sort = NULL;
    const GOptionEntry entries[] = {
        {"by", 0, 0, G_OPTION_ARG_STRING, &by, "Group by these at first (line)", "KEYS"},
        {"sort", 0, 0, G_OPTION_ARG_STRING, &sort, "Sort by this at first (share)", "COLUMN"},
        {"event", 0, 0, G_OPTION_ARG_FILENAME, &top.view.request.filter.event,
         "Only events whose name holds this", "TEXT"},
        {"ascii", 0, 0, G_OPTION_ARG_NONE, &top.view.ascii, "Draw with ASCII only", NULL},
        {0},
    };
    g_autoptr(GOptionContext) context =
        cli_context("[-- COMMAND... | FILE...]",
                    "Shows what waits for memory now: in a command, in processes, or by default in "
                    "the whole machine.\nGiven recordings, it browses those.",
                    "Examples:\n  sudo memlens top\n  memlens top -p 1234\n  memlens top -- "
                    "./app\n  memlens top memlens.data\n");
    cli_add_options(context, GROUP_OWN, entries);
    record_options_add_sampling(&record, context);
    view_add_filters(&top.view, context, true);
    view_add_symbol_options(&top.view, context);
    const bool has_command = g_strv_contains((const char *const *)argv, "--");
    g_option_context_set_strict_posix(context, has_command);
    g_autoptr(GError) error = NULL;
    bool done = cli_parse(context, &argc, &argv, &error);
    const bool browses = argc && !has_command;
    top.live.forgets = !browses;
    record.all |= !argc && !record.pids && !record.cpus && !record.request.cgroup;
    if (done && browses && says_how_to_sample(&record))
        done =
            FAIL(&error, ERROR_USAGE,
                 "a recording takes no options that say how to sample\n  put -- before a command");
    record.call_graph = view_wants_chains(&top.view, (char *[]){by, NULL});
    if (browses) {
        top.view.pids = g_steal_pointer(&record.pids);
        top.view.cpus = g_steal_pointer(&record.cpus);
        top.view.user = record.user;
        top.view.kernel = record.kernel;
    }
    done = done && view_finish(&top.view, &error) &&
           live_prepare(&top.live, &top.view.request, by, &error) &&
           (!sort || column_parse(sort, &top.live.sort, &error)) &&
           (browses || record_options_finish(&record, argv, &error)) && console_check(&error);
    top.console.screen.style.ascii = top.view.ascii;
    const int status = !done     ? cli_fail(error)
                       : browses ? show(&top, cli_recordings(argv), 0)
                                 : show_live(&top, &record.request);
    g_clear_error(&top.failure);
    live_clear(&top.live);
    view_clear(&top.view);
    return status;
}
