// Makes the runs of a comparison, one at a time. Commands read no input, and what they print is
// hidden unless it is asked for, or they fail.
#pragma once

#include "record/recorder.h"

// The arguments that have the shell run `text`.
#define SHELL_COMMAND(text) ((char *[]){UNCONST("/bin/sh"), UNCONST("-c"), (text), NULL})

struct runner;

// `request` says how to record, and outlives the runner. `say` gets the recorder's messages, but
// only those of the first run, since the others would repeat them.
//
// Until it is destroyed, a signal such as Ctrl-C does not end memlens: see
// runner_was_interrupted().
struct runner *runner_create(const struct record_request *request, bool shows_output,
                             void (*say)(const char *line), GError **error);
void runner_destroy(struct runner *runner);
DEFINE_CLEANUP(runner)

// Both fail if the command does, with the end of what it wrote to standard error. A run that is
// interrupted is no failure, and after one they run nothing. `name` is for messages.
bool runner_run(struct runner *runner, const char *name, char **command, GError **error);
// Also records it to `path`, and sets `elapsed` in ns.
bool runner_record(struct runner *runner, const char *name, char **command, const char *path,
                   uint64_t *elapsed, GError **error);

// If so, the last run may have been cut short, and must not count.
bool runner_was_interrupted(const struct runner *runner);
