#include "base/files.h"
#include "cli/archive.h"
#include "cli/cli.h"
#include "doctor/diagnosis.h"
#include "doctor/folder.h"
#include "doctor/planted.h"
#include "doctor/self_test.h"
#include "doctor/survey.h"
#include "memlens/error.h"
#include "memlens/plan.h"
#include "record/events/dry_run.h"

#include <stdio.h>

#define RECORDING_NAME "self-test.data"
#define KEPT_WIDTH 100

// Where nothing can be recorded there is no plan. That is no failure: the diagnosis says why.
static bool keep_plan(const struct folder *folder, struct host *host, struct record_request request,
                      GError **error)
{
    char name[] = RECORDING_NAME;
    request.output = name; // Its own path means nothing outside this process.
    g_autoptr(setup_t) setup = setup_create(host, &request, NULL);
    if (!setup)
        return true;
    g_autoptr(GString) text = g_string_new(NULL), json = g_string_new(NULL);
    render_dry_run(text, &request, setup, false);
    render_dry_run(json, &request, setup, true);
    return folder_write(folder, "plan.txt", text, error) &&
           folder_write(folder, "plan.json", json, error);
}

static bool keep_diagnosis(const struct folder *folder, const struct diagnosis *diagnosis,
                           GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL), json = g_string_new(NULL);
    render_diagnosis_text(text, &(struct style){.width = KEPT_WIDTH}, diagnosis);
    render_diagnosis_json(json, diagnosis);
    return folder_write(folder, "doctor.txt", text, error) &&
           folder_write(folder, "doctor.json", json, error);
}

// Whoever reads the bug report lacks this very binary, so the recording must carry its names. One
// that cannot be archived stays as it is.
static void add_names(const char *recording)
{
    g_autofree char *archive = g_strconcat(recording, ".archive", NULL);
    g_autoptr(GError) error = NULL;
    if (g_file_test(recording, G_FILE_TEST_EXISTS) &&
        archive_write(&(struct view){.output = archive}, recording, false, true, &error))
        rename(archive, recording);
    if (error)
        cli_say(error->message);
}

static bool print_diagnosis(const struct diagnosis *diagnosis, bool as_json, GError **error)
{
    g_autoptr(GString) out = g_string_new(NULL);
    const struct style style = view_style(&(struct view){0});
    if (as_json)
        render_diagnosis_json(out, diagnosis);
    else
        render_diagnosis_text(out, &style, diagnosis);
    return file_write(NULL, out->str, out->len, error);
}

// `folder` may be NULL.
static int diagnose(bool tests, enum raw_data raw, bool as_json, const struct folder *folder)
{
    g_autoptr(host_t) host = host_create(NULL);
    g_autoptr(GArray) survey = checks_create();
    g_autoptr(GArray) checks = tests ? checks_create() : NULL;
    struct diagnosis diagnosis = {
        .backend = survey_machine(host, raw, survey), .survey = survey, .self_test = checks};
    g_autofree char *recording = folder ? folder_path(folder, RECORDING_NAME) : NULL;
    const struct record_request request = {.plan = {.raw = raw, .user = true, .may_probe = true},
                                           .backend = diagnosis.backend,
                                           .output = recording,
                                           .load_timing = TIMING_IF_POSSIBLE};
    if (tests)
        self_test(host, &request, checks);
    plan_describe_machine(host, &request.plan, &diagnosis.machine);
    diagnosis.simulated = host_is_simulated(host) || machine_is_emulated(&diagnosis.machine);
    g_clear_pointer(&diagnosis.machine.host, g_free); // This is meant for a public bug report.
    g_autoptr(GError) error = NULL;
    // The folder comes first, since a reader that closes our output ends us.
    if (folder && keep_diagnosis(folder, &diagnosis, &error) &&
        keep_plan(folder, host, request, &error))
        add_names(recording);
    print_diagnosis(&diagnosis, as_json, error ? NULL : &error);
    machine_clear(&diagnosis.machine);
    if (error)
        return cli_fail(error);
    const enum verdict verdict = checks_verdict(checks);
    return verdict == VERDICT_FAILED            ? STATUS_FAILED
           : verdict == VERDICT_TOO_FEW_SAMPLES ? STATUS_UNDECIDED
                                                : STATUS_DONE;
}

int cli_doctor(int argc, char **argv)
{
    gboolean tests = false, planted = false, raw = false, no_raw = false;
    g_autofree char *format = NULL, *output = NULL;
    const GOptionEntry entries[] = {
        {"self-test", 0, 0, G_OPTION_ARG_NONE, &tests,
         "Record known workloads, and check the figures", NULL},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output,
         "Self-test: keep all in a new folder, for a bug report", "DIR"},
        {"raw", 0, 0, G_OPTION_ARG_NONE, &raw,
         "Self-test: keep IBS registers, even if the kernel may crash", NULL},
        {"no-raw", 0, 0, G_OPTION_ARG_NONE, &no_raw, "Self-test: keep no IBS registers", NULL},
        {"format", 0, 0, G_OPTION_ARG_STRING, &format, "text or json", "FORMAT"},
        {PLANTED_OPTION, 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &planted, NULL, NULL},
        {0},
    };
    g_autoptr(GOptionContext) context = cli_context(
        NULL,
        "Lists what this user can sample on this machine, and for the rest the cause and the fix.",
        "Examples:\n"
        "  sudo memlens doctor --self-test\n"
        "  sudo memlens doctor --self-test -o memlens-report\n");
    cli_add_options(context, GROUP_OWN, entries);
    g_autoptr(GError) error = NULL;
    bool as_json = false;
    if (!cli_parse(context, &argc, &argv, &error) || !cli_wants_json(format, &as_json, &error))
        return cli_fail(error);
    if (planted)
        return (int)planted_run(argv);
    g_autoptr(folder_t) folder = NULL;
    if (argc)
        g_set_error(&error, MEMLENS_ERROR, ERROR_USAGE, "doctor takes no operands");
    else if (raw && no_raw)
        g_set_error(&error, MEMLENS_ERROR, ERROR_USAGE, "--raw cannot go with --no-raw");
    else if ((raw || no_raw) && !tests)
        g_set_error(&error, MEMLENS_ERROR, ERROR_USAGE, "--raw and --no-raw need --self-test");
    else if (output && !tests)
        g_set_error(&error, MEMLENS_ERROR, ERROR_USAGE,
                    "-o needs --self-test, whose recording and output it keeps\n"
                    "  to keep this list alone: memlens doctor >FILE");
    else if (output)
        folder = folder_create(output, &error);
    const enum raw_data choice = raw ? RAW_ALWAYS : no_raw ? RAW_NEVER : RAW_IF_SAFE;
    return error ? cli_fail(error) : diagnose(tests, choice, as_json, folder);
}
