// Makes one recording.
#pragma once

#include "record/events/setup.h"

struct record_result {
    const struct backend *backend;
    uint64_t samples, lost, throttles;
    uint64_t size;
    int status; // The command's, or 0 if there is none or we ended it.
    uint64_t timed_loads;
    // With `measures_elapsed`: the ns from the command's start to its end, or with `wait_all` to
    // the end of the recording.
    uint64_t elapsed;
    bool interrupted; // By Ctrl-C or a like signal.
    bool cut_short;   // The command still ran at a limit, such as --duration.
    bool has_file;    // There is a new recording, even if it failed before its end.
    bool synthetic;
};

// After Ctrl-C or a failure it stops recording, but returns only once the command has ended.
//
// `say` gets each line for the user: how the plan was adapted, and why the recording stopped.
// It may be NULL. It is taken to write to stderr, and is called before the file is finished only
// if that would not block.
bool recorder_run(struct host *host, const struct record_request *request,
                  void (*say)(const char *line), struct record_result *result, GError **error);

// The lines that recorder_run() says of how a setup was adapted.
GPtrArray *recorder_describe_setup(const struct setup *setup);
