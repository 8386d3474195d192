#include "base/files.h"
#include "base/output.h"
#include "cli/cli.h"
#include "cli/view.h"
#include "memlens/error.h"
#include "views/calls/output.h"
#include "views/caveats.h"
#include "views/export/pprof.h"
#include "views/export/samples.h"

#include <unistd.h>

#define PIECE_SIZE (1 << 16)

struct export
{
    const struct output *output;
    struct sample_table *table;
    GString *out;
    GError *failure; // Of the output, which is no fault of the recording.
};

static void write_header(void *context, const struct session *session)
{
    struct export *export = context;
    export->table = export->table ?: sample_table_create(export->out, session);
}

static void *share_export(const void *export)
{
    return UNCONST(export);
}

static void keep_export(G_GNUC_UNUSED void *export)
{
}

static bool write_rows(void *self, const struct batch *batch, GError **error)
{
    struct export *export = self;
    sample_table_add(export->table, export->out, batch);
    if (export->out->len < PIECE_SIZE)
        return true;
    if (!output_write(export->output, export->out->str, export->out->len, &export->failure))
        return FAIL(error, ERROR_SYSTEM, "the output failed");
    g_string_truncate(export->out, 0);
    return true;
}

static const struct collector export_collector = {NEEDS_CALLCHAINS | NEEDS_VMAS | NEEDS_REGIONS |
                                                      NEEDS_NAME_FILTER | NEEDS_TIMED_LOADS,
                                                  true,
                                                  share_export,
                                                  keep_export,
                                                  write_rows,
                                                  .pick_in_order = collector_pick_all};

static bool export_samples(struct view *view, const char *const *paths, GError **error)
{
    g_autoptr(output_t) output = output_open(view->output, OUTPUT_DOCUMENT, error);
    if (!output)
        return false;
    g_autoptr(GString) out = g_string_new(NULL);
    struct export export = {.output = output, .out = out};
    struct session_request request = view->request;
    request.detail = CELLS_NONE;
    request.begin = write_header;
    request.context = &export;
    collections_add(&request.collections, &export_collector, &export);
    g_autoptr(session_t) session = view_session_with(view, &request, paths, error);
    view_end_progress(view);
    g_clear_pointer(&export.table, sample_table_destroy);
    if (export.failure) {
        g_clear_error(error);
        g_propagate_error(error, export.failure);
    }
    if (!session || !output_write(output, out->str, out->len, error) ||
        !output_commit(output, false, error))
        return false;
    caveats_add_erased_tlb(session_largest_profile(session), session->recording->warnings);
    caveats_add_too_few_timed(session_largest_profile(session), session->recording->warnings);
    cli_warn(session->recording->warnings);
    return true;
}

static bool export_folded(struct view *view, const char *const *paths, const char *metric,
                          bool no_inlines, GError **error)
{
    view->request.needs = NEEDS_CALLCHAINS;
    keys_add(&view->request.keys, "function", NULL);
    g_autoptr(session_t) session = view_session(view, paths, error);
    view_end_progress(view);
    struct call_tree_request request = {CALLEES, .no_inlines = no_inlines};
    if (!session ||
        !call_tree_choose_metric(metric, session_largest_profile(session), &request.metric, error))
        return false;
    const struct view_input run = view_input_of(session, NULL);
    g_autoptr(call_tree_t) tree = call_tree_create(&run, 1, &request);
    g_autoptr(GString) out = g_string_new(NULL);
    calls_fold(out, tree);
    if (!file_write(view->output, out->str, out->len, error))
        return false;
    // Folded stacks have no place for a comment.
    g_autofree char *rate = clock_rate_describe(run.profile->traits.clock);
    if (rate)
        g_printerr("memlens: latencies are in ns, at %s\n", rate);
    view_warn((void *[]){session}, &run, 1);
    return true;
}

static bool export_pprof(struct view *view, const char *const *paths, bool no_inlines,
                         GError **error)
{
    if (isatty(STDOUT_FILENO) && (!view->output || g_str_equal(view->output, "-")))
        return FAIL(error, ERROR_USAGE, "a pprof profile is no text, so give it a file with -o");
    view->request.needs = NEEDS_CALLCHAINS;
    keys_add(&view->request.keys, "line", NULL);
    g_autoptr(session_t) session = view_session(view, paths, error);
    view_end_progress(view);
    if (!session)
        return false;
    const struct view_input run = view_input_of(session, NULL);
    g_autoptr(GByteArray) out = pprof_create(session, run.profile, no_inlines);
    if (!file_write(view->output, out->data, out->len, error))
        return false;
    view_warn((void *[]){session}, &run, 1);
    return true;
}

int cli_export(int argc, char **argv)
{
    g_auto(view_t) view = {0};
    g_autofree char *format = NULL, *metric = NULL;
    gboolean no_inlines = false;
    const GOptionEntry entries[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &view.output, "Write to this file", "FILE"},
        {"format", 0, 0, G_OPTION_ARG_STRING, &format,
         "samples (CSV, the default), folded or pprof", "FORMAT"},
        {"metric", 0, 0, G_OPTION_ARG_STRING, &metric,
         "Folded: what to count, in place of the cost", "COLUMN"},
        {"no-inline", 0, 0, G_OPTION_ARG_NONE, &no_inlines,
         "Folded and pprof: leave out inlined frames", NULL},
        {0},
    };
    g_autoptr(GOptionContext) context = cli_context(
        "[FILE...]",
        "Writes each sample with its names, or each call path with its cost, for other tools.",
        "Examples:\n  memlens export --level dram -o samples.csv\n  memlens export --format folded "
        "--metric misses\n");
    cli_add_options(context, GROUP_OWN, entries);
    view_add_filters(&view, context, false);
    view_add_symbol_options(&view, context);
    g_autoptr(GError) error = NULL;
    enum {
        SAMPLES,
        FOLDED,
        PPROF
    };
    unsigned kind = SAMPLES;
    if (!cli_parse(context, &argc, &argv, &error) || !view_finish(&view, &error) ||
        !cli_parse_choice("--format", format, (const char *[]){"samples", "folded", "pprof", NULL},
                          &kind, &error))
        return cli_fail(error);
    if (kind == FOLDED)
        export_folded(&view, cli_recordings(argv), metric, no_inlines, &error);
    else if (metric || (no_inlines && kind == SAMPLES))
        g_set_error(&error, MEMLENS_ERROR, ERROR_USAGE, "%s needs --format folded",
                    metric ? "--metric" : "--no-inline");
    else if (kind == PPROF)
        export_pprof(&view, cli_recordings(argv), no_inlines, &error);
    else
        export_samples(&view, cli_recordings(argv), &error);
    return error ? cli_fail(error) : STATUS_DONE;
}
