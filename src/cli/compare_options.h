// The options of `memlens compare`, and the steps that its two experiments share.
#pragma once

#include "cli/diff_options.h"
#include "cli/record.h"
#include "compare/runner.h"

struct compare_options {
    struct record_options record;
    struct table_options table;
    struct diff_options diff;
    char *folder;   // From -o, or NULL.
    char *kernels;  // The folder of --kernels, or NULL.
    char **prepare; // Shell commands: none, one for both sides, or one for each.
    uint64_t warmups;
    uint64_t runs;     // Of each side. 0 to go on until the verdict is decided.
    uint64_t max_time; // In ns. 0 for the default.
    gboolean shows_output;
    char *warmups_text, *runs_text, *max_time_text; // Unparsed option values.
};

void compare_options_clear(struct compare_options *options);
typedef struct compare_options compare_options_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(compare_options_t, compare_options_clear)

// `options` must be all zeros. Call it before parsing `argv`.
void compare_options_add(struct compare_options *options, GOptionContext *context, char **argv);
bool compare_options_finish(struct compare_options *options, char **operands, GError **error);

// Runs the side's --prepare, if there is one. It must come before each run, and each warm-up.
bool compare_options_prepare(const struct compare_options *options, struct runner *runner,
                             enum side side, GError **error);

// The runs so far, read and compared.
struct look {
    GPtrArray *sessions, *comparisons;
    enum progress_of_runs progress; // The least of the comparisons'.
};

// Replaces what `look` held.
bool look_take(struct look *look, struct compare_options *options, const struct run_folder *folder,
               GError **error);
void look_clear(struct look *look);
typedef struct look look_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(look_t, look_clear)
