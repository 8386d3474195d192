#include "views/timeline/timeline.h"
#include "cli/cli.h"
#include "cli/table_options.h"
#include "memlens/error.h"
#include "views/caveats.h"

#define DEFAULT_INTERVALS 40

static bool show_timeline(struct table_options *options, const char *const *paths,
                          const char *interval, GError **error)
{
    struct timeline_options *request = &options->view.timeline;
    view_add_timeline(&options->view, DEFAULT_INTERVALS);
    options->view.request.detail = CELLS_SUMS;
    if (interval &&
        !(duration_parse(interval, &request->length, error) &&
          (request->length || FAIL(error, ERROR_USAGE, "--interval must be more than 0"))))
        return false;
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(session_t) session = table_options_session(options, paths, warnings, error);
    if (!session || !session_require(session, PERF_SAMPLE_TIME, error))
        return false;
    if (timeline_of(session_largest_profile(session))->overflowed)
        return FAIL(error, ERROR_LIMIT,
                    "that makes more than %d intervals\n  give a longer --interval", INTERVALS_MAX);
    caveats_add_one_pmu(session, warnings);
    timeline_write(table_options_output(options), session, warnings);
    return table_options_print(options, warnings, error);
}

int cli_timeline(int argc, char **argv)
{
    g_auto(table_options_t) options = {.has_columns = true, .fixed_key = true, .no_top = true};
    g_autofree char *interval = NULL;
    const GOptionEntry entries[] = {
        {"interval", 0, 0, G_OPTION_ARG_STRING, &interval,
         "Such as 1 or 100ms; by default, at most 40 rows", "TIME"},
        {0},
    };
    g_autoptr(GOptionContext) context = cli_context(
        "[FILE...]",
        "Shows cost, latency and the top function over time, beside the system's counters.",
        "Examples:\n  memlens timeline\n  memlens timeline --time 20-22 --interval 100ms\n");
    cli_add_options(context, GROUP_OWN, entries);
    table_options_add(&options, context, false);
    g_autoptr(GError) error = NULL;
    if (!cli_parse(context, &argc, &argv, &error) ||
        !table_options_finish(&options, "function", &error) ||
        !show_timeline(&options, cli_recordings(argv), interval, &error))
        return cli_fail(error);
    return STATUS_DONE;
}
