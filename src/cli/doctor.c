#include "base/files.h"
#include "cli/cli.h"
#include "cli/view.h"
#include "doctor/planted.h"
#include "doctor/self_test.h"
#include "doctor/survey.h"
#include "memlens/error.h"
#include "memlens/plan.h"
#include "render/diagnosis.h"

static bool any_failed(const GArray *checks)
{
    bool failed = false;
    for (guint i = 0; checks && i < checks->len; i++)
        failed |= g_array_index(checks, struct check, i).verdict == VERDICT_FAILED;
    return failed;
}

static int diagnose(bool tests, bool as_json)
{
    g_autoptr(host_t) host = host_create(NULL);
    g_autoptr(GArray) survey = checks_create();
    g_autoptr(GArray) checks = tests ? checks_create() : NULL;
    struct diagnosis diagnosis = {.simulated = host_is_simulated(host),
                                  .backend = survey_machine(host, survey),
                                  .survey = survey,
                                  .self_test = checks};
    if (tests)
        self_test(host, diagnosis.backend, checks);
    plan_describe_machine(host, &(struct plan_request){.may_probe = true}, &diagnosis.machine);
    g_clear_pointer(&diagnosis.machine.host, g_free); // This is meant for a public bug report.
    g_autoptr(GString) out = g_string_new(NULL);
    const struct style style = view_style(&(struct view){0});
    if (as_json)
        render_diagnosis_json(out, &diagnosis);
    else
        render_diagnosis_text(out, &style, &diagnosis);
    machine_clear(&diagnosis.machine);
    g_autoptr(GError) error = NULL;
    if (!file_write(NULL, out->str, out->len, &error))
        return cli_fail(error);
    return any_failed(checks) ? STATUS_FAILED : STATUS_DONE;
}

int cli_doctor(int argc, char **argv)
{
    gboolean tests = false, planted = false;
    g_autofree char *format = NULL;
    const GOptionEntry entries[] = {
        {"self-test", 0, 0, G_OPTION_ARG_NONE, &tests,
         "Record known workloads, and check the figures", NULL},
        {"format", 0, 0, G_OPTION_ARG_STRING, &format, "text or json", "FORMAT"},
        {PLANTED_OPTION, 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &planted, NULL, NULL},
        {0},
    };
    g_autoptr(GOptionContext) context = cli_context(
        NULL,
        "Lists what this user can sample on this machine, and for the rest the cause and the fix.",
        "Example:\n  sudo memlens doctor --self-test\n");
    g_option_context_add_main_entries(context, entries, NULL);
    g_autoptr(GError) error = NULL;
    bool as_json = false;
    if (!cli_parse(context, &argc, &argv, &error) || !cli_wants_json(format, &as_json, &error) ||
        (argc && !FAIL(&error, ERROR_USAGE, "doctor takes no operands")))
        return cli_fail(error);
    return planted ? (int)planted_run() : diagnose(tests, as_json);
}
