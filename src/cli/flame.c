#include <string.h>

#include "base/files.h"
#include "cli/cli.h"
#include "cli/diff_options.h"
#include "views/basis.h"
#include "views/calls/output.h"
#include "views/diff/quantity.h"
#include "views/input.h"

static char *caption_of(const struct view_input *runs, size_t count, struct column metric)
{
    const struct event *event = runs[0].profile->events->pdata[0];
    g_auto(basis_t) first = basis_of(runs, 1, metric);
    g_auto(basis_t) last = basis_of(runs + count - 1, 1, metric);
    g_autofree char *samples = style_count(last.used),
                    *basis = basis_caption(&first, count > 1 ? &last : NULL);
    const struct profile *profile = runs[count - 1].profile;
    g_autofree char *time = style_duration((double)profile_cpu_time(profile, &profile->total.sums));
    g_autofree char *undecoded =
        g_strconcat(", ", time, " undecoded (see --metric cpu_time)", NULL);
    return g_strdup_printf(
        "%s%s%s: %s, %s samples%s%s%s; %s", runs[0].recording->path, count > 1 ? " to " : "",
        count > 1 ? runs[1].recording->path : "", event->name, samples,
        profile_cpu_time(profile, &profile->total.sums) ? undecoded : "",
        runs[0].recording->complete && runs[count - 1].recording->complete
            ? ""
            : ", recording incomplete",
        event->attr.sample_type & PERF_SAMPLE_CALLCHAIN ? "" : ", without callers (record with -g)",
        basis);
}

static bool draw(struct view *view, struct diff_options *diff, struct call_tree_request request,
                 const char *metric, GError **error)
{
    g_autoptr(GPtrArray) sessions = diff_options_sessions(diff, view, true, error);
    if (!sessions)
        return false;
    const struct session *first = sessions->pdata[0];
    g_autofree struct view_input *runs =
        view_inputs_line_up(sessions, first->profiles->pdata[0], error);
    if (!runs || !call_tree_choose_metric(metric, runs[0].profile, &request.metric, error))
        return false;
    if (sessions->len > 1 && column_is_of_timed_loads(request.metric, runs[0].profile))
        return quantity_check(request.metric, runs[0].profile, error);
    memcpy(request.work, diff->request.work, sizeof request.work);
    g_autoptr(call_tree_t) tree = call_tree_create(runs, sessions->len, &request);
    g_autofree char *caption = caption_of(runs, sessions->len, request.metric);
    g_autoptr(GString) out = g_string_new("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    g_autoptr(flame_t) flame = calls_flame(tree);
    flame_draw(out, flame, caption);
    if (!file_write(view->output, out->str, out->len, error))
        return false;
    view_warn(sessions->pdata, runs, sessions->len);
    return true;
}

int cli_flame(int argc, char **argv)
{
    g_auto(view_t) view = {.request.needs = NEEDS_CALLCHAINS};
    g_auto(diff_options_t) diff = {.of_cost_only = true};
    g_autofree char *metric = NULL;
    gboolean merge = false, no_inlines = false;
    const GOptionEntry entries[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &view.output, "Write to this file", "FILE"},
        {"metric", 0, 0, G_OPTION_ARG_STRING, &metric,
         "The width: cost, samples, misses, tlb_refill...", "COLUMN"},
        {"no-inline", 0, 0, G_OPTION_ARG_NONE, &no_inlines, "Leave out inlined frames", NULL},
        {"merge", 0, 0, G_OPTION_ARG_NONE, &merge, "Two recordings are one side, and no comparison",
         NULL},
        {0},
    };
    g_autoptr(GOptionContext) context = cli_context(
        "[FILE...] [--vs AFTER...] -o OUT.svg",
        "Draws call paths by their memory cost. Two recordings alone are a before and an after.",
        "Examples:\n  memlens record -g -- ./app && memlens flame -o flame.svg\n  memlens flame "
        "before.data after.data -o change.svg\n");
    cli_add_options(context, GROUP_OWN, entries);
    diff_options_add(&diff, context, argv);
    view_add_filters(&view, context, false);
    view_add_symbol_options(&view, context);
    g_autoptr(GError) error = NULL;
    keys_add(&view.request.keys, "function", NULL);
    if (!cli_parse(context, &argc, &argv, &error) || !view_finish(&view, &error) ||
        !diff_options_finish(&diff, &view, &error) ||
        !diff_options_use_operands(&diff, &view, argv, !merge, &error) ||
        !draw(&view, &diff,
              (struct call_tree_request){CALLEES, .no_inlines = no_inlines, .floor = FLAME_FLOOR},
              metric, &error))
        return cli_fail(error);
    return STATUS_DONE;
}
