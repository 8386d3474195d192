#include "views/sharing/sharing.h"
#include "cli/cli.h"
#include "cli/table_options.h"
#include "memlens/error.h"
#include "views/sharing/output.h"

static bool show_sharing(struct table_options *options, const char *const *paths,
                         enum sharing_order order, GError **error)
{
    struct filter *filter = &options->view.request.filter;
    // These two choose among the lines, which keep all their accesses.
    g_auto(GStrv) types = g_steal_pointer(&filter->types),
                  objects = g_steal_pointer(&filter->objects);
    if (filter_tests_names(filter))
        return FAIL(error, ERROR_USAGE,
                    "sharing must see all accesses to a line, so it takes no --function, --image, "
                    "--op or --level");
    sharing_prepare(&options->view.request);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(session_t) session = table_options_session(options, paths, warnings, error);
    if (!session)
        return false;
    if (!(session_largest_profile(session)->traits.can_have & HAS_ADDRESS))
        return FAIL(error, ERROR_FORMAT,
                    "%s has no data addresses\n  record with memlens, perf mem or perf c2c",
                    paths[0]);
    if (order != BY_COST && !traits_know_levels(&session_largest_profile(session)->traits))
        return FAIL(error, ERROR_FORMAT,
                    "cannot sort by that: this %s recording does not measure it",
                    session->backend->name);
    g_autoptr(GArray) lines = sharing_find(
        session, order, options->top, &(const struct filter){.types = types, .objects = objects});
    sharing_write(table_options_output(options), session, lines, warnings);
    return table_options_print(options, warnings, error);
}

int cli_sharing(int argc, char **argv)
{
    g_auto(table_options_t) options = {.has_columns = true, .fixed_key = true, .no_csv = true};
    g_autofree char *sort = NULL;
    const GOptionEntry entries[] = {
        {"sort", 0, 0, G_OPTION_ARG_STRING, &sort, "cost, hitm or store_misses", "COLUMN"},
        {0},
    };
    g_autoptr(GOptionContext) context = cli_context(
        "[FILE...]",
        "Lists the cache lines that threads contend for, and tells false sharing from true.",
        "Example:\n  memlens record --allocs -- ./app && memlens sharing\n");
    cli_add_options(context, GROUP_OWN, entries);
    table_options_add(&options, context, false);
    g_autoptr(GError) error = NULL;
    static const char *const orders[] = {
        [BY_COST] = "cost", [BY_HITM] = "hitm", [BY_STORE_MISSES] = "store_misses", NULL};
    unsigned order = BY_COST;
    if (!cli_parse(context, &argc, &argv, &error) ||
        !cli_parse_choice("--sort", sort, orders, &order, &error) ||
        !table_options_finish(&options, "line", &error) ||
        !show_sharing(&options, cli_recordings(argv), (enum sharing_order)order, &error))
        return cli_fail(error);
    return STATUS_DONE;
}
