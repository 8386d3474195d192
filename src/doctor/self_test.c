#include "doctor/self_test.h"

#include "doctor/expectations.h"
#include "doctor/planted.h"
#include "memlens/error.h"
#include "record/recorder.h"

#include <glib/gstdio.h>
#include <inttypes.h>

#define SAMPLES_MIN 50
// About one op in three of a chase is a load. With so many samples, too few usable ones is a fault.
#define SAMPLES_PLENTY 1000

static bool check_recording(const char *path, int status, const char *const *pmus, GArray *checks,
                            GError **error)
{
    if (status != PLANTED_DONE && status != PLANTED_NO_HUGE_PAGES)
        return FAIL(error, ERROR_COMMAND, "the workload failed, with status %d", status);
    const struct session_request request = {.keys = expectations_keys()};
    g_autoptr(session_t) session = session_create((const char *[]){path, NULL}, &request, error);
    if (!session)
        return false;
    const struct recording *recording = session->recording;
    if (!recording->complete)
        return FAIL(error, ERROR_FORMAT, "the recording is not complete");
    uint32_t used = 0;
    for (guint i = 0; i < session->profiles->len; i++)
        used += ((const struct profile *)session->profiles->pdata[i])->total.sums.samples;
    const uint64_t samples =
        recording->samples - profile_loads_read(session_largest_profile(session));
    const bool enough = used >= SAMPLES_MIN;
    const bool thin = !enough && samples < SAMPLES_PLENTY;
    checks_add(checks, "recording", thin ? VERDICT_TOO_FEW_SAMPLES : verdict_of(enough),
               "%u of %" PRIu64 " %s samples used, %" PRIu64 " lost%s", used, samples,
               session->backend->name, recording->lost,
               enough ? "" : ", and this needs " G_STRINGIFY(SAMPLES_MIN));
    expectations_check(session, pmus, status == PLANTED_DONE, checks);
    return true;
}

// Adds the name of each PMU that samples, and the list of its CPUs if it lacks some.
static void list_pmus(const struct setup *setup, GPtrArray *names, GPtrArray *cpu_lists)
{
    const struct plan *plan = setup->plan;
    for (guint i = 0; i < plan->events->len; i++) {
        const struct plan_event *event = plan->events->pdata[i];
        if (!event->attr.sample_period ||
            g_ptr_array_find_with_equal_func(names, event->pmu, g_str_equal, NULL))
            continue;
        g_ptr_array_add(names, event->pmu);
        if (event->cpus->len == setup->tracker->cpus->len)
            continue;
        GString *list = g_string_new(NULL);
        for (guint k = 0; k < event->cpus->len; k++)
            g_string_append_printf(list, "%s%d", k ? "," : "", g_array_index(event->cpus, int, k));
        g_ptr_array_add(cpu_lists, g_string_free(list, false));
    }
}

static bool record_and_check(struct host *host, struct record_request request, GArray *checks,
                             GError **error)
{
    g_autoptr(setup_t) setup = setup_create(host, &request, error);
    char *program = setup ? g_file_read_link("/proc/self/exe", error) : NULL;
    if (!program)
        return false;
    g_autoptr(GPtrArray) command = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(command, program);
    g_ptr_array_add(command, g_strdup("doctor"));
    g_ptr_array_add(command, g_strdup("--" PLANTED_OPTION));
    // Left to the scheduler, the workload would run on one kind of a hybrid's cores, or on a kind
    // that is not sampled.
    g_autoptr(GPtrArray) pmus = g_ptr_array_new();
    list_pmus(setup, pmus, command);
    g_ptr_array_add(pmus, NULL);
    g_ptr_array_add(command, NULL);
    request.command = (char **)command->pdata;
    struct record_result result;
    return recorder_run(host, &request, NULL, &result, error) &&
           check_recording(request.output, result.status, (const char *const *)pmus->pdata, checks,
                           error);
}

void self_test(struct host *host, const struct record_request *request, GArray *checks)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *scratch = request->output ? NULL : g_dir_make_tmp("memlens-XXXXXX", &error);
    g_autofree char *path = scratch ? g_build_filename(scratch, "self-test.data", NULL) : NULL;
    struct record_request own = *request;
    own.output = request->output ?: path;
    if (!own.output || !record_and_check(host, own, checks, &error)) {
        checks_add(checks, "recording", VERDICT_FAILED, "%s", error->message);
        expectations_skip(checks);
    }
    if (scratch) {
        g_unlink(path);
        g_rmdir(scratch);
    }
}
