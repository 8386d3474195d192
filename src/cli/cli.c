#include "cli/cli.h"

#include "base/text.h"
#include "memlens/error.h"
#include "perfdata/input.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// It ends a command as an error would, but with success.
#define HELP_SHOWN g_quark_from_static_string("memlens-help-shown")

static const char *const group_headings[GROUP_COUNT] = {
    [GROUP_OWN] = "Options:",
    [GROUP_TARGET] = "What to record:",
    [GROUP_SAMPLING] = "How to sample:",
    [GROUP_EXTRAS] = "Call chains, heap names and timed loads:",
    [GROUP_FILE] = "The recording:",
    [GROUP_OUTPUT] = "The output:",
    [GROUP_FILTERS] = "Filters:",
    [GROUP_SYMBOLS] = "Symbols and source:",
};

// Only our own continuation lines, which begin with two spaces, may break the line.
void cli_say(const char *line)
{
    // That nobody reads our messages is no reason to lose a result or an exit status.
    struct sigaction old;
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, &old);
    g_auto(GStrv) parts = g_strsplit(line, "\n  ", 0);
    for (char **part = parts; *part; part++) {
        g_autofree char *printable = text_printable(*part, false);
        fprintf(stderr, "%s%s\n", part == parts ? "memlens: " : "  ", printable);
    }
    sigaction(SIGPIPE, &old, NULL);
}

void cli_catch_signal(int number, void (*handler)(int))
{
    if (signal(number, handler) == SIG_IGN)
        signal(number, SIG_IGN);
}

bool cli_can_rewrite_line(void)
{
    return isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

void cli_warn(const GPtrArray *sentences)
{
    for (guint i = 0; i < sentences->len; i++) {
        g_autofree char *line = g_strconcat("warning: ", sentences->pdata[i], NULL);
        cli_say(line);
    }
}

int cli_fail(const GError *error)
{
    if (error->domain == HELP_SHOWN)
        return STATUS_DONE;
    cli_say(error->message);
    if (error->domain == G_OPTION_ERROR) {
        fprintf(stderr, "  see %s --help\n", g_get_prgname());
        return STATUS_USAGE;
    }
    if (g_error_matches(error, MEMLENS_ERROR, ERROR_COMMAND))
        return STATUS_CANNOT_START;
    return g_error_matches(error, MEMLENS_ERROR, ERROR_USAGE) ? STATUS_USAGE : STATUS_FAILED;
}

GOptionContext *cli_context(const char *usage, const char *summary, const char *examples)
{
    GOptionContext *context = g_option_context_new(usage);
    g_option_context_set_summary(context, summary);
    g_option_context_set_description(context, examples);
    return context;
}

// The entries of a group wait beside the context until cli_parse() has them all.
static GArray *entries_of(GOptionContext *context, enum option_group group)
{
    GArray *entries = g_dataset_get_data(context, group_headings[group]);
    if (!entries) {
        entries = g_array_new(true, true, sizeof(GOptionEntry));
        g_dataset_set_data_full(context, group_headings[group], entries,
                                (GDestroyNotify)g_array_unref);
    }
    return entries;
}

void cli_add_options(GOptionContext *context, enum option_group group, const GOptionEntry *entries)
{
    for (; entries->long_name; entries++)
        g_array_append_val(entries_of(context, group), *entries);
}

static gboolean show_help(G_GNUC_UNUSED const char *name, G_GNUC_UNUSED const char *value,
                          void *context, GError **error)
{
    g_autofree char *help = g_option_context_get_help(context, false, NULL);
    fputs(help, stdout);
    g_set_error_literal(error, HELP_SHOWN, 0, "");
    return false;
}

static void lower_case(char *text)
{
    for (; text && *text; text++)
        *text = g_ascii_tolower(*text);
}

// The values of these options are our own words, which may be typed in any case.
static void lower_keywords(const GOptionEntry *entry)
{
    static const char *const names[] = {"format", "by",     "backend",    "sort", "metric",
                                        "unit",   "unwind", "call-graph", "gate", NULL};
    if (!g_strv_contains(names, entry->long_name))
        return;
    if (entry->arg == G_OPTION_ARG_STRING || entry->arg == G_OPTION_ARG_FILENAME)
        lower_case(*(char **)entry->arg_data);
    for (char **each = entry->arg == G_OPTION_ARG_STRING_ARRAY ? *(char ***)entry->arg_data : NULL;
         each && *each; each++)
        lower_case(*each);
}

bool cli_parse(GOptionContext *context, int *argc, char ***argv, GError **error)
{
    // GLib's own --help would show only one group.
    const GOptionEntry help[] = {{"help", 'h', G_OPTION_FLAG_NO_ARG, G_OPTION_ARG_CALLBACK,
                                  (void *)show_help, "Show this help", NULL},
                                 {"help-all", '?', G_OPTION_FLAG_NO_ARG | G_OPTION_FLAG_HIDDEN,
                                  G_OPTION_ARG_CALLBACK, (void *)show_help, NULL, NULL},
                                 {0}};
    cli_add_options(context, GROUP_OWN, help);
    g_option_context_set_help_enabled(context, false);
    for (enum option_group i = 0; i < GROUP_COUNT; i++) {
        const GArray *entries = entries_of(context, i);
        GOptionGroup *group =
            g_option_group_new(group_headings[i], group_headings[i], "", context, NULL);
        g_option_group_add_entries(group, (const void *)entries->data);
        g_option_context_add_group(context, group);
    }
    const bool parsed = g_option_context_parse(context, argc, argv, error);
    for (enum option_group i = 0; parsed && i < GROUP_COUNT; i++) {
        const GArray *entries = entries_of(context, i);
        for (guint k = 0; k < entries->len; k++)
            lower_keywords(&g_array_index(entries, GOptionEntry, k));
    }
    g_dataset_destroy(context);
    if (!parsed)
        return false;
    (*argv)[*argc] = NULL;
    const int skipped = *argc > 1 && g_str_equal((*argv)[1], "--") ? 2 : 1;
    *argc -= skipped;
    *argv += skipped;
    return true;
}

bool cli_parse_number(const char *option, const char *text, uint64_t least, uint64_t most,
                      uint64_t *number, GError **error)
{
    guint64 value = *number;
    // A number such as 1e6 or 2.5e5 is written out first.
    char *end;
    const double real = g_ascii_strtod(text ?: "", &end);
    g_autofree char *whole =
        text && strpbrk(text, "eE") && !strpbrk(text, "xX") && !*end && real == floor(real)
            ? g_strdup_printf("%.0f", real)
            : NULL;
    if (text && !g_ascii_string_to_unsigned(whole ?: text, 10, least, most, &value, NULL))
        return FAIL(error, ERROR_USAGE, "%s must be a whole number from %" PRIu64 " to %" PRIu64,
                    option, least, most);
    *number = value;
    return true;
}

bool cli_wants_json(const char *format, bool *json, GError **error)
{
    unsigned index = 0;
    const bool known =
        cli_parse_choice("--format", format, (const char *[]){"text", "json", NULL}, &index, error);
    *json = index == 1;
    return known;
}

const char *const *cli_recordings(char *const *operands)
{
    static const char *const fallback[] = {DEFAULT_RECORDING, NULL};
    return *operands ? (const char *const *)operands : fallback;
}

static bool is_same_file(const char *first, const char *second)
{
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

// perf's directories hold "data", "data.0" and so on.
static bool is_part_of(const char *input, const char *output)
{
    g_autofree char *header = input_header_path(input), *name = g_path_get_basename(output),
                    *folder = g_path_get_dirname(output),
                    *beside = g_build_filename(folder, "data", NULL);
    return g_regex_match_simple("^data(\\.[0-9]+)?$", name, 0, 0) &&
           g_file_test(output, G_FILE_TEST_EXISTS) && is_same_file(header, beside);
}

bool cli_check_distinct(const char *input, const char *output, GError **error)
{
    if (output && (is_same_file(input, output) || is_part_of(input, output)))
        return FAIL(error, ERROR_USAGE, "%s is the recording itself\n  give -o another file",
                    output);
    return true;
}

bool cli_parse_choice(const char *option, const char *text, const char *const *choices,
                      unsigned *index, GError **error)
{
    for (unsigned i = 0; text && choices[i]; i++) {
        if (g_str_equal(text, choices[i])) {
            *index = i;
            return true;
        }
    }
    g_autofree char *all = g_strjoinv(" ", UNCONST(choices));
    return !text ||
           FAIL(error, ERROR_USAGE, "%s cannot be '%s'\n  choose from: %s", option, text, all);
}
