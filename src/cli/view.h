// The options that every view of a recording takes: filters, symbols and the look of the output.
#pragma once

#include "aggregate/timeline.h"
#include "render/style.h"
#include "views/input.h"

// All zeros is the default.
struct view {
    struct session_request request;
    struct timeline_options timeline;
    char *output;
    gboolean ascii;

    // As the parser leaves them, until view_finish().
    char **pids, **cpus, **ops, **levels, **times;
    char *threads, *unit, *ghz;
    gboolean user, kernel, debuginfod;
    int64_t progress_due; // When to show progress next, in microseconds.
    bool progress_shown;
};

void view_clear(struct view *view);
typedef struct view view_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(view_t, view_clear)

// It adds --unit and --ghz too. `recording` leaves out the filters whose names `memlens record`
// takes for its own.
void view_add_filters(struct view *view, GOptionContext *context, bool recording);
void view_add_symbol_options(struct view *view, GOptionContext *context);

// For a command that records too: whether its filters, or the keys in the values of --by, need call
// chains. `by` may be NULL.
bool view_wants_chains(const struct view *view, char *const *by);

// After the options are parsed.
bool view_finish(struct view *view, GError **error);

// After that, for a view of intervals: at most `most`, unless `timeline` has a length.
void view_add_timeline(struct view *view, unsigned most);

// Shows progress on a terminal.
struct session *view_session(struct view *view, const char *const *paths, GError **error);

struct session *view_session_with(struct view *view, struct session_request *request,
                                  const char *const *paths, GError **error);

// Says the warnings of a view that shows one profile of each session: that of its run.
void view_warn(void *const *sessions, const struct view_input *runs, size_t count);

// Wipes the progress line.
void view_end_progress(struct view *view);

struct style view_style(const struct view *view);
