#include "cli/diff_options.h"

#include "cli/cli.h"
#include "memlens/error.h"

void diff_options_clear(struct diff_options *diff)
{
    g_strfreev(diff->paths);
    g_strfreev(diff->later_times);
    g_free(diff->work_text);
    if (diff->windows)
        g_clear_pointer(&diff->later.filter.times, g_array_unref);
}

void diff_options_add(struct diff_options *diff, GOptionContext *context, char **argv)
{
    const GOptionEntry entries[] = {
        {"vs-time", 0, 0, G_OPTION_ARG_STRING_ARRAY, &diff->later_times,
         "Compare the span of --time with this one", "SPAN"},
        {"work", 0, 0, G_OPTION_ARG_STRING, &diff->work_text,
         "The work that a run of each side did", "BEFORE,AFTER"},
        {0},
    };
    cli_add_options(context, GROUP_OWN, entries);
    // The option parser would lose the place of --vs among the files, so it becomes an empty
    // operand.
    for (; *argv && !g_str_equal(*argv, "--"); argv++) {
        if (g_str_equal(*argv, "--vs"))
            **argv = '\0';
    }
}

static bool parse_work(const char *text, double work[SIDES], GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text ?: "1,1", ",", 0);
    for (enum side side = BEFORE; side < SIDES; side++) {
        char *end = NULL;
        work[side] = g_strv_length(parts) == SIDES ? g_ascii_strtod(parts[side], &end) : 0;
        if (!end || *end || !(work[side] > 1e-30 && work[side] < 1e30))
            return FAIL(error, ERROR_USAGE, "--work takes two numbers above 0, such as 1200,950");
    }
    return true;
}

static bool split(struct diff_options *diff, char *const *operands, bool pairs, GError **error)
{
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
    enum side side = BEFORE;
    for (unsigned copy = 0;
         copy < (diff->windows && !g_strv_contains((const char *const *)operands, "") ? 2 : 1);
         copy++) {
        side += copy;
        for (const char *const *each = cli_recordings(operands); *each && side < SIDES; each++) {
            if (**each) {
                g_strv_builder_add(paths, *each);
                diff->runs[side]++;
            } else { // This was --vs.
                side++;
            }
        }
    }
    diff->paths = g_strv_builder_end(paths);
    if (side == BEFORE) {
        const size_t before = pairs && diff->runs[BEFORE] == SIDES;
        diff->runs[AFTER] = diff->runs[BEFORE] - before;
        diff->runs[BEFORE] = before;
        return true;
    }
    return (side == AFTER && diff->runs[BEFORE] && diff->runs[AFTER]) ||
           FAIL(error, ERROR_USAGE, "--vs must stand once, with recordings on both sides");
}

bool diff_options_finish(struct diff_options *diff, const struct view *view, char *const *operands,
                         bool pairs, GError **error)
{
    diff->later = view->request;
    diff->windows = diff->later_times;
    if (diff->windows)
        diff->later.filter.times = NULL;
    if (diff->windows && !view->times)
        return FAIL(error, ERROR_USAGE, "--vs-time needs a --time to compare with");
    for (char **span = diff->later_times; span && *span; span++) {
        if (!filter_add_time(&diff->later.filter, *span, error))
            return false;
    }
    return split(diff, operands, pairs, error) && parse_work(diff->work_text, diff->work, error);
}

GPtrArray *diff_options_sessions(struct diff_options *diff, struct view *view, bool merged,
                                 GError **error)
{
    g_autoptr(GPtrArray) sessions = g_ptr_array_new_with_free_func((GDestroyNotify)session_destroy);
    char **next = diff->paths;
    for (enum side side = BEFORE; side < SIDES; side++) {
        double seconds = 0;
        const size_t step = merged ? diff->runs[side] : 1;
        for (size_t run = 0; run < diff->runs[side]; run += step, next += step) {
            g_autofree const char **paths = g_memdup2(next, (step + 1) * sizeof *next);
            paths[step] = NULL;
            struct session *session = view_session_with(
                view, side == AFTER ? &diff->later : &view->request, paths, error);
            view_end_progress(view);
            if (!session)
                return NULL;
            g_ptr_array_add(sessions, session);
            seconds += session->seconds;
        }
        const double runs = (double)MAX(diff->runs[side], 1);
        if (diff->windows && !diff->work_text && (diff->work[side] = seconds / runs) == 0) {
            g_set_error(error, MEMLENS_ERROR, ERROR_FORMAT, "%s ends before the span of %s begins",
                        next[-1], side == AFTER ? "--vs-time" : "--time");
            return NULL;
        }
        diff->work[side] *= merged ? runs : 1;
    }
    return g_steal_pointer(&sessions);
}
