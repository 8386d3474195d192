#include "cli/report.h"

#include "base/text.h"
#include "cli/cli.h"

void report_options_clear(struct report_options *options)
{
    table_options_clear(&options->table);
    g_free(options->sort);
}

void report_options_add(struct report_options *options, GOptionContext *context, bool recording)
{
    const GOptionEntry entries[] = {
        {"sort", 0, 0, G_OPTION_ARG_STRING, &options->sort,
         "Any column, such as misses or dc_miss.p99", "COLUMN"},
        {0},
    };
    g_option_context_add_main_entries(context, entries, NULL);
    table_options_add(&options->table, context, recording);
}

bool report_options_finish(struct report_options *options, GError **error)
{
    const bool done = table_options_finish(&options->table, "line", error);
    options->request.top = options->table.top;
    options->table.view.request.observing = OBSERVE_SUSPECTS;
    return done && (!options->sort || column_parse(options->sort, &options->request.sort, error));
}

bool report_print(struct report_options *options, const char *path, GError **error)
{
    g_autoptr(study_t) study = view_study(&options->table.view, path, error);
    g_autoptr(GPtrArray) reports = study ? reports_create(study, &options->request, error) : NULL;
    view_end_progress(&options->table.view);
    if (!reports)
        return false;
    const struct style style = view_style(&options->table.view);
    g_autoptr(GString) out = g_string_new(NULL);
    format_reports(options->table.format, out, &style, reports);

    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < reports->len; i++) {
        const GPtrArray *own = ((const struct report *)reports->pdata[i])->warnings;
        for (guint k = 0; k < own->len; k++)
            sentences_add(warnings, "%s", (const char *)own->pdata[k]);
    }
    return table_options_print(&options->table, out, warnings, error);
}

int cli_report(int argc, char **argv)
{
    g_auto(report_options_t) options = {0};
    g_autoptr(GOptionContext) context = cli_context(
        "[FILE]",
        "Shows which source lines wait for memory, from a recording by memlens or perf.\n"
        "FILE is " DEFAULT_RECORDING " by default, and - is standard input.",
        "Examples:\n"
        "  memlens report --by function --sort dc_miss.p99\n"
        "  memlens report --function hash_lookup --level dram\n"
        "  memlens report perf.data --vmlinux vmlinux --format json --top 0\n");
    report_options_add(&options, context, false);
    g_autoptr(GError) error = NULL;
    const char *path = NULL;
    if (!cli_parse(context, &argc, &argv, &error) || !(path = cli_recording(argc, argv, &error)) ||
        !report_options_finish(&options, &error) || !report_print(&options, path, &error))
        return cli_fail(error);
    return STATUS_DONE;
}
