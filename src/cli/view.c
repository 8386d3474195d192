#include "cli/view.h"

#include "cli/cli.h"
#include "memlens/error.h"
#include "symbolize/common/finder.h"
#include "views/caveats.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define PROGRESS_DELAY_US 300000
#define PROGRESS_INTERVAL_US 100000
#define WIDTH_MAX 10000

#define LIST G_OPTION_ARG_FILENAME_ARRAY // Unlike a string, it is taken as it is in any locale.

void view_clear(struct view *view)
{
    struct symbol_options *symbols = &view->request.symbols;
    char **lists[] = {view->pids,
                      view->cpus,
                      view->ops,
                      view->levels,
                      view->times,
                      symbols->vmlinux,
                      symbols->kallsyms,
                      symbols->roots,
                      symbols->debug_directories,
                      symbols->source_directories,
                      symbols->own};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_strfreev(lists[i]);
    filter_clear(&view->request.filter);
    g_free(view->output);
    g_free(view->threads);
    g_free(view->unit);
    g_free(view->ghz);
}

void view_add_filters(struct view *view, GOptionContext *context, bool recording)
{
    struct filter *filter = &view->request.filter;
    const GOptionEntry always[] = {
        {"comm", 0, 0, LIST, &filter->comms, "Only threads or processes of this name", "NAME"},
        {"image", 0, 0, LIST, &filter->images, "Only this program, library or module", "NAME"},
        {"function", 0, 0, LIST, &filter->functions, "Only this function; names may hold * and ?",
         "NAME"},
        {"under", 0, 0, LIST, &filter->under, "Only this function, and all that it calls", "NAME"},
        {"type", 0, 0, LIST, &filter->types, "Only accesses to this type, such as a struct",
         "NAME"},
        {"object", 0, 0, LIST, &filter->objects, "Only this variable, allocation or mapping",
         "NAME"},
        {"region", 0, 0, LIST, &filter->regions, "Only within this marked region", "NAME"},
        {"op", 0, 0, LIST, &view->ops, "Only load or store", "OP"},
        {"level", 0, 0, LIST, &view->levels, "Only what this served: l1, l2, l3, dram, remote...",
         "LEVEL"},
        {"time", 0, 0, LIST, &view->times, "Only this span of seconds, such as 1.5-3", "SPAN"},
        {0},
    };
    const GOptionEntry when_reading[] = {
        {"pid", 0, 0, LIST, &view->pids, "Only these processes", "PIDS"},
        {"cpu", 0, 0, LIST, &view->cpus, "Only these CPUs, such as 0-3,8", "CPUS"},
        {"user", 0, 0, G_OPTION_ARG_NONE, &view->user, "Only user code", NULL},
        {"kernel", 0, 0, G_OPTION_ARG_NONE, &view->kernel, "Only kernel code", NULL},
        {"threads", 0, 0, G_OPTION_ARG_STRING, &view->threads,
         "Read with at most this many threads (4)", "N"},
        {"event", 0, 0, G_OPTION_ARG_FILENAME, &filter->event, "Only events whose name holds this",
         "TEXT"},
        {0},
    };
    const GOptionEntry units[] = {
        {"unit", 0, 0, G_OPTION_ARG_STRING, &view->unit, "The unit of latencies: cycles or ns",
         "UNIT"},
        {"ghz", 0, 0, G_OPTION_ARG_STRING, &view->ghz,
         "Show ns at this clock rate, and not at the measured one", "RATE"},
        {0},
    };
    cli_add_options(context, GROUP_OUTPUT, units);
    cli_add_options(context, GROUP_FILTERS, always);
    if (!recording)
        cli_add_options(context, GROUP_FILTERS, when_reading);
}

void view_add_symbol_options(struct view *view, GOptionContext *context)
{
    struct symbol_options *symbols = &view->request.symbols;
    const GOptionEntry entries[] = {
        {"vmlinux", 0, 0, LIST, &symbols->vmlinux, "The kernel, with debug information", "FILE"},
        {"kallsyms", 0, 0, LIST, &symbols->kallsyms,
         "A copy of /proc/kallsyms from the recorded boot", "FILE"},
        {"symfs", 0, 0, LIST, &symbols->roots, "Look for the recorded paths under this folder",
         "DIR"},
        {"debug-dir", 0, 0, LIST, &symbols->debug_directories, "A folder like /usr/lib/debug",
         "DIR"},
        {"source-dir", 0, 0, LIST, &symbols->source_directories, "Where source files have moved to",
         "DIR"},
        {"own", 0, 0, LIST, &symbols->own,
         "The sources or images that are yours; !GLOB leaves some out", "GLOB"},
        {"debuginfod", 0, 0, G_OPTION_ARG_NONE, &view->debuginfod,
         "Fetch what is missing from $DEBUGINFOD_URLS", NULL},
        {0},
    };
    cli_add_options(context, GROUP_SYMBOLS, entries);
}

bool view_wants_chains(const struct view *view, char *const *by)
{
    struct keys keys = {0};
    for (; by && *by; by++)
        keys_add(&keys, *by, NULL);
    return view->request.filter.under || keys_read_chains(&keys);
}

static bool add_numbers(GArray **ranges, char *const *texts, GError **error)
{
    for (; texts && *texts; texts++) {
        if (!ranges_parse(ranges, *texts, UINT32_MAX, error))
            return false;
    }
    return true;
}

static bool add_each(struct filter *filter, char *const *texts,
                     bool (*add)(struct filter *, const char *, GError **), GError **error)
{
    for (; texts && *texts; texts++) {
        if (!add(filter, *texts, error))
            return false;
    }
    return true;
}

// A mistyped path must not pass for a file that did not match.
static bool check_paths(char *const *paths, bool folders, GError **error)
{
    for (; paths && *paths; paths++) {
        if (access(*paths, R_OK) < 0)
            return FAIL(error, ERROR_SYSTEM, "cannot read %s: %s", *paths, g_strerror(errno));
        if (g_file_test(*paths, G_FILE_TEST_IS_DIR) != folders)
            return FAIL(error, ERROR_USAGE,
                        folders ? "%s is a file, where a folder is needed"
                                : "%s is a folder, where a file is needed",
                        *paths);
    }
    return true;
}

bool view_finish(struct view *view, GError **error)
{
    struct filter *filter = &view->request.filter;
    struct symbol_options *symbols = &view->request.symbols;
    filter->user = view->user;
    filter->kernel = view->kernel;
    symbols->debuginfod = view->debuginfod;
    uint64_t threads = 0;
    if (!cli_parse_number("--threads", view->threads, 1, UINT16_MAX, &threads, error))
        return false;
    view->request.threads = (unsigned)threads;
    return unit_request_parse(view->unit, view->ghz, &view->request.unit, error) &&
           add_numbers(&filter->pids, view->pids, error) &&
           add_numbers(&filter->cpus, view->cpus, error) &&
           add_each(filter, view->ops, filter_add_ops, error) &&
           add_each(filter, view->levels, filter_add_levels, error) &&
           add_each(filter, view->times, filter_add_time, error) &&
           check_paths(symbols->vmlinux, false, error) &&
           check_paths(symbols->kallsyms, false, error) &&
           check_paths(symbols->roots, true, error) &&
           check_paths(symbols->debug_directories, true, error) &&
           check_paths(symbols->source_directories, true, error) &&
           (!view->debuginfod || finder_check_debuginfod(error));
}

void view_add_timeline(struct view *view, unsigned most)
{
    view->timeline.most = most;
    view->timeline.start = filter_first_time(&view->request.filter);
    collections_add(&view->request.collections, &timeline_collector, &view->timeline);
}

static void show_progress(void *context, const char *stage, uint64_t done, uint64_t total)
{
    struct view *view = context;
    const int64_t time = g_get_monotonic_time();
    if (time < view->progress_due)
        return;
    view->progress_due = time + PROGRESS_INTERVAL_US;
    view->progress_shown = true;
    if (total)
        fprintf(stderr, "\r%s: %.0f%%\033[K", stage, 100 * (double)done / (double)total);
    else
        fprintf(stderr, "\r%s: %.0f MB\033[K", stage, (double)done / 1e6);
}

struct session *view_session_with(struct view *view, struct session_request *request,
                                  const char *const *paths, GError **error)
{
    if (cli_can_rewrite_line()) {
        request->progress = (struct progress){show_progress, view};
        view->progress_due = g_get_monotonic_time() + PROGRESS_DELAY_US;
    }
    for (const char *const *path = paths; *path; path++) {
        if (!cli_check_distinct(*path, view->output, error))
            return NULL;
    }
    return session_create(paths, request, error);
}

struct session *view_session(struct view *view, const char *const *paths, GError **error)
{
    return view_session_with(view, &view->request, paths, error);
}

void view_warn(void *const *sessions, const struct view_input *runs, size_t count)
{
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    for (size_t run = 0; run < count; run++) {
        caveats_add_warnings(sessions[run], runs[run].profile, NULL, warnings);
        caveats_add_too_few(runs[run].profile, warnings);
    }
    caveats_add_one_pmu(sessions[0], warnings);
    cli_warn(warnings);
}

void view_end_progress(struct view *view)
{
    if (view->progress_shown)
        fputs("\r\033[K", stderr);
    view->progress_shown = false;
}

struct style view_style(const struct view *view)
{
    const bool terminal =
        (!view->output || g_str_equal(view->output, "-")) && isatty(STDOUT_FILENO);
    struct winsize size = {0};
    guint64 width = ANY_WIDTH;
    if (!g_ascii_string_to_unsigned(g_getenv("COLUMNS") ?: "", 10, 1, WIDTH_MAX, &width, NULL) &&
        terminal)
        width = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
    const char *no_color = g_getenv("NO_COLOR");
    return (struct style){
        .width = (unsigned)width,
        .ascii = view->ascii,
        .color = terminal && !(no_color && *no_color) && g_strcmp0(g_getenv("TERM"), "dumb") != 0,
    };
}
