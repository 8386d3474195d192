#include "base/text.h"
#include "cli/cli.h"
#include "cli/diff_options.h"
#include "cli/table_options.h"
#include "memlens/error.h"
#include "views/diff/output.h"
#include "views/diff/quantity.h"

#include <math.h>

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

static bool parse_choices(const char *gate, const char *order, const char *metric,
                          struct comparison_request *request, GError **error)
{
    static const char *const gates[] = {"rows", "total", NULL}, *const orders[] = {
                                                                    "verdict", "difference",
                                                                    "change",  "before",
                                                                    "after",   "name",
                                                                    NULL};
    unsigned gate_index = 0, order_index = 0;
    struct column quantity;
    if (!cli_parse_choice("--gate", gate, gates, &gate_index, error) ||
        !cli_parse_choice("--sort", order, orders, &order_index, error) ||
        !quantity_parse(metric ?: "cost", &quantity, error))
        return false;
    request->gates_total_only = gate_index == 1;
    request->order = (enum row_order)order_index;
    if (!quantity_is_cost(quantity))
        request->quantity = quantity;
    return !gate || !isnan(request->limit) ||
           FAIL(error, ERROR_USAGE, "--gate needs a limit, such as --fail-above 10%%");
}

static bool compare(struct table_options *options, struct diff_options *diff,
                    struct comparison_request *request, int *status, GError **error)
{
    if (!diff->runs[BEFORE])
        return FAIL(error, ERROR_USAGE,
                    "give two recordings, or several with --vs between the sides\n  memlens diff "
                    "A1 A2 A3 --vs B1 B2 B3");
    g_autoptr(GPtrArray) sessions = diff_options_sessions(diff, &options->view, false, error);
    memcpy(request->runs, diff->runs, sizeof request->runs);
    memcpy(request->work, diff->work, sizeof request->work);
    request->top = options->top;
    request->per_second = diff->windows && !diff->work_text;
    g_autoptr(GPtrArray) comparisons =
        sessions ? comparisons_create(sessions, request, error) : NULL;
    if (!comparisons)
        return false;
    comparisons_write(table_options_output(options), comparisons);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < comparisons->len; i++)
        sentences_add_all(warnings, ((const struct comparison *)comparisons->pdata[i])->warnings);
    if (!table_options_print(options, warnings, error))
        return false;
    enum gate gate = GATE_NONE;
    for (guint i = 0; i < comparisons->len; i++) {
        const struct comparison *comparison = comparisons->pdata[i];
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
    g_auto(table_options_t)
        options = {.view.request.filter.keeps_other_mode = true, .has_columns = true};
    g_auto(diff_options_t) diff = {0};
    g_autofree char *least = NULL, *limit = NULL, *gate = NULL, *order = NULL, *metric = NULL;
    const GOptionEntry entries[] = {
        {"min-effect", 0, 0, G_OPTION_ARG_STRING, &least, "The least change that matters (5%)",
         "PERCENT"},
        {"fail-above", 0, 0, G_OPTION_ARG_STRING, &limit,
         "Exit with 3 if surely above this, 4 if it cannot tell", "PERCENT"},
        {"gate", 0, 0, G_OPTION_ARG_STRING, &gate,
         "What can fail: rows (and the total), or only the total", "rows|total"},
        {"metric", 0, 0, G_OPTION_ARG_STRING, &metric,
         "Compare this in place of the cost, such as misses or tlb_refill", "COLUMN"},
        {"sort", 0, 0, G_OPTION_ARG_STRING, &order,
         "verdict, difference, change, before, after or name", "ORDER"},
        {0},
    };
    g_autoptr(GOptionContext) context = cli_context(
        "BEFORE... [--vs AFTER...]",
        "Shows what got slower or faster between two builds, and whether that is more than noise.",
        "Examples:\n"
        "  memlens diff before.data after.data --by line\n"
        "  memlens diff one.data --time 0-10 --vs-time 20-30\n"
        "  memlens diff a1.data a2.data a3.data --vs b1.data b2.data b3.data --fail-above 10%\n");
    cli_add_options(context, GROUP_OWN, entries);
    diff_options_add(&diff, context, argv);
    table_options_add(&options, context, false);
    struct comparison_request request = {.least_effect = DEFAULT_LEAST_EFFECT, .limit = NAN};
    g_autoptr(GError) error = NULL;
    int status = STATUS_DONE;

    if (!cli_parse(context, &argc, &argv, &error) ||

        !parse_percent("--min-effect", least, &request.least_effect, &error) ||
        !parse_percent("--fail-above", limit, &request.limit, &error) ||
        !parse_choices(gate, order, metric, &request, &error) ||
        !table_options_finish(&options, "function", &error) ||
        !diff_options_finish(&diff, &options.view, argv, true, &error) ||
        !compare(&options, &diff, &request, &status, &error))
        return cli_fail(error);
    return status;
}
