// What the subcommands share.
#pragma once

#include <glib.h>
#include <stdbool.h>

#define DEFAULT_RECORDING "memlens.data"

enum {
    STATUS_DONE = 0,
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
};

// Each takes its own name as argv[0], and returns the exit status.
int cli_record(int argc, char **argv);
int cli_report(int argc, char **argv);

// Prints "memlens: " and a line to standard error, with control characters made harmless.
void cli_say(const char *format, ...) G_GNUC_PRINTF(1, 2);

// Prints the error, and returns the exit status for it.
int cli_fail(const GError *error);
