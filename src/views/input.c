#include "views/input.h"

#include "memlens/error.h"
#include "session/pooling.h"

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
    const struct session *first = sessions->pdata[0];
    g_autofree struct view_input *runs = g_new(struct view_input, sessions->len);
    for (guint run = 0; run < sessions->len; run++) {
        const struct session *session = sessions->pdata[run];
        const bool alike = session->backend == first->backend;
        const char *difference = "back ends";
        for (guint i = 0; alike && difference && i < session->profiles->len; i++) {
            runs[run] = view_input_of(session, session->profiles->pdata[i]);
            runs[run].build = run;
            difference = pooling_difference(first->backend, model, runs[run].profile);
        }
        if (difference) {
            const struct profile *other = session_largest_profile(session);
            g_set_error(error, MEMLENS_ERROR, ERROR_FORMAT,
                        "%s (%s) and %s (%s) have different %s\n  record both in the same way",
                        first->path, alike ? profile_event(model)->name : first->backend->name,
                        session->path, alike ? profile_event(other)->name : session->backend->name,
                        difference);
            return NULL;
        }
    }
    return g_steal_pointer(&runs);
}

bool view_inputs_are_synthetic(const struct view_input *runs, size_t count)
{
    bool synthetic = false;
    for (size_t run = 0; run < count; run++)
        synthetic |= runs[run].recording->synthetic;
    return synthetic;
}
