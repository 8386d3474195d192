#include "cli/cli.h"
#include "cli/record.h"
#include "cli/report.h"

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
    // -o names the recording, unless the name is plainly that of a report.
    if (format_of_path(record.request.output))
        report.table.view.output = g_steal_pointer(&record.request.output);
    const char *format = report.table.format_name ?: format_of_path(report.table.view.output);
    report.call_graph = g_strdup((record.call_graph || record.unwind || record.stack_size) &&
                                         g_strcmp0(format, "csv") != 0
                                     ? "callers"
                                     : NULL);
    g_autofree char *by = report.table.by ? g_strjoinv(",", report.table.by) : NULL;
    record.call_graph |= view_wants_chains(&report.table.view, by);
    if (!record_options_finish(&record, argv, &error) || !report_options_finish(&report, &error) ||
        !record_and_tell(&record.request, &status, &error) ||
        !report_print(&report, (const char *[]){record.request.output, NULL}, &error))
        return cli_fail(error);
    return status;
}
