// What the subcommands share.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define DEFAULT_RECORDING "memlens.data"

enum {
    STATUS_DONE = 0,
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_TRIPPED = 3,
    STATUS_UNDECIDED = 4,
    STATUS_CANNOT_START = 127,
};

// Each takes its own name as argv[0], and returns the exit status.
int cli_annotate(int argc, char **argv);
int cli_sharing(int argc, char **argv);
int cli_export(int argc, char **argv);
int cli_flame(int argc, char **argv);
int cli_timeline(int argc, char **argv);
int cli_top(int argc, char **argv);
int cli_archive(int argc, char **argv);
int cli_diff(int argc, char **argv);
int cli_plot(int argc, char **argv);
int cli_doctor(int argc, char **argv);
int cli_record(int argc, char **argv);
int cli_report(int argc, char **argv);
int cli_run(int argc, char **argv);

// Prints "memlens: " and a line to standard error, with control characters made harmless.
void cli_say(const char *line);

// Says each sentence as a warning.
void cli_warn(const GPtrArray *sentences);

// Prints the error, and returns the exit status for it.
int cli_fail(const GError *error);

// For a subcommand's options. `examples` ends its --help.
GOptionContext *cli_context(const char *usage, const char *summary, const char *examples);

// Leaves the operands in *argv, without the subcommand's name or a "--", and ended by NULL.
bool cli_parse(GOptionContext *context, int *argc, char ***argv, GError **error);

// Leaves *number alone if `text` is NULL.
bool cli_parse_number(const char *option, const char *text, uint64_t least, uint64_t most,
                      uint64_t *number, GError **error);

// For a --format that is text or json, or NULL.
bool cli_wants_json(const char *format, bool *json, GError **error);

// The recordings that the operands name, or the default.
const char *const *cli_recordings(char *const *operands);

// Fails if `output`, which may be NULL, is the file at `input`.
bool cli_check_distinct(const char *input, const char *output, GError **error);
