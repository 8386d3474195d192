#include "record/coverage.h"

#include "base/proc_files.h"
#include "base/quantity.h"
#include "perfdata/format.h"
#include "perfdata/shortfall.h"
#include "record/sample_start.h"
#include "record/synthesize.h"

#include <string.h>
#include <unistd.h>

#define MISSED_SHARE_MIN 0.3
#define MISSED_NS_MIN 50e6 // /proc counts in hundredths of a second.

// Fields of /proc/PID/stat, from the one after the name. Each is followed by the time in the
// kernel.
enum {
    STAT_USER_TIME = 11,
    STAT_CHILDREN_USER_TIME = 13,
};

// A process's time in the sampled mode, with that of its reaped children.
struct ticks {
    bool known;
    uint64_t first, last;
};

struct coverage {
    const struct plan_event *timer;
    // Of struct ticks, by pid. The timer counts both modes even if it samples one, so then it is
    // /proc that tells the time. Otherwise this is empty.
    GHashTable *processes;
    uint64_t sampled; // In ns.
    uint64_t exits;
    bool throttled;
};

struct coverage *coverage_create(const struct setup *setup, const GArray *tasks)
{
    const struct plan_event *timer = setup->plan->events->pdata[0];
    if (timer->attr.type != PERF_TYPE_SOFTWARE || timer->attr.config != PERF_COUNT_SW_CPU_CLOCK ||
        !plan_follows_tasks(&setup->request, timer))
        return NULL;
    struct coverage *coverage = g_new(struct coverage, 1);
    *coverage = (struct coverage){timer, g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    for (guint i = 0; (timer->attr.exclude_kernel || timer->attr.exclude_user) && i < tasks->len;
         i++)
        g_hash_table_insert(coverage->processes,
                            GUINT_TO_POINTER(g_array_index(tasks, struct task, i).pid),
                            g_new0(struct ticks, 1));
    return coverage;
}

void coverage_destroy(struct coverage *coverage)
{
    g_hash_table_unref(coverage->processes);
    g_free(coverage);
}

void coverage_see(struct coverage *coverage, const uint8_t *record)
{
    const uint32_t type = record_header(record).type;
    // A late timer may report several periods at once.
    uint64_t period = 0;
    if (type == PERF_RECORD_SAMPLE)
        memcpy(&period, record + sample_period_offset(coverage->timer->attr.sample_type),
               sizeof period);
    coverage->sampled += period;
    coverage->exits += type == PERF_RECORD_EXIT;
    coverage->throttled |= type == PERF_RECORD_THROTTLE;
}

static void read_ticks(void *pid, void *value, void *context)
{
    const unsigned mode = ((const struct coverage *)context)->timer->attr.exclude_user;
    g_autofree char *path = g_strdup_printf("/proc/%u/stat", GPOINTER_TO_UINT(pid)), *text = NULL;
    g_file_get_contents(path, &text, NULL, NULL);
    g_auto(GStrv) fields = proc_stat_fields(text);
    if (g_strv_length(fields) <= STAT_CHILDREN_USER_TIME + mode)
        return;
    const uint64_t now = g_ascii_strtoull(fields[STAT_USER_TIME + mode], NULL, 10) +
                         g_ascii_strtoull(fields[STAT_CHILDREN_USER_TIME + mode], NULL, 10);
    struct ticks *ticks = value;
    *ticks = (struct ticks){true, ticks->known ? ticks->first : now, MAX(ticks->last, now)};
}

void coverage_poll(struct coverage *coverage)
{
    g_hash_table_foreach(coverage->processes, read_ticks, coverage);
}

static uint64_t time_used(const struct coverage *coverage, const struct events *events)
{
    uint64_t ticks = 0;
    GHashTableIter each;
    void *value;
    for (g_hash_table_iter_init(&each, coverage->processes);
         g_hash_table_iter_next(&each, NULL, &value);)
        ticks += ((const struct ticks *)value)->last - ((const struct ticks *)value)->first;
    const uint64_t counted = events_read_count(events, coverage->timer),
                   in_mode = ticks * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
    return g_hash_table_size(coverage->processes) ? MIN(counted, in_mode) : counted;
}

void coverage_finish(const struct coverage *coverage, const struct events *events, uint64_t lost,
                     struct writer *writer, GPtrArray *messages)
{
    const uint64_t period = coverage->timer->attr.sample_period;
    const struct shortfall found = {time_used(coverage, events), coverage->sampled + lost * period,
                                    period, coverage->exits};
    const double missed = (double)found.used - (double)found.sampled;
    // A short thread loses under a period. A larger gap has another cause: the kernel's split into
    // user and system time is rough, and a hypervisor may take the CPU away.
    if (coverage->throttled || missed < MISSED_NS_MIN ||
        missed < MISSED_SHARE_MIN * (double)found.used ||
        missed > (double)found.threads * (double)period)
        return;
    g_autoptr(GBytes) attachment = g_bytes_new(&found, sizeof found);
    writer_add_attachment(writer, ATTACHMENT_SHORTFALL, attachment);
    g_autofree char *sentence = shortfall_describe(attachment);
    g_ptr_array_add(messages, g_strconcat("warning: ", sentence, NULL));
}
