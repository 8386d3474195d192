// The operands and options of a view that has a before and an after.
#pragma once

#include "cli/table_options.h"
#include "compare/run_folder.h"
#include "views/diff/comparison.h"

struct diff_options {
    char **paths; // Those before come first.
    // With nothing to compare, all its runs are AFTER.
    struct comparison_request request;
    bool windows;                 // --vs-time: compare two spans of time.
    struct session_request later; // The request for the runs after.
    bool of_cost_only; // Even the runs of `memlens compare` are read without their other work.
    struct run_folder *folder; // If the operand is one.

    // Unparsed option values.
    char *work, **later_times;
    char *least_effect, *limit, *gate, *order, *metric;
};

void diff_options_clear(struct diff_options *diff);
typedef struct diff_options diff_options_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(diff_options_t, diff_options_clear)

// Adds the options that say which samples are the two sides. Call it before parsing `argv`, which
// it changes.
void diff_options_add(struct diff_options *diff, GOptionContext *context, char **argv);

// Adds only --work, of those.
void diff_options_add_work(struct diff_options *diff, GOptionContext *context);

// Adds those that say what to compare, and how to judge it.
void diff_options_add_verdicts(struct diff_options *diff, GOptionContext *context);

// Whether the operands have two sides, without being just two recordings.
bool diff_options_name_sides(const struct diff_options *diff, char *const *operands);

// After view_finish(). Then one of the next two says what the runs are.
bool diff_options_finish(struct diff_options *diff, const struct view *view, GError **error);

// Two recordings alone are a before and an after if `pairs` is set.
bool diff_options_use_operands(struct diff_options *diff, struct view *view, char *const *operands,
                               bool pairs, GError **error);

// It may be called again as runs are added. The folder outlives every comparison.
bool diff_options_use_folder(struct diff_options *diff, struct view *view,
                             const struct run_folder *folder, GError **error);

// A session for each recording, or with `merged` for each side, in an array that frees them.
GPtrArray *diff_options_sessions(struct diff_options *diff, struct view *view, bool merged,
                                 GError **error);

// Prints the comparisons, and sets `status` to that of their gate.
bool diff_print(struct table_options *options, const GPtrArray *comparisons, int *status,
                GError **error);
