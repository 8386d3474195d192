#include "cli/cli.h"
#include "cli/diff_options.h"
#include "memlens/error.h"

static bool compare(struct table_options *options, struct diff_options *diff, int *status,
                    GError **error)
{
    if (!diff->request.design.runs[BEFORE])
        return FAIL(error, ERROR_USAGE,
                    "give two recordings, or several with --vs between the sides\n  memlens diff "
                    "A1 A2 A3 --vs B1 B2 B3");
    g_autoptr(GPtrArray) sessions = diff_options_sessions(diff, &options->view, false, error);
    diff->request.top = options->top;
    g_autoptr(GPtrArray) comparisons =
        sessions ? comparisons_create(sessions, &diff->request, error) : NULL;
    return comparisons && diff_print(options, comparisons, status, error);
}

int cli_diff(int argc, char **argv)
{
    g_auto(table_options_t)
        options = {.view.request.filter.keeps_other_mode = true, .has_columns = true};
    g_auto(diff_options_t) diff = {0};
    g_autoptr(GOptionContext) context = cli_context(
        "BEFORE... [--vs AFTER...]",
        "Shows what got slower or faster between two builds, and whether that is more than noise.\n"
        "It also takes the folder of a `memlens compare`, which makes the runs for you.",
        "Examples:\n"
        "  memlens diff before.data after.data --by line\n"
        "  memlens diff one.data --time 0-10 --vs-time 20-30\n"
        "  memlens diff a1.data a2.data a3.data --vs b1.data b2.data b3.data --fail-above 10%\n");
    diff_options_add_verdicts(&diff, context);
    diff_options_add(&diff, context, argv);
    table_options_add(&options, context, false);
    g_autoptr(GError) error = NULL;
    int status = STATUS_DONE;

    if (!cli_parse(context, &argc, &argv, &error) ||
        !table_options_finish(&options, "function", &error) ||
        !diff_options_finish(&diff, &options.view, &error) ||
        !diff_options_use_operands(&diff, &options.view, argv, true, &error) ||
        !compare(&options, &diff, &status, &error))
        return cli_fail(error);
    return status;
}
