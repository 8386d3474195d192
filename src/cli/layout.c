#include "aggregate/footprint.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/table_options.h"
#include "memlens/error.h"
#include "perfdata/input.h"
#include "views/caveats.h"
#include "views/layout/output.h"
#include "views/report/gains.h"
#include "views/sharing/sharing.h"

#include <stdio.h>

#define SUGGESTIONS_MAX 8
#define TYPOS_MAX 2

static bool is_keyword(const char *word)
{
    return g_strv_contains((const char *[]){"struct", "class", "union", "enum", NULL}, word);
}

static bool is_near(const char *wanted, const char *name)
{
    g_autofree char *a = g_ascii_strdown(wanted, -1), *b = g_ascii_strdown(name, -1);
    return strstr(b, a) ||
           (strlen(b) <= strlen(a) + TYPOS_MAX && text_edit_distance(a, b) <= TYPOS_MAX);
}

// The costliest names that are near `wanted`, or any if it is NULL.
static char *list_names(const GPtrArray *usages, const char *wanted)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < usages->len && names->len < SUGGESTIONS_MAX; i++) {
        const char *name = ((const struct type_usage *)usages->pdata[i])->layout->name;
        g_autofree char *printable = text_printable(name, false);
        if (!wanted || is_near(wanted, name))
            sentences_add(names, "%s", printable);
    }
    g_ptr_array_add(names, NULL);
    return g_strjoinv(", ", (char **)names->pdata);
}

// The first `top` of the usages that have this name, which may begin with a keyword. A NULL name
// takes any, and a `top` of 0 all. It fails if there are none. The array borrows its entries.
static GPtrArray *choose_types(const GPtrArray *usages, const char *name, unsigned top,
                               GError **error)
{
    if (!usages->len) {
        g_set_error(error, MEMLENS_ERROR, ERROR_FORMAT,
                    "no sample is known to access a struct\n  types need debug information: build "
                    "with -g, or give --vmlinux; memlens report --by type tells what is missing");
        return NULL;
    }
    g_autofree char *first_word = name ? g_strndup(name, strcspn(name, " ")) : NULL;
    if (name && strchr(name, ' ') && is_keyword(first_word))
        name += strlen(first_word) + strspn(name + strlen(first_word), " ");
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    for (guint i = 0; i < usages->len && (!top || chosen->len < top); i++) {
        if (!name || g_str_equal(name, ((const struct type_usage *)usages->pdata[i])->layout->name))
            g_ptr_array_add(chosen, usages->pdata[i]);
    }
    if (chosen->len)
        return g_steal_pointer(&chosen);
    g_autofree char *near = list_names(usages, name), *costliest = list_names(usages, NULL);
    g_set_error(error, MEMLENS_ERROR, ERROR_FORMAT, "no struct named '%s' has samples\n  %s: %s",
                name, *near ? "these similar names have samples" : "the costliest are",
                *near ? near : costliest);
    return NULL;
}

// A Go type, such as net/http.Server, looks like a path, so that is not enough. Nor is it enough
// that a file exists, since a program often has the name of its main struct.
static bool is_recording(const char *operand)
{
    if (g_regex_match_simple("^-\\z|^[./]|\\.data\\b", operand, G_REGEX_RAW, 0) ||
        (strpbrk(operand, "./") && g_file_test(operand, G_FILE_TEST_EXISTS)))
        return true;
    g_autofree char *path = input_header_path(operand);
    FILE *file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "re") : NULL;
    uint64_t magic = 0;
    const bool found = file && fread(&magic, sizeof magic, 1, file) && magic == PERF_MAGIC;
    if (file)
        fclose(file);
    return found;
}

static bool show_layouts(struct table_options *options, char *const *operands, const char *top_text,
                         GError **error)
{
    const bool has_keyword = *operands && is_keyword(*operands);
    if (has_keyword && !*++operands)
        return FAIL(error, ERROR_USAGE, "give a name after '%s'", operands[-1]);
    const char *name = has_keyword || (*operands && !is_recording(*operands)) ? *operands++ : NULL;
    uint64_t top = name ? 0 : 1;
    if (!cli_parse_number("--top", top_text, 0, INT32_MAX, &top, error))
        return false;
    struct session_request *request = &options->view.request;
    sharing_prepare(request);
    gains_prepare(request);
    request->detail = CELLS_WHOLE;
    collections_add(&request->collections, &footprint_collector, NULL);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(session_t) session =
        table_options_session(options, cli_recordings(operands), warnings, error);
    if (!session)
        return false;
    caveats_add_one_pmu(session, warnings);
    struct profile *profile = session->profiles->pdata[0];
    // The lines were collected before the filters on names, and so would not add up with the rest.
    g_autoptr(GArray) contended =
        filter_tests_names(&request->filter) ? NULL : sharing_find(session, BY_COST, 0, NULL);
    g_autoptr(gains_t) gains = gains_create(session, profile, contended);
    g_autoptr(GPtrArray) usages = type_usages_create(&session->catalog, profile, 0);
    g_autoptr(GPtrArray) chosen = choose_types(usages, name, (unsigned)top, error);
    if (!chosen) {
        cli_warn(warnings); // They may name the file that is missing.
        return false;
    }
    g_autoptr(GArray) footprints =
        footprints_estimate(collections_result(&profile->collections, &footprint_collector));
    g_autoptr(GPtrArray) proposals =
        g_ptr_array_new_with_free_func((GDestroyNotify)proposal_destroy);
    const struct layout_view view = {
        {session->catalog.resolver, profile, gains->replays, contended, footprints},
        usages,
        chosen,
        proposals,
        warnings};
    for (guint i = 0; i < chosen->len; i++)
        g_ptr_array_add(proposals, proposal_create(&view.evidence, chosen->pdata[i]));
    layout_write(table_options_output(options), session, &view);
    return table_options_print(options, warnings, error);
}

int cli_layout(int argc, char **argv)
{
    g_auto(table_options_t) options = {.fixed_key = true, .no_top = true, .no_csv = true};
    g_autofree char *top = NULL;
    const GOptionEntry entries[] = {
        {"top", 0, 0, G_OPTION_ARG_STRING, &top,
         "Without a TYPE, show this many structs (1); 0 for all", "N"},
        {0},
    };
    g_autoptr(GOptionContext) context = cli_context(
        "[TYPE] [FILE...]",
        "Shows a struct's members, holes and cache lines, with the cost of each member, and\n"
        "proposes a better layout as source. Without a TYPE, it shows the costliest struct.",
        "Examples:\n"
        "  memlens record -- ./app && memlens layout\n"
        "  memlens layout struct inode perf.data --vmlinux vmlinux\n");
    cli_add_options(context, GROUP_OWN, entries);
    table_options_add(&options, context, false);
    g_autoptr(GError) error = NULL;
    if (!cli_parse(context, &argc, &argv, &error) ||
        !table_options_finish(&options, "function", &error) ||
        !show_layouts(&options, argv, top, &error))
        return cli_fail(error);
    return STATUS_DONE;
}
