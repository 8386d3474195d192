// One profile, with the parts of its session that it takes to name and describe it. A view's entry
// point makes it from the session. A comparison has one for each run.
#pragma once

#include "session/session.h"

struct view_input {
    const struct profile *profile;
    const struct catalog *catalog;
    const struct recording *recording; // The first that was read, with the counts of all.
    const GArray *files;               // Of struct session_input: each that was read.
    const struct backend *backend;
    const struct keys *keys;
    const struct filter *filter;
    char **source_directories;
    bool one_of_several; // The session has other profiles too.
    unsigned build; // Runs of one number are taken to be of one build, and have the same lines.
};

// `profile` may be NULL, for the largest.
struct view_input view_input_of(const struct session *session, const struct profile *profile);

// For each session, its profile that is like `model`, a profile of the first, with the session's
// index as its build. The caller frees the array. Fails with the difference that there is.
struct view_input *view_inputs_line_up(const GPtrArray *sessions, const struct profile *model,
                                       GError **error);

// Whether any of them is.
bool view_inputs_are_synthetic(const struct view_input *runs, size_t count);
