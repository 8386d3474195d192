#include "session/diff_input.h"

#include "memlens/error.h"
#include "session/pooling.h"

struct diff_input *diff_inputs_line_up(const GPtrArray *sessions, const struct profile *model,
                                       GError **error)
{
    const struct session *first = sessions->pdata[0];
    g_autofree struct diff_input *runs = g_new(struct diff_input, sessions->len);
    for (guint run = 0; run < sessions->len; run++) {
        const struct session *session = sessions->pdata[run];
        const char *difference = "back ends";
        for (guint i = 0;
             difference && session->backend == first->backend && i < session->profiles->len; i++) {
            runs[run] = (struct diff_input){session, session->profiles->pdata[i], run};
            difference = pooling_difference(first->backend, model, runs[run].profile);
        }
        if (difference) {
            const struct profile *other = session->profiles->pdata[0];
            const bool alike = session->backend == first->backend;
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

bool diff_inputs_are_synthetic(const struct diff_input *runs, size_t count)
{
    bool synthetic = false;
    for (size_t run = 0; run < count; run++)
        synthetic |= runs[run].session->recording->synthetic;
    return synthetic;
}
