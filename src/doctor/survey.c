#include "doctor/survey.h"

#include "memlens/error.h"
#include "record/events/events.h"
#include "record/events/setup.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/resource.h>

#define SETTINGS "/proc/sys/kernel/"
#define NO_KERNEL_NAMES "kernel addresses are hidden, so kernel samples get no names: "

// Tells what else --raw would bring, so that it is known before anyone tries it. The events are
// only opened, and take no sample. A note that names the option only confirms it, and is left out.
static void add_notes_of_raw(struct host *host, struct record_request request, GString *text)
{
    request.plan.raw = RAW_ALWAYS;
    g_autoptr(setup_t) setup = setup_create(host, &request, NULL);
    for (guint i = 0; setup && i < setup->plan->notes->len; i++) {
        const char *note = setup->plan->notes->pdata[i];
        if (!strstr(text->str, note) && !strstr(note, "--raw"))
            g_string_append_printf(text, "\n  With --raw: %s", note);
    }
}

static const struct backend *add_plan(struct host *host, GArray *checks, const char *name,
                                      struct record_request request)
{
    request.plan.may_probe = true;
    g_autoptr(GError) error = NULL;
    g_autoptr(setup_t) setup = setup_create(host, &request, &error);
    if (!setup) {
        checks_add(checks, name, VERDICT_FAILED, "%s", error->message);
        return NULL;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < setup->plan->events->len; i++) {
        const struct plan_event *event = setup->plan->events->pdata[i];
        if (event->attr.sample_period)
            g_string_append_printf(text, "%s%s", text->len ? ", " : "with ", event->name);
    }
    for (guint i = 0; request.backend && i < setup->plan->notes->len; i++)
        g_string_append_printf(text, "\n  %s", (const char *)setup->plan->notes->pdata[i]);
    if (request.backend && request.plan.raw == RAW_IF_SAFE)
        add_notes_of_raw(host, request, text);
    checks_add(checks, name, VERDICT_PASSED, "%s", text->str);
    return setup->backend;
}

// Where the hardware measures latencies, there is no need to time loads.
static void add_timed_loads(struct host *host, const struct backend *best, GArray *checks)
{
    if (!best || best->vendor)
        return;
    const struct record_request request = {
        .plan = {.user = true, .may_probe = true}, .backend = best, .load_timing = TIMING_REQUIRED};
    g_autoptr(GError) error = NULL;
    g_autoptr(setup_t) setup = setup_create(host, &request, &error);
    if (setup) {
        checks_add(checks, "timed loads", VERDICT_PASSED,
                   "run and record --latency measure latencies; a load over %u ns is a miss",
                   setup->scale.threshold);
        return;
    }
    // The message ends in a colon and the fix, which gets a line of its own here.
    const char *fix = error->code != ERROR_SYSTEM ? g_strrstr(error->message, ": ") : NULL;
    if (fix)
        checks_add(checks, "timed loads", VERDICT_FAILED, "%.*s\n  %s", (int)(fix - error->message),
                   error->message, fix + 2);
    else
        checks_add(checks, "timed loads", VERDICT_FAILED, "%s", error->message);
}

static int64_t setting(struct host *host, const char *path)
{
    g_autofree char *text = host_read(host, path);
    return text ? g_ascii_strtoll(text, NULL, 10) : 0;
}

static void add_locked_memory(struct host *host, GArray *checks)
{
    g_autoptr(GArray) cpus =
        plan_cpus(host, &(struct plan_request){.may_probe = true}, NULL, false);
    host_raise_limit(host, RLIMIT_MEMLOCK);
    const uint64_t each = (uint64_t)setting(host, SETTINGS "perf_event_mlock_kb") +
                          (host_limit(host, RLIMIT_MEMLOCK) >> 10) / MAX(cpus->len, 1);
    if (each > RING_SIZE >> 10 || host_capable(host, CAP_IPC_LOCK))
        checks_add(checks, "locked memory", VERDICT_PASSED,
                   "enough for a buffer of %d KB on each CPU", RING_SIZE >> 10);
    else
        checks_add(checks, "locked memory", VERDICT_FAILED,
                   "%" PRIu64 " KB for each CPU leaves small buffers, which may lose samples\n"
                   "  raise ulimit -l, or: sudo sysctl kernel.perf_event_mlock_kb=516",
                   each);
}

// The rule is that of kallsyms_show_value() in the kernel.
static void add_kernel_pointers(struct host *host, GArray *checks)
{
    const int64_t restricted = setting(host, SETTINGS "kptr_restrict");
    const int paranoid = plan_paranoid_level(host);
    if ((restricted == 0 && paranoid <= 1) || (restricted <= 1 && host_capable(host, CAP_SYSLOG)))
        checks_add(checks, "kernel symbols", VERDICT_PASSED, "/proc/kallsyms shows addresses");
    else if (restricted == 0)
        checks_add(checks, "kernel symbols", VERDICT_FAILED,
                   NO_KERNEL_NAMES "kernel.perf_event_paranoid is %d\n"
                                   "  run with sudo, or: sudo sysctl kernel.perf_event_paranoid=1",
                   paranoid);
    else if (restricted == 1)
        checks_add(checks, "kernel symbols", VERDICT_FAILED,
                   NO_KERNEL_NAMES "kernel.kptr_restrict is 1\n"
                                   "  run with sudo, or: sudo sysctl kernel.kptr_restrict=0%s",
                   paranoid > 1 ? " kernel.perf_event_paranoid=1" : "");
    else
        checks_add(checks, "kernel symbols", VERDICT_FAILED,
                   NO_KERNEL_NAMES "kernel.kptr_restrict is %" PRId64 "\n"
                                   "  sudo sysctl kernel.kptr_restrict=1, and run with sudo",
                   restricted);
}

const struct backend *survey_machine(struct host *host, enum raw_data raw, GArray *checks)
{
    const struct backend *best = NULL;
    for (const struct backend *const *each = backends; *each && (*each)->plan; each++) {
        const struct backend *usable =
            add_plan(host, checks, (*each)->name,
                     (struct record_request){.plan.raw = raw, .backend = *each});
        best = best ?: usable;
    }
    add_timed_loads(host, best, checks);
    add_plan(host, checks, "kernel code",
             (struct record_request){.plan = {.user = true, .kernel = true}});
    add_plan(host, checks, "whole machine", (struct record_request){.plan.scope = SCOPE_CPUS});
    add_kernel_pointers(host, checks);
    add_locked_memory(host, checks);
    g_autofree char *gnuplot = g_find_program_in_path("gnuplot");
    checks_add(
        checks, "gnuplot", verdict_of(gnuplot), "%s",
        gnuplot
            ?: "it is not installed, and only figures need it\n  install gnuplot-nox or gnuplot");
    return best;
}
