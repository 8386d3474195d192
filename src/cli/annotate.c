#include "cli/cli.h"
#include "cli/table_options.h"
#include "memlens/error.h"
#include "query/function_names.h"
#include "views/annotate/output.h"
#include "views/caveats.h"

static bool show_annotations(struct table_options *options, const char *function,
                             const char *const *paths, GError **error)
{
    struct filter *filter = &options->view.request.filter;
    if (filter->functions)
        return FAIL(error, ERROR_USAGE,
                    "annotate takes the function as its first operand, and no --function");
    filter->functions = g_strdupv((char *[]){UNCONST(function), NULL});
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(session_t) session = table_options_session(options, paths, warnings, error);
    if (!session)
        return false;
    caveats_add_one_pmu(session, warnings);
    const struct profile *profile = session_largest_profile(session);
    g_autoptr(GPtrArray) annotations = annotations_create(session, profile, options->top);
    if (!annotations->len) {
        g_autofree char *missing =
            function_has_samples(function, session->catalog.resolver, profile->cells, true)
                ? NULL
                : function_name_suggest(function, session->catalog.resolver, profile->cells, NULL);
        return FAIL(error, ERROR_FORMAT,
                    "%s\n  memlens report --by function lists the functions; a name may hold *",
                    missing ?: "No sample of that function passes the other filters.");
    }
    annotations_write(table_options_output(options), session, annotations, warnings);
    return table_options_print(options, warnings, error);
}

int cli_annotate(int argc, char **argv)
{
    g_auto(table_options_t) options = {.fixed_key = true, .no_csv = true};
    g_autoptr(GOptionContext) context = cli_context(
        "FUNCTION [FILE...]",
        "Shows a function's source and instructions, with the cost of each access.",
        "Example:\n  memlens annotate __d_lookup_rcu --vmlinux vmlinux --source-dir linux\n");
    table_options_add(&options, context, false);
    g_autoptr(GError) error = NULL;
    if (!cli_parse(context, &argc, &argv, &error) ||
        !(argc || FAIL(&error, ERROR_USAGE, "give the name of a function")) ||

        !table_options_finish(&options, "function", &error) ||
        !show_annotations(&options, argv[0], cli_recordings(argv + 1), &error))
        return cli_fail(error);
    return STATUS_DONE;
}
