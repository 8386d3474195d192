#include "cli/compare_options.h"

#include "base/output.h"
#include "base/quantity.h"
#include "cli/cli.h"
#include "memlens/error.h"

void compare_options_clear(struct compare_options *options)
{
    record_options_clear(&options->record);
    diff_options_clear(&options->diff);
    table_options_clear(&options->table);
    g_strfreev(options->prepare);
    char *texts[] = {options->folder, options->kernels, options->warmups_text, options->runs_text,
                     options->max_time_text};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
}

void compare_options_add(struct compare_options *options, GOptionContext *context, char **argv)
{
    const GOptionEntry entries[] = {
        {"warmup", 'w', 0, G_OPTION_ARG_STRING, &options->warmups_text,
         "First run each command this many times, unrecorded", "N"},
        {"prepare", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->prepare,
         "Run this before each run; give it twice for one of each side", "COMMAND"},
        {"runs", 'r', 0, G_OPTION_ARG_STRING, &options->runs_text,
         "Make just this many runs of each side", "N"},
        {"max-time", 0, 0, G_OPTION_ARG_STRING, &options->max_time_text,
         "Stop after this long, even with no verdict (120 s)", "TIME"},
        {"show-output", 0, 0, G_OPTION_ARG_NONE, &options->shows_output,
         "Show what the commands print", NULL},
        {"kernels", 0, 0, G_OPTION_ARG_FILENAME, &options->kernels,
         "Compare two kernels, with one run in each boot, kept here", "DIR"},
        {0},
    };
    const GOptionEntry output[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &options->folder,
         "Keep the recordings in this folder, for diff and plot", "DIR"},
        {"report", 0, 0, G_OPTION_ARG_FILENAME, &options->table.view.output,
         "Write the result here, in the format that the name ends in", "FILE"},
        {0},
    };
    options->record.request.load_timing = TIMING_IF_POSSIBLE;
    options->record.names_no_file = true;
    options->table.view.request.filter.keeps_other_mode = true;
    cli_add_options(context, GROUP_OWN, entries);
    cli_add_options(context, GROUP_OUTPUT, output);
    diff_options_add_verdicts(&options->diff, context);
    diff_options_add_work(&options->diff, context);
    record_options_add(&options->record, context);
    table_options_add(&options->table, context, true);
    // Options may follow two shell commands. Those after a kernel's benchmark are its own.
    bool of_kernels = false;
    for (; *argv; argv++)
        of_kernels |= g_str_has_prefix(*argv, "--kernels");
    g_option_context_set_strict_posix(context, of_kernels);
}

static bool is_command(const char *text)
{
    return *text && *text != '-';
}

static bool check_operands(const struct compare_options *options, char **operands, GError **error)
{
    if (options->prepare && g_strv_length(options->prepare) > SIDES)
        return FAIL(error, ERROR_USAGE, "give --prepare once, or once for each side");
    if (!options->kernels)
        return (g_strv_length(operands) == SIDES && is_command(operands[BEFORE]) &&
                is_command(operands[AFTER])) ||
               FAIL(error, ERROR_USAGE,
                    "give two commands, each in quotes\n"
                    "  memlens compare './old input' './new input'");
    if (options->folder || options->max_time_text)
        return FAIL(error, ERROR_USAGE, "--kernels cannot go with -o or --max-time");
    return *operands || FAIL(error, ERROR_USAGE,
                             "give the benchmark to run on this kernel\n"
                             "  memlens compare --kernels DIR -- ./benchmark");
}

static bool parse_counts(struct compare_options *options, GError **error)
{
    if (options->max_time_text &&
        !duration_parse(options->max_time_text, &options->max_time, error))
        return false;
    if (options->max_time_text && !options->max_time)
        return FAIL(error, ERROR_USAGE, "--max-time must be more than 0");
    return cli_parse_number("--warmup", options->warmups_text, 0, RUNS_MAX, &options->warmups,
                            error) &&
           cli_parse_number("--runs", options->runs_text, 1, RUNS_MAX, &options->runs, error);
}

// A mistyped folder must not cost the result of minutes of runs.
static bool check_report_path(const char *path, GError **error)
{
    if (!path || g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    g_autoptr(output_t) draft = output_open(path, OUTPUT_DOCUMENT, error);
    return draft != NULL;
}

bool compare_options_finish(struct compare_options *options, char **operands, GError **error)
{
    struct view *view = &options->table.view;
    // As in `memlens run`, a name that is plainly that of a report is taken for one.
    if (!view->output && format_of_path(options->folder))
        view->output = g_steal_pointer(&options->folder);
    const char *kept = options->folder ?: options->kernels; // The report may go there.
    options->record.call_graph |= view_wants_chains(view, options->table.by);
    if (!check_operands(options, operands, error) || !parse_counts(options, error) ||
        !record_options_finish(&options->record, operands, error) ||
        !table_options_finish(&options->table, "function", error) ||
        !diff_options_finish(&options->diff, view, error) ||
        (kept && !destination_make_folder(kept, error)) || !check_report_path(view->output, error))
        return false;
    // The answer comes first, so it must not scroll out of a terminal.
    struct comparison_request *request = &options->diff.request;
    request->top = options->table.top;
    request->hides_histograms = options->table.format == FORMAT_TEXT;
    request->hides_slight_rows = request->hides_histograms && !options->table.top_text;
    return true;
}

bool compare_options_prepare(const struct compare_options *options, struct runner *runner,
                             enum side side, GError **error)
{
    char *text = options->prepare ? options->prepare[options->prepare[1] ? side : 0] : NULL;
    return !text || runner_run(runner, text, SHELL_COMMAND(text), error);
}

bool look_take(struct look *look, struct compare_options *options, const struct run_folder *folder,
               GError **error)
{
    look_clear(look);
    struct diff_options *diff = &options->diff;
    if (!diff_options_use_folder(diff, &options->table.view, folder, error) ||
        !(look->sessions = diff_options_sessions(diff, &options->table.view, false, error)) ||
        !(look->comparisons = comparisons_create(look->sessions, &diff->request, error)))
        return false;
    look->progress = RUNS_DECIDED;
    for (guint i = 0; i < look->comparisons->len; i++)
        look->progress =
            MIN(look->progress, ((const struct comparison *)look->comparisons->pdata[i])->progress);
    return true;
}

void look_clear(struct look *look)
{
    g_clear_pointer(&look->comparisons, g_ptr_array_unref);
    g_clear_pointer(&look->sessions, g_ptr_array_unref);
    look->progress = RUNS_UNDECIDED;
}
