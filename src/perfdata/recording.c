#include "perfdata/recording.h"

#include "base/text.h"

#include <math.h>
#include <unistd.h>

#define THROTTLED_SHARE_MAX 0.01

const char *const average_names[AVERAGE_COUNT] = {
    [AVERAGE_WALK_CYCLES] = "cycles_per_page_walk",
    [AVERAGE_MISSES_IN_FLIGHT] = "misses_in_flight",
    [AVERAGE_CLOCK_GHZ] = "clock_ghz",
    [AVERAGE_L1_MISS_RATE] = "l1_miss_rate",
};

static void event_destroy(void *pointer)
{
    struct event *event = pointer;
    g_free(event->name);
    g_free(event->pmu);
    g_array_unref(event->ids);
    g_strfreev(event->caps);
    g_bytes_unref(event->first_raw);
    g_free(event);
}

struct recording *recording_create(void)
{
    struct recording *recording = g_new0(struct recording, 1);
    recording->events = g_ptr_array_new_with_free_func(event_destroy);
    recording->build_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    recording->pmu_names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    recording->attachments =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
    recording->notes = g_ptr_array_new_with_free_func(g_free);
    recording->averages = g_array_new(false, false, sizeof(struct counted_average));
    recording->warnings = g_ptr_array_new_with_free_func(g_free);
    recording->counters = g_array_new(false, false, sizeof(struct counters));
    recording->regions = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    recording->allocs =
        (struct logged_allocs){.warnings = g_ptr_array_new_with_free_func(g_free), .fd = -1};
    memory_map_init(&recording->memory);
    return recording;
}

void recording_destroy(struct recording *recording)
{
    machine_clear(&recording->machine);
    g_ptr_array_unref(recording->events);
    g_hash_table_unref(recording->build_ids);
    g_hash_table_unref(recording->pmu_names);
    g_hash_table_unref(recording->attachments);
    g_free(recording->backend);
    g_free(recording->command);
    g_ptr_array_unref(recording->notes);
    g_array_unref(recording->averages);
    g_ptr_array_unref(recording->warnings);
    g_array_unref(recording->counters);
    g_hash_table_unref(recording->regions);
    g_ptr_array_unref(recording->allocs.warnings);
    if (recording->allocs.fd >= 0)
        close(recording->allocs.fd);
    memory_map_clear(&recording->memory);
    g_free(recording);
}

struct event *recording_add_event(struct recording *recording, const struct perf_event_attr *attr,
                                  const char *name, const char *pmu)
{
    struct event *event = g_new0(struct event, 1);
    event->attr = *attr;
    event->name = g_strdup(name);
    event->pmu = g_strdup(pmu);
    event->ids = g_array_new(false, false, sizeof(uint64_t));
    g_ptr_array_add(recording->events, event);
    return event;
}

void recording_set_text(char **member, const char *text)
{
    g_free(*member);
    *member = text && *text ? g_strdup(text) : NULL;
}

bool recording_is_of_this_host(const struct recording *recording)
{
    return !recording->machine.host || g_str_equal(recording->machine.host, g_get_host_name());
}

GBytes *recording_attachment(const struct recording *recording, const char *name)
{
    return g_hash_table_lookup(recording->attachments, name);
}

double recording_average(const struct recording *recording, enum average average, uint32_t pmu_type)
{
    for (guint i = 0; i < recording->averages->len; i++) {
        const struct counted_average *each =
            &g_array_index(recording->averages, struct counted_average, i);
        if (each->average == average && each->pmu_type == pmu_type)
            return each->value;
    }
    return NAN;
}

uint64_t recording_cpu_time(const struct recording *recording)
{
    GBytes *attachment = recording_attachment(recording, ATTACHMENT_CPU_TIME);
    uint64_t time = 0;
    if (attachment && g_bytes_get_size(attachment) == sizeof time)
        memcpy(&time, g_bytes_get_data(attachment, NULL), sizeof time);
    return time;
}

void recording_warn(struct recording *recording, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(recording->warnings, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
    for (unsigned i = 0; i < BUILD_ID_MAX; i++) {
        if ((i < a->size ? a->bytes[i] : 0) != (i < b->size ? b->bytes[i] : 0))
            return false;
    }
    return true;
}

char *build_id_text(const struct build_id *id)
{
    GString *text = g_string_new(NULL);
    for (unsigned i = 0; i < id->size; i++)
        g_string_append_printf(text, "%02x", id->bytes[i]);
    return g_string_free(text, false);
}

bool recording_was_throttled(const struct recording *recording)
{
    double frequency = 0;
    for (guint i = 0; i < recording->events->len; i++) {
        const struct perf_event_attr *attr =
            &((const struct event *)recording->events->pdata[i])->attr;
        frequency += attr->freq ? (double)attr->sample_freq : 0;
    }
    // The throttled time is a sum over CPUs, so it is compared with CPU time where that is known.
    const double samples = (double)recording->samples;
    const double time = MAX((double)(recording->last_time - recording->first_time),
                            frequency > 0 ? 1e9 * samples / frequency : 0);
    return (double)recording->throttles > THROTTLED_SHARE_MAX * samples ||
           (double)recording->throttled_time > THROTTLED_SHARE_MAX * time;
}

bool recording_has_allocations(const struct recording *recording)
{
    return recording->allocs.logged || recording_attachment(recording, ATTACHMENT_ALLOCATIONS);
}

void recording_absorb(struct recording *recording, const struct recording *other)
{
    recording->synthetic |= other->synthetic;
    recording->complete &= other->complete;
    recording->samples += other->samples;
    recording->unreadable += other->unreadable;
    recording->lost += other->lost;
    recording->throttles += other->throttles;
    recording->throttled_time += other->throttled_time;
    recording->last_time += other->last_time - other->first_time;
    g_array_set_size(recording->averages, 0);
    g_array_set_size(recording->counters, 0);
    g_array_append_vals(recording->memory.pages, other->memory.pages->data,
                        other->memory.pages->len);
    memory_map_sort(&recording->memory);
    sentences_add_all(recording->allocs.warnings, other->allocs.warnings);
    sentences_add_all(recording->notes, other->notes);
    sentences_add_all(recording->warnings, other->warnings);
    if (g_strcmp0(recording->machine.cpu_name, other->machine.cpu_name) != 0)
        sentences_add(recording->warnings, "The recordings are of different CPUs.");
}
