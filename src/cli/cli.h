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
    STATUS_BOOT_OLD = 5, // These two are for `compare --kernels`.
    STATUS_BOOT_NEW = 6,
    STATUS_CANNOT_START = 127,
};

// The subcommands, in the order of --help. Each is a function cli_NAME(), which takes its own name
// as argv[0] and returns the exit status.
#define COMMANDS(COMMAND)                                                                          \
    COMMAND(doctor, "What this machine can sample, why not, and the fix")                          \
    COMMAND(record, "Sample the memory accesses of a command, of processes or of CPUs")            \
    COMMAND(report, "Show which source lines wait for memory, and for how long")                   \
    COMMAND(run, "Record a command, and then report")                                              \
    COMMAND(annotate, "Show a function's source and instructions, with the cost of each access")   \
    COMMAND(sharing, "List the cache lines that threads contend for")                              \
    COMMAND(layout, "Show the cost of a struct's members, and propose a better order")             \
    COMMAND(top, "Show what waits for memory now, or browse a recording")                          \
    COMMAND(timeline, "Show cost and latency over time")                                           \
    COMMAND(flame, "Draw call paths by their memory cost")                                         \
    COMMAND(compare, "Run two commands or kernels in turn, and show what is slower, and why")      \
    COMMAND(diff, "Show what changed between recordings, and whether it is real")                  \
    COMMAND(plot, "Make figures for a paper or a report")                                          \
    COMMAND(export, "Write resolved samples, or folded stacks")                                    \
    COMMAND(archive, "Copy a recording with all its names, so that it needs no other file")

#define DECLARE_COMMAND(name, summary) int cli_##name(int argc, char **argv);
COMMANDS(DECLARE_COMMAND)

// Prints "memlens: " and a line to standard error, with control characters made harmless.
void cli_say(const char *line);

// Installs the handler unless the signal is ignored. A command that we start then gets the signal
// as we got it, since exec() resets a handler to the default.
void cli_catch_signal(int number, void (*handler)(int));

// Whether standard error is a terminal on which a line of progress can be written over.
bool cli_can_rewrite_line(void);

// Says each sentence as a warning.
void cli_warn(const GPtrArray *sentences);

// Prints the error, and returns the exit status for it.
int cli_fail(const GError *error);

// For a subcommand's options. `examples` ends its --help.
GOptionContext *cli_context(const char *usage, const char *summary, const char *examples);

// The headings of --help, in its order.
enum option_group {
    GROUP_OWN,
    GROUP_TARGET,
    GROUP_SAMPLING,
    GROUP_EXTRAS,
    GROUP_FILE,
    GROUP_OUTPUT,
    GROUP_FILTERS,
    GROUP_SYMBOLS,
    GROUP_COUNT,
};

// `entries` ends with zeros. It is copied, but not the strings in it.
void cli_add_options(GOptionContext *context, enum option_group group, const GOptionEntry *entries);

// Leaves the operands in *argv, without the subcommand's name or a "--", and ended by NULL.
bool cli_parse(GOptionContext *context, int *argc, char ***argv, GError **error);

// Leaves *number alone if `text` is NULL.
bool cli_parse_number(const char *option, const char *text, uint64_t least, uint64_t most,
                      uint64_t *number, GError **error);

// Sets `index` to that of `text` in a list that ends with NULL. A NULL `text` leaves it alone.
bool cli_parse_choice(const char *option, const char *text, const char *const *choices,
                      unsigned *index, GError **error);

// For a --format that is text or json, or NULL.
bool cli_wants_json(const char *format, bool *json, GError **error);

// The recordings that the operands name, or the default.
const char *const *cli_recordings(char *const *operands);

// Fails if `output`, which may be NULL, is the file at `input`.
bool cli_check_distinct(const char *input, const char *output, GError **error);
