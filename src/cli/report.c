#include "cli/report.h"

#include "base/files.h"
#include "base/text.h"
#include "cli/cli.h"
#include "memlens/error.h"
#include "render/formats.h"

#define DEFAULT_TOP 20

static const struct report_format {
    const char *name;
    void (*render)(GString *out, const struct style *style, const GPtrArray *reports);
} formats[] = {
    {"text", render_text},
    {"csv", render_csv},
    {"json", render_json},
};

void report_options_clear(struct report_options *options)
{
    view_clear(&options->view);
    g_strfreev(options->by);
    g_free(options->sort);
    g_free(options->format_name);
}

void report_options_add(struct report_options *options, GOptionContext *context, bool recording)
{
    options->top = DEFAULT_TOP;
    const GOptionEntry entries[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &options->view.output, "Write to this file",
         "FILE"},
        {"by", 0, 0, G_OPTION_ARG_STRING_ARRAY, &options->by,
         "line, function, address, file, image, process, thread, cpu, op, level", "KEYS"},
        {"sort", 0, 0, G_OPTION_ARG_STRING, &options->sort,
         "Any column, such as misses or dc_miss.p99", "COLUMN"},
        {"top", 0, 0, G_OPTION_ARG_INT, &options->top, "Show this many rows (20); 0 for all", "N"},
        {"format", 0, 0, G_OPTION_ARG_STRING, &options->format_name, "text, csv or json", "FORMAT"},
        {"ascii", 0, 0, G_OPTION_ARG_NONE, &options->view.ascii, "Draw with ASCII only", NULL},
        {0},
    };
    g_option_context_add_main_entries(context, recording ? entries + 1 : entries, NULL);
    view_add_filters(&options->view, context, recording);
    view_add_symbol_options(&options->view, context);
}

bool report_options_finish(struct report_options *options, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (g_str_equal(formats[i].name, options->format_name ?: "text"))
            options->format = &formats[i];
    }
    if (!options->format)
        return FAIL(error, ERROR_USAGE, "there is no format '%s'\n  choose from: text csv json",
                    options->format_name);
    if (options->top < 0)
        return FAIL(error, ERROR_USAGE, "--top must be 0 or more");
    options->request.top = (unsigned)options->top;
    g_autofree char *keys = options->by ? g_strjoinv(",", options->by) : g_strdup("line");
    return keys_add(&options->view.request.keys, keys, error) &&
           (!options->sort || column_parse(options->sort, &options->request.sort, error)) &&
           view_finish(&options->view, error);
}

bool report_print(struct report_options *options, const char *path, GError **error)
{
    g_autoptr(study_t) study = view_study(&options->view, path, error);
    g_autoptr(GPtrArray) reports = study ? reports_create(study, &options->request, error) : NULL;
    view_end_progress(&options->view);
    if (!reports)
        return false;
    const struct style style = view_style(&options->view);
    g_autoptr(GString) out = g_string_new(NULL);
    options->format->render(out, &style, reports);
    if (!file_write(options->view.output, out->str, out->len, error))
        return false;
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < reports->len; i++) {
        const GPtrArray *own = ((const struct report *)reports->pdata[i])->warnings;
        for (guint k = 0; k < own->len; k++)
            sentences_add(warnings, "%s", (const char *)own->pdata[k]);
    }
    cli_warn(warnings);
    return true;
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
