#include "record/system/system_counters.h"

#include "base/proc_files.h"
#include "base/quantity.h"

#include <string.h>

// `name` is the start of a line.
static uint64_t number_after(const char *text, const char *name, unsigned shift)
{
    const char *found = text ? strstr(text, name) : NULL;
    return found ? g_ascii_strtoull(found + strlen(name), NULL, 10) << shift : NOT_COUNTED;
}

// The numbers of a "cpu" line of /proc/stat.
enum {
    USER,
    NICE,
    SYSTEM,
    IDLE,
    WAITING,
    INTERRUPT,
    SOFT_INTERRUPT,
    STOLEN,
    FIELDS
};

static void read_cpus(char *text, uint64_t *values)
{
    uint64_t ticks[FIELDS], all = 0;
    if (!text || !g_str_has_prefix(text, "cpu "))
        return;
    text += strlen("cpu ");
    for (unsigned i = 0; i < FIELDS; i++)
        all += ticks[i] = g_ascii_strtoull(text, &text, 10);
    values[COUNTER_USER_CPU] = ticks[USER] + ticks[NICE];
    values[COUNTER_SYSTEM_CPU] = ticks[SYSTEM] + ticks[INTERRUPT] + ticks[SOFT_INTERRUPT];
    values[COUNTER_ALL_CPU] = all;
}

struct counters system_counters_read(struct host *host)
{
    g_autofree char *cpus = host_read(host, "/proc/stat"),
                    *memory = host_read(host, "/proc/meminfo"),
                    *events = host_read(host, "/proc/vmstat");
    struct counters counters = {
        now_in_ns(),
        {NOT_COUNTED, NOT_COUNTED, NOT_COUNTED, number_after(memory, "\nMemFree:", 10),
         number_after(memory, "\nCached:", 10), number_after(events, "\npgfault ", 0),
         number_after(events, "\nthp_fault_alloc ", 0),
         number_after(events, "\ncompact_stall ", 0)}};
    read_cpus(cpus, counters.values);
    return counters;
}

GArray *system_counters_idle_times(struct host *host)
{
    GArray *times = g_array_new(false, true, sizeof(uint64_t));
    g_autofree char *text = host_read(host, "/proc/stat");
    for (char *rest = text; rest && (rest = strstr(rest, "\ncpu"));) {
        const uint64_t cpu = g_ascii_strtoull(rest + strlen("\ncpu"), &rest, 10);
        uint64_t ticks[FIELDS];
        for (unsigned i = 0; i < FIELDS; i++)
            ticks[i] = g_ascii_strtoull(rest, &rest, 10);
        g_array_set_size(times, MAX(times->len, (guint)cpu + 1));
        g_array_index(times, uint64_t, cpu) = proc_ticks_to_ns(ticks[IDLE] + ticks[WAITING]);
    }
    return times;
}

uint64_t system_counters_busy_time(const struct counters *first, const struct counters *last)
{
    if (first->values[COUNTER_ALL_CPU] == NOT_COUNTED ||
        last->values[COUNTER_ALL_CPU] == NOT_COUNTED)
        return 0;
    const uint64_t ticks = last->values[COUNTER_USER_CPU] + last->values[COUNTER_SYSTEM_CPU] -
                           first->values[COUNTER_USER_CPU] - first->values[COUNTER_SYSTEM_CPU];
    return proc_ticks_to_ns(ticks);
}
