#include "cli/table_options.h"

#include "base/files.h"
#include "cli/cli.h"
#include "memlens/error.h"
#include "views/caveats.h"

void table_options_clear(struct table_options *options)
{
    view_clear(&options->view);
    printout_clear(&options->output);
    g_strfreev(options->by);
    g_free(options->format_name);
    g_free(options->top_text);
    g_free(options->columns_text);
    g_strfreev(options->columns);
}

void table_options_add(struct table_options *options, GOptionContext *context, bool recording)
{
    const GOptionEntry entries[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &options->view.output,
         "Write to this file, in the format that its name ends in", "FILE"},
        {"format", 0, 0, G_OPTION_ARG_STRING, &options->format_name,
         options->no_csv ? "text, markdown, latex, html or json"
                         : "text, markdown, latex, html, csv or json",
         "FORMAT"},
        {"ascii", 0, 0, G_OPTION_ARG_NONE, &options->view.ascii, "Draw with ASCII only", NULL},
        {0},
    };
    const char *keys = keys_all_names();
    const GOptionEntry by[] = {{"by", 0, 0, G_OPTION_ARG_STRING_ARRAY, &options->by, keys, "KEYS"},
                               {0}};
    const GOptionEntry top[] = {{"top", 0, 0, G_OPTION_ARG_STRING, &options->top_text,
                                 "Show this many rows (20); 0 for all", "N"},
                                {0}};
    const GOptionEntry columns[] = {{"columns", 0, 0, G_OPTION_ARG_STRING, &options->columns_text,
                                     "Show only these columns of figures, in this order", "NAMES"},
                                    {0}};
    if (options->has_columns)
        cli_add_options(context, GROUP_OUTPUT, columns);
    if (!options->fixed_key)
        cli_add_options(context, GROUP_OUTPUT, by);
    if (!options->no_top)
        cli_add_options(context, GROUP_OUTPUT, top);
    cli_add_options(context, GROUP_OUTPUT, recording ? entries + 1 : entries);
    view_add_filters(&options->view, context, recording);
    view_add_symbol_options(&options->view, context);
}

bool table_options_finish(struct table_options *options, const char *default_key, GError **error)
{
    if (!format_parse(options->format_name ?: format_of_path(options->view.output),
                      &options->format, error))
        return false;
    if (options->no_csv && options->format == FORMAT_CSV)
        return FAIL(error, ERROR_USAGE,
                    "this view has no CSV\n  choose from: text markdown latex html json");
    if (options->columns_text && (options->format == FORMAT_CSV || options->format == FORMAT_JSON))
        return FAIL(error, ERROR_USAGE,
                    "CSV and JSON always have every column, so leave out --columns");
    if (options->columns_text)
        options->columns = g_strsplit(*options->columns_text ? options->columns_text : ",", ",", 0);
    uint64_t top = options->format == FORMAT_HTML ? 200 : 20;
    if (!cli_parse_number("--top", options->top_text, 0, INT32_MAX, &top, error))
        return false;
    options->top = (unsigned)top;
    g_autofree char *keys = options->by ? g_strjoinv(",", options->by) : g_strdup(default_key);
    return keys_add(&options->view.request.keys, keys, error) && view_finish(&options->view, error);
}

struct session *table_options_session(struct table_options *options, const char *const *paths,
                                      GPtrArray *warnings, GError **error)
{
    struct session *session = view_session(&options->view, paths, error);
    view_end_progress(&options->view);
    if (!session)
        return NULL;
    caveats_add_warnings(session, session_largest_profile(session), NULL, warnings);
    caveats_add_too_few(session_largest_profile(session), warnings);
    return session;
}

struct printout *table_options_output(struct table_options *options)
{
    printout_init(&options->output, options->format, view_style(&options->view));
    return &options->output;
}

bool table_options_print(struct table_options *options, const GPtrArray *warnings, GError **error)
{
    for (guint i = 0; options->columns && i < options->output.documents->len; i++) {
        const struct document *document = options->output.documents->pdata[i];
        if (document->table && !grid_choose_columns(document->table, options->columns, error))
            return false;
    }
    const GString *out = printout_finish(&options->output);
    if (!file_write(options->view.output, out->str, out->len, error))
        return false;
    cli_warn(warnings);
    return true;
}
