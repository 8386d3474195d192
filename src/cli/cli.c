#include "cli/cli.h"

#include "base/text.h"
#include "memlens/error.h"
#include "perfdata/input.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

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

void cli_warn(const GPtrArray *sentences)
{
    for (guint i = 0; i < sentences->len; i++) {
        g_autofree char *line = g_strconcat("warning: ", sentences->pdata[i], NULL);
        cli_say(line);
    }
}

int cli_fail(const GError *error)
{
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

bool cli_parse(GOptionContext *context, int *argc, char ***argv, GError **error)
{
    if (!g_option_context_parse(context, argc, argv, error))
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
    if (text && !g_ascii_string_to_unsigned(text, 10, least, most, &value, NULL))
        return FAIL(error, ERROR_USAGE, "%s must be a whole number from %" PRIu64 " to %" PRIu64,
                    option, least, most);
    *number = value;
    return true;
}

bool cli_wants_json(const char *format, bool *json, GError **error)
{
    *json = g_strcmp0(format, "json") == 0;
    return *json || !format || g_str_equal(format, "text") ||
           FAIL(error, ERROR_USAGE, "there is no format '%s'\n  choose from: text json", format);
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
        if (g_ascii_strcasecmp(text, choices[i]) == 0) {
            *index = i;
            return true;
        }
    }
    g_autofree char *all = g_strjoinv(" ", UNCONST(choices));
    return !text ||
           FAIL(error, ERROR_USAGE, "%s cannot be '%s'\n  choose from: %s", option, text, all);
}
