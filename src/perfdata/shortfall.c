#include "perfdata/shortfall.h"

#include "base/quantity.h"
#include "base/text.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#define PERIOD_STEP 10000    // The timer's shortest period.
#define SAMPLES_PER_THREAD 3 // More would flood the rings.

static bool parse(GBytes *attachment, struct shortfall *found)
{
    const size_t size = attachment ? g_bytes_get_size(attachment) : 0;
    if (size != sizeof *found && size != offsetof(struct shortfall, missed))
        return false;
    memcpy(found, g_bytes_get_data(attachment, NULL), size);
    found->detached[sizeof found->detached - 1] = '\0';
    if (size < sizeof *found)
        found->missed[SHORTFALL_SHORT_THREADS] = found->used - found->sampled;
    return found->sampled < found->used &&
           (found->threads || !found->missed[SHORTFALL_SHORT_THREADS]);
}

static void explain_short_threads(GString *text, const struct shortfall *found)
{
    const uint64_t lifetime = found->missed[SHORTFALL_SHORT_THREADS] / found->threads;
    const uint64_t period = MAX(lifetime / SAMPLES_PER_THREAD / PERIOD_STEP, 1) * PERIOD_STEP;
    g_autofree char *shorter = g_strdup_printf("with --period %" PRIu64 ", or ", period);
    g_string_append_printf(text,
                           "because %" PRIu64 " threads ended, and one that is shorter than the "
                           "period of %" PRIu64 " ns is never sampled. "
                           "Record %swith -a, whose timers belong to the CPUs.",
                           found->threads, found->period, period < found->period ? shorter : "");
}

static void explain_detached(GString *text, const struct shortfall *found)
{
    g_autofree char *names = text_printable(found->detached, false);
    g_string_append_printf(text,
                           "%s%s%sbecause the kernel stops sampling a process, and its children, "
                           "when it runs a program that gains privilege, as by setuid, or that it "
                           "may not read. Record with sudo and -a.",
                           *names ? "in " : "", names, *names ? ", " : "");
}

char *shortfall_describe(GBytes *attachment)
{
    struct shortfall found = {0};
    if (!parse(attachment, &found))
        return NULL;
    GString *text = g_string_new(NULL);
    g_string_printf(
        text, "The samples cover only %" PRIu64 " of the %" PRIu64 " ms of CPU time that was used.",
        found.sampled / NS_PER_MS, found.used / NS_PER_MS);
    for (unsigned cause = 0; cause < SHORTFALL_CAUSES; cause++) {
        if (!found.missed[cause])
            continue;
        g_string_append_printf(text, " %" PRIu64 " ms were missed ",
                               found.missed[cause] / NS_PER_MS);
        if (cause == SHORTFALL_SHORT_THREADS)
            explain_short_threads(text, &found);
        else if (cause == SHORTFALL_DETACHED)
            explain_detached(text, &found);
        else if (cause == SHORTFALL_THROTTLED)
            g_string_append(text, "because the kernel throttled sampling.");
        else
            g_string_append(
                text, "where the timer cannot fire: while a process exits, while "
                      "interrupts are disabled, or while a hypervisor has taken the CPU away.");
    }
    return g_string_free(text, false);
}
