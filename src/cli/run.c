#include "cli/cli.h"
#include "cli/record.h"
#include "cli/report.h"
#include "memlens/error.h"

// The recording may not exist yet, so compare the names too.
static bool check_report_path(const char *recording, const char *report, GError **error)
{
    if (!report)
        return true;
    g_autofree char *first = g_canonicalize_filename(recording, NULL),
                    *second = g_canonicalize_filename(report, NULL);
    if (g_str_equal(first, second))
        return FAIL(error, ERROR_USAGE, "%s is the recording itself\n  give --report another file",
                    report);
    return true;
}

// If the recording fails midway, this still reports on the part that was written.
static int record_and_report(const struct record_request *request, struct report_options *report)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(GError) error = NULL;
    struct record_result result = {0};
    const int status =
        record_and_tell(request, &result, &failure) ? result.status : cli_fail(failure);
    if (result.has_file && !report_print(report, (const char *[]){request->output, NULL}, &error))
        return cli_fail(error);
    return status;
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
        "  sudo memlens run --run-as $USER --report report.txt -- ./app\n"
        "  memlens run --by function --top 10 -- ./app --its-option\n");
    const GOptionEntry entries[] = {
        {"report", 0, 0, G_OPTION_ARG_FILENAME, &report.table.view.output,
         "Write the report here, in the format that the name ends in", "FILE"},
        {0},
    };
    record_options_add(&record, context);
    cli_add_options(context, GROUP_OUTPUT, entries);
    report_options_add(&report, context, true);
    g_autoptr(GError) error = NULL;
    if (!cli_parse(context, &argc, &argv, &error))
        return cli_fail(error);
    // -o names the recording, unless the name is plainly that of a report, and --report is not
    // given.
    if (!report.table.view.output && format_of_path(record.request.output))
        report.table.view.output = g_steal_pointer(&record.request.output);
    const char *format = report.table.format_name ?: format_of_path(report.table.view.output);
    report.call_graph = g_strdup((record.call_graph || record.unwind || record.stack_size) &&
                                         g_strcmp0(format, "csv") != 0
                                     ? "callers"
                                     : NULL);
    record.call_graph |= view_wants_chains(&report.table.view, report.table.by);
    if (!record_options_finish(&record, argv, &error) || !report_options_finish(&report, &error) ||
        !check_report_path(record.request.output, report.table.view.output, &error))
        return cli_fail(error);
    return record_and_report(&record.request, &report);
}
