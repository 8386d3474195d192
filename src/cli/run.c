#include "cli/cli.h"
#include "cli/record.h"
#include "cli/report.h"
#include "memlens/error.h"

// In every other view, -o is where the report goes.
static bool check_output(const char *path, GError **error)
{
    return !g_regex_match_simple("\\.(html|json|csv|md|txt)$", path, 0, 0) ||
           FAIL(error, ERROR_USAGE, "-o names the recording\n  for the report, put > %s at the end",
                path);
}

int cli_run(int argc, char **argv)
{
    g_auto(record_options_t) record = {.request.load_timing = TIMING_IF_POSSIBLE};
    g_auto(report_options_t) report = {0};
    g_autoptr(GOptionContext) context = cli_context(
        "-- COMMAND...",
        "Records a command, and prints the report. The recording stays, for more reports.",
        "Examples:\n"
        "  memlens run -- ./app\n"
        "  memlens run --by function --top 10 -- ./app --its-option\n");
    record_options_add(&record, context);
    report_options_add(&report, context, true);
    g_autoptr(GError) error = NULL;
    int status = STATUS_DONE;
    if (!cli_parse(context, &argc, &argv, &error))
        return cli_fail(error);
    report.call_graph = g_strdup((record.call_graph || record.unwind || record.stack_size) &&
                                         g_strcmp0(report.table.format_name, "csv") != 0
                                     ? "callers"
                                     : NULL);
    g_autofree char *by = report.table.by ? g_strjoinv(",", report.table.by) : NULL;
    record.call_graph |= view_wants_chains(&report.table.view, by);
    if (!record_options_finish(&record, argv, &error) || !report_options_finish(&report, &error) ||
        !check_output(record.request.output, &error) ||
        !record_and_tell(&record.request, &status, &error) ||
        !report_print(&report, (const char *[]){record.request.output, NULL}, &error))
        return cli_fail(error);
    return status;
}
