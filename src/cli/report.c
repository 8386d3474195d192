#include "cli/report.h"

#include "base/text.h"
#include "cli/cli.h"
#include "memlens/error.h"
#include "views/report/output.h"

void report_options_clear(struct report_options *options)
{
    table_options_clear(&options->table);
    g_free(options->sort);
    g_free(options->call_graph);
}

void report_options_add(struct report_options *options, GOptionContext *context, bool recording)
{
    const GOptionEntry entries[] = {
        {"call-graph", 0, 0, G_OPTION_ARG_STRING, &options->call_graph,
         "Add a tree of callers (the default) or callees", "[WAY]"},
        {"sort", 0, 0, G_OPTION_ARG_STRING, &options->sort,
         "Any column, such as gain or dc_miss.p99", "COLUMN"},
        {"brief", 0, 0, G_OPTION_ARG_NONE, &options->brief,
         "Only the answer, the findings and the first rows", NULL},
        {"explain", 0, 0, G_OPTION_ARG_NONE, &options->explain,
         "Add the whole header, more tables, and all notes", NULL},
        {0},
    };
    cli_add_options(context, GROUP_OUTPUT, recording ? entries + 1 : entries);
    options->table.has_columns = true;
    table_options_add(&options->table, context, recording);
}

static bool is_direction(const char *word)
{
    return word && g_regex_match_simple("^calle[re]s?$", word, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

// Gives a bare --call-graph its default, or the parser would take the next file name as its value.
static void default_direction(char **argv)
{
    static char with_default[] = "--call-graph=callers";
    for (; *argv && !g_str_equal(*argv, "--"); argv++) {
        if (g_str_equal(*argv, "--call-graph") && !is_direction(argv[1]))
            *argv = with_default;
    }
}

// With a filter on names, the histograms of the total are made from those of the cells that pass.
static bool rows_need_all_values(const struct report_options *options)
{
    bool needs =
        (options->table.format != FORMAT_TEXT && options->table.format != FORMAT_MARKDOWN) ||
        filter_tests_names(&options->table.view.request.filter) ||
        column_needs_all_values(options->request.sort);
    for (const struct column *column = options->request.columns; column->measure; column++)
        needs |= column_needs_all_values(*column);
    return needs;
}

bool report_options_finish(struct report_options *options, GError **error)
{
    if (!table_options_finish(&options->table, "line", error))
        return false;
    options->request.top = options->table.top;
    findings_prepare(&options->table.view.request);
    if (options->brief && (options->explain || options->table.format != FORMAT_TEXT))
        return FAIL(error, ERROR_USAGE, "--brief is only for text, and not with --explain");
    options->request.length = options->brief ? LENGTH_BRIEF
                              : options->explain || options->table.format != FORMAT_TEXT
                                  ? LENGTH_EXPLAINED
                                  : LENGTH_USUAL;
    options->request.has_top = options->table.top_text;
    if (options->call_graph && !is_direction(options->call_graph))
        return FAIL(error, ERROR_USAGE, "--call-graph takes callers or callees");
    if (options->call_graph && options->table.format == FORMAT_CSV)
        return FAIL(error, ERROR_USAGE,
                    "CSV cannot hold a tree\n  use memlens export --format folded");
    if (options->call_graph)
        options->request.call_graph =
            g_ascii_strncasecmp(options->call_graph, "caller", 6) ? CALLEES : CALLERS;
    options->request.flame = options->table.format == FORMAT_HTML;
    options->request.undecoded_apart =
        options->table.format != FORMAT_JSON && options->table.format != FORMAT_CSV;
    options->table.view.request.needs |=
        options->request.call_graph || options->request.flame ? NEEDS_CALLCHAINS : 0;
    g_auto(GStrv) names = g_steal_pointer(&options->table.columns);
    for (char **name = names; name && *name; name++) {
        if (name - names == REPORT_COLUMNS_MAX)
            return FAIL(error, ERROR_USAGE, "--columns takes at most %d", REPORT_COLUMNS_MAX);
        if (!column_parse(*name, &options->request.columns[name - names], error))
            return false;
    }
    if (options->sort && !column_parse(options->sort, &options->request.sort, error))
        return false;
    if (!rows_need_all_values(options))
        options->table.view.request.detail = CELLS_MEANS;
    return true;
}

bool report_print(struct report_options *options, const char *const *paths, GError **error)
{
    g_autoptr(session_t) session = view_session(&options->table.view, paths, error);
    g_autoptr(GPtrArray) reports =
        session ? reports_create(session, &options->request, error) : NULL;
    view_end_progress(&options->table.view);
    if (!reports)
        return false;
    reports_write(table_options_output(&options->table), reports);

    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < reports->len; i++)
        sentences_add_all(warnings, ((const struct report *)reports->pdata[i])->warnings);
    return table_options_print(&options->table, warnings, error);
}

int cli_report(int argc, char **argv)
{
    g_auto(report_options_t) options = {0};
    g_autoptr(GOptionContext) context = cli_context(
        "[FILE...]",
        "Shows which source lines wait for memory, from a recording by memlens or perf.\n"
        "FILE is " DEFAULT_RECORDING " by default, and - is standard input.",
        "Examples:\n"
        "  memlens report --by function --sort dc_miss.p99\n"
        "  memlens report --by member --type order\n"
        "  memlens report --function hash_lookup --level dram\n"
        "  memlens report perf.data --vmlinux vmlinux --format json --top 0\n");
    report_options_add(&options, context, false);
    g_autoptr(GError) error = NULL;
    default_direction(argv);
    if (!cli_parse(context, &argc, &argv, &error) || !report_options_finish(&options, &error) ||
        !report_print(&options, cli_recordings(argv), &error))
        return cli_fail(error);
    return STATUS_DONE;
}
