#include "base/files.h"
#include "cli/cli.h"
#include "cli/table_options.h"
#include "memlens/error.h"

#include <math.h>

#define DEFAULT_LEAST_EFFECT 0.05

// A bare number is a percentage too.
static bool parse_percent(const char *option, const char *text, double *fraction, GError **error)
{
    char *end;
    const double percent = g_ascii_strtod(text ?: "", &end);
    if (text &&
        (end == text || (*end && !g_str_equal(end, "%")) || !(percent >= 0 && percent < 1e9)))
        return FAIL(error, ERROR_USAGE, "%s must be a percentage, such as 10%%", option);
    *fraction = text ? percent / 100 : *fraction;
    return true;
}

static bool parse_work(const char *text, double work[SIDES], GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text ?: "1,1", ",", 0);
    for (enum side side = BEFORE; side < SIDES; side++) {
        char *end = NULL;
        work[side] = g_strv_length(parts) == SIDES ? g_ascii_strtod(parts[side], &end) : 0;
        if (!end || *end || !(work[side] > 1e-30 && work[side] < 1e30))
            return FAIL(error, ERROR_USAGE, "--work takes two numbers above 0, such as 1200,950");
    }
    return true;
}

// The option parser would lose the place of --vs among the files, so it becomes an empty operand.
static void mark_sides(int argc, char **argv)
{
    for (int i = 1; i < argc && !g_str_equal(argv[i], "--"); i++) {
        if (g_str_equal(argv[i], "--vs"))
            argv[i][0] = '\0';
    }
}

static bool split_sides(int argc, char **argv, size_t runs[SIDES], GError **error)
{
    enum side side = BEFORE;
    size_t kept = 0;
    for (int i = 0; i < argc && side < SIDES; i++) {
        if (!*argv[i]) {
            side++;
            continue;
        }
        runs[side]++;
        argv[kept++] = argv[i];
    }
    argv[kept] = NULL;
    if (side == BEFORE && kept == SIDES)
        runs[BEFORE] = runs[AFTER] = 1;
    if (side == SIDES || !runs[BEFORE] || !runs[AFTER])
        return FAIL(error, ERROR_USAGE,
                    "give two recordings, or several with --vs between the sides\n"
                    "  memlens diff A1 A2 A3 --vs B1 B2 B3");
    return true;
}

static bool compare(struct table_options *options, char *const *paths,
                    struct comparison_request *request, int *status, GError **error)
{
    request->top = options->top;
    g_autoptr(GPtrArray) studies = view_studies(&options->view, paths, error);
    g_autoptr(GPtrArray) comparisons = studies ? comparisons_create(studies, request, error) : NULL;
    if (!comparisons)
        return false;
    const struct style style = view_style(&options->view);
    g_autoptr(GString) out = g_string_new(NULL);
    format_comparisons(options->format, out, &style, comparisons);
    if (!file_write(options->view.output, out->str, out->len, error))
        return false;
    enum gate gate = GATE_NONE;
    for (guint i = 0; i < comparisons->len; i++) {
        const struct comparison *comparison = comparisons->pdata[i];
        cli_warn(comparison->warnings);
        gate = MAX(gate, comparison->gate);
        if (comparison->gate > GATE_PASSED)
            cli_say(comparison->gate_reason);
    }
    *status = gate == GATE_TRIPPED     ? STATUS_TRIPPED
              : gate == GATE_UNDECIDED ? STATUS_UNDECIDED
                                       : STATUS_DONE;
    return true;
}

int cli_diff(int argc, char **argv)
{
    g_auto(table_options_t) options = {0};
    g_autofree char *work = NULL, *least = NULL, *limit = NULL;
    const GOptionEntry entries[] = {
        {"work", 0, 0, G_OPTION_ARG_STRING, &work, "The work that a run of each side did",
         "BEFORE,AFTER"},
        {"min-effect", 0, 0, G_OPTION_ARG_STRING, &least, "The least change that matters (5%)",
         "PERCENT"},
        {"fail-above", 0, 0, G_OPTION_ARG_STRING, &limit,
         "Exit with 3 above this, or 4 if that is not known", "PERCENT"},
        {0},
    };
    g_autoptr(GOptionContext) context = cli_context(
        "BEFORE... [--vs AFTER...]",
        "Shows what got slower or faster between two builds, and whether that is more than noise.",
        "Examples:\n"
        "  memlens diff before.data after.data --by line\n"
        "  memlens diff a1.data a2.data a3.data --vs b1.data b2.data b3.data --fail-above 10%\n");
    g_option_context_add_main_entries(context, entries, NULL);
    table_options_add(&options, context, false);
    struct comparison_request request = {.least_effect = DEFAULT_LEAST_EFFECT, .limit = NAN};
    g_autoptr(GError) error = NULL;
    int status = STATUS_DONE;
    mark_sides(argc, argv);
    if (!cli_parse(context, &argc, &argv, &error) ||
        !split_sides(argc, argv, request.runs, &error) || !parse_work(work, request.work, &error) ||
        !parse_percent("--min-effect", least, &request.least_effect, &error) ||
        !parse_percent("--fail-above", limit, &request.limit, &error) ||
        !table_options_finish(&options, "function", &error) ||
        !compare(&options, argv, &request, &status, &error))
        return cli_fail(error);
    return status;
}
