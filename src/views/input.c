#include "views/input.h"

#include "session/diff_input.h"

struct view_input view_input_of(const struct session *session, const struct profile *profile)
{
    const struct session_request *request = session->request;
    return (struct view_input){profile ?: session_largest_profile(session),
                               &session->catalog,
                               session->recording,
                               session->inputs,
                               session->backend,
                               &request->keys,
                               &request->filter,
                               request->symbols.source_directories,
                               session->profiles->len > 1};
}

struct view_input *view_inputs_line_up(const GPtrArray *sessions, const struct profile *model,
                                       GError **error)
{
    g_autofree struct diff_input *alike = diff_inputs_line_up(sessions, model, error);
    struct view_input *runs = alike ? g_new(struct view_input, sessions->len) : NULL;
    for (guint run = 0; runs && run < sessions->len; run++) {
        runs[run] = view_input_of(alike[run].session, alike[run].profile);
        runs[run].build = alike[run].build;
    }
    return runs;
}

bool view_inputs_are_synthetic(const struct view_input *runs, size_t count)
{
    bool synthetic = false;
    for (size_t run = 0; run < count; run++)
        synthetic |= runs[run].recording->synthetic;
    return synthetic;
}
