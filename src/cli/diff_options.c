#include "cli/diff_options.h"

#include "base/text.h"
#include "cli/cli.h"
#include "memlens/error.h"
#include "views/diff/output.h"
#include "views/diff/quantity.h"

#include <math.h>

void diff_options_clear(struct diff_options *diff)
{
    g_strfreev(diff->paths);
    g_strfreev(diff->later_times);
    char *texts[] = {diff->work, diff->least_effect, diff->limit,
                     diff->gate, diff->order,        diff->metric};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_clear_pointer(&diff->folder, run_folder_destroy);
    if (diff->windows)
        g_clear_pointer(&diff->later.filter.times, g_array_unref);
}

void diff_options_add_work(struct diff_options *diff, GOptionContext *context)
{
    const GOptionEntry entries[] = {
        {"work", 0, 0, G_OPTION_ARG_STRING, &diff->work, "The work that a run of each side did",
         "BEFORE,AFTER"},
        {0},
    };
    cli_add_options(context, GROUP_OWN, entries);
}

void diff_options_add(struct diff_options *diff, GOptionContext *context, char **argv)
{
    const GOptionEntry entries[] = {
        {"vs-time", 0, 0, G_OPTION_ARG_STRING_ARRAY, &diff->later_times,
         "Compare the span of --time with this one", "SPAN"},
        {0},
    };
    cli_add_options(context, GROUP_OWN, entries);
    diff_options_add_work(diff, context);
    // The option parser would lose the place of --vs among the files, so it becomes an empty
    // operand.
    for (; *argv && !g_str_equal(*argv, "--"); argv++) {
        if (g_str_equal(*argv, "--vs"))
            **argv = '\0';
    }
}

void diff_options_add_verdicts(struct diff_options *diff, GOptionContext *context)
{
    const GOptionEntry entries[] = {
        {"min-effect", 0, 0, G_OPTION_ARG_STRING, &diff->least_effect,
         "The least change that matters (5%)", "PERCENT"},
        {"fail-above", 0, 0, G_OPTION_ARG_STRING, &diff->limit,
         "Exit with 3 if surely above this, 4 if it cannot tell", "PERCENT"},
        {"gate", 0, 0, G_OPTION_ARG_STRING, &diff->gate,
         "What can fail: rows (and the total), or only the total", "rows|total"},
        {"metric", 0, 0, G_OPTION_ARG_STRING, &diff->metric,
         "Compare this in place of the cost, such as misses or tlb_refill", "COLUMN"},
        {"sort", 0, 0, G_OPTION_ARG_STRING, &diff->order,
         "verdict, difference, change, before, after or name", "ORDER"},
        {0},
    };
    cli_add_options(context, GROUP_OWN, entries);
}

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

static bool parse_choices(struct diff_options *diff, GError **error)
{
    struct comparison_request *request = &diff->request;
    static const char *const gates[] = {"rows", "total", NULL}, *const orders[] = {
                                                                    "verdict", "difference",
                                                                    "change",  "before",
                                                                    "after",   "name",
                                                                    NULL};
    unsigned gate_index = 0, order_index = 0;
    struct column quantity;
    if (!cli_parse_choice("--gate", diff->gate, gates, &gate_index, error) ||
        !cli_parse_choice("--sort", diff->order, orders, &order_index, error) ||
        !quantity_parse(diff->metric ?: "cost", &quantity, error))
        return false;
    request->gates_total_only = gate_index == 1;
    request->order = (enum row_order)order_index;
    if (!quantity_is_cost(quantity))
        request->quantity = quantity;
    return !diff->gate || !isnan(request->limit) ||
           FAIL(error, ERROR_USAGE, "--gate needs a limit, such as --fail-above 10%%");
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

static bool split(struct diff_options *diff, char *const *operands, bool pairs, GError **error)
{
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
    enum side side = BEFORE;
    for (unsigned copy = 0;
         copy < (diff->windows && !g_strv_contains((const char *const *)operands, "") ? 2 : 1);
         copy++) {
        side += copy;
        for (const char *const *each = cli_recordings(operands); *each && side < SIDES; each++) {
            if (**each) {
                g_strv_builder_add(paths, *each);
                diff->request.design.runs[side]++;
            } else { // This was --vs.
                side++;
            }
        }
    }
    diff->paths = g_strv_builder_end(paths);
    if (side == BEFORE) {
        const size_t before = pairs && diff->request.design.runs[BEFORE] == SIDES;
        diff->request.design.runs[AFTER] = diff->request.design.runs[BEFORE] - before;
        diff->request.design.runs[BEFORE] = before;
        return true;
    }
    return (side == AFTER && diff->request.design.runs[BEFORE] &&
            diff->request.design.runs[AFTER]) ||
           FAIL(error, ERROR_USAGE, "--vs must stand once, with recordings on both sides");
}

static bool is_folder_of_runs(char *const *operands)
{
    return operands[0] && !operands[1] && run_folder_exists(operands[0]);
}

bool diff_options_name_sides(const struct diff_options *diff, char *const *operands)
{
    return diff->later_times || g_strv_contains((const char *const *)operands, "") ||
           is_folder_of_runs(operands);
}

bool diff_options_finish(struct diff_options *diff, const struct view *view, GError **error)
{
    struct comparison_request *request = &diff->request;
    *request = (struct comparison_request){.least_effect = DEFAULT_LEAST_EFFECT,
                                           .limit = NAN,
                                           .per_second = diff->later_times && !diff->work};
    diff->later = view->request;
    diff->windows = diff->later_times;
    if (diff->windows)
        diff->later.filter.times = NULL;
    if (diff->windows && !view->times)
        return FAIL(error, ERROR_USAGE, "--vs-time needs a --time to compare with");
    for (char **span = diff->later_times; span && *span; span++) {
        if (!filter_add_time(&diff->later.filter, *span, error))
            return false;
    }
    return parse_percent("--min-effect", diff->least_effect, &request->least_effect, error) &&
           parse_percent("--fail-above", diff->limit, &request->limit, error) &&
           parse_choices(diff, error) && parse_work(diff->work, request->work, error);
}

// Time at an instruction that uses no memory has no data, operation or level.
static bool is_about_data(const struct session_request *request)
{
    bool of_data = keys_read_accesses(&request->keys);
    for (unsigned i = 0; i < request->keys.count; i++)
        of_data |= request->keys.list[i]->of_samples.needs & NEEDS_VMAS;
    return of_data;
}

bool diff_options_use_folder(struct diff_options *diff, struct view *view,
                             const struct run_folder *folder, GError **error)
{
    struct comparison_request *request = &diff->request;
    request->design = run_folder_design(folder);
    if (!request->design.runs[BEFORE] || !request->design.runs[AFTER])
        return FAIL(error, ERROR_FORMAT, "%s does not have runs of both sides yet", folder->path);
    if (diff->windows)
        return FAIL(error, ERROR_USAGE, "--vs-time cannot go with a folder of runs");
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
    for (enum side side = BEFORE; side < SIDES; side++) {
        request->elapsed[side] = folder->sides[side].elapsed;
        request->names[side] = folder->sides[side].name;
        for (size_t run = 0; run < request->design.runs[side]; run++) {
            g_autofree char *path = run_folder_recording(folder, side, run);
            g_strv_builder_add(paths, path);
        }
    }
    g_strfreev(diff->paths);
    diff->paths = g_strv_builder_end(paths);
    request->has_temporary_files = folder->is_temporary;
    // A change that trips the gate must not be called too small to matter.
    if (!diff->least_effect && request->limit > 0)
        request->least_effect = fmin(request->least_effect, request->limit);
    request->of_all_time =
        !diff->of_cost_only && !request->quantity.measure && !is_about_data(&view->request);
    view->request.needs |= request->of_all_time ? NEEDS_OTHER_WORK : 0;
    diff->later = view->request;
    return true;
}

bool diff_options_use_operands(struct diff_options *diff, struct view *view, char *const *operands,
                               bool pairs, GError **error)
{
    if (!is_folder_of_runs(operands))
        return split(diff, operands, pairs, error);
    return (diff->folder = run_folder_read(operands[0], error)) &&
           diff_options_use_folder(diff, view, diff->folder, error);
}

GPtrArray *diff_options_sessions(struct diff_options *diff, struct view *view, bool merged,
                                 GError **error)
{
    g_autoptr(GPtrArray) sessions = g_ptr_array_new_with_free_func((GDestroyNotify)session_destroy);
    char **next = diff->paths;
    for (enum side side = BEFORE; side < SIDES; side++) {
        double seconds = 0;
        const size_t step = merged ? diff->request.design.runs[side] : 1;
        for (size_t run = 0; run < diff->request.design.runs[side]; run += step, next += step) {
            g_autofree const char **paths = g_memdup2(next, (step + 1) * sizeof *next);
            paths[step] = NULL;
            struct session_request *request = side == AFTER ? &diff->later : &view->request;
            request->filter.omits_recorder = diff->request.design.runs[BEFORE] > 0;
            request->sibling = sessions->len ? sessions->pdata[0] : NULL;
            struct session *session = view_session_with(view, request, paths, error);
            view_end_progress(view);
            if (!session)
                return NULL;
            g_ptr_array_add(sessions, session);
            seconds += session->seconds;
        }
        const double runs = (double)MAX(diff->request.design.runs[side], 1);
        if (diff->request.per_second && (diff->request.work[side] = seconds / runs) == 0) {
            g_set_error(error, MEMLENS_ERROR, ERROR_FORMAT, "%s ends before the span of %s begins",
                        next[-1], side == AFTER ? "--vs-time" : "--time");
            return NULL;
        }
        diff->request.work[side] *= merged ? runs : 1;
    }
    return g_steal_pointer(&sessions);
}

bool diff_print(struct table_options *options, const GPtrArray *comparisons, int *status,
                GError **error)
{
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
