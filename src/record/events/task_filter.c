#include "record/events/task_filter.h"

#include "record/system/tasks.h"

// The time span in which a thread id belonged to the workload.
struct lifetime {
    uint64_t born, died;
};

struct task_filter {
    bool user, kernel;
    GHashTable *threads; // Of struct lifetime, by tid. NULL if the kernel follows the tasks.
};

static void set_lifetime(struct task_filter *task_filter, uint32_t tid, uint64_t born)
{
    const struct lifetime lifetime = {born, UINT64_MAX};
    g_hash_table_insert(task_filter->threads, GUINT_TO_POINTER(tid),
                        g_memdup2(&lifetime, sizeof lifetime));
}

struct task_filter *task_filter_create(const struct setup *setup, const GArray *tasks)
{
    struct task_filter *task_filter = g_new(struct task_filter, 1);
    *task_filter = (struct task_filter){setup->request.user, setup->request.kernel};
    for (guint i = 0; i < setup->plan->events->len && !task_filter->threads; i++) {
        if (((const struct plan_event *)setup->plan->events->pdata[i])->per_cpu_only)
            task_filter->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    }
    // A command belongs to the workload from its exec on. Until then it runs our own code.
    const uint64_t born = setup->request.scope == SCOPE_COMMAND ? UINT64_MAX : 0;
    for (guint i = 0; task_filter->threads && i < tasks->len; i++)
        set_lifetime(task_filter, g_array_index(tasks, struct task, i).tid, born);
    return task_filter;
}

void task_filter_destroy(struct task_filter *task_filter)
{
    g_clear_pointer(&task_filter->threads, g_hash_table_unref);
    g_free(task_filter);
}

static struct lifetime *lifetime_of(const struct task_filter *task_filter, uint32_t tid)
{
    return g_hash_table_lookup(task_filter->threads, GUINT_TO_POINTER(tid));
}

static bool is_workload(const struct task_filter *task_filter, uint32_t tid, uint64_t time)
{
    const struct lifetime *lifetime = lifetime_of(task_filter, tid);
    return lifetime && lifetime->born <= time && time <= lifetime->died;
}

static void apply_record(struct task_filter *task_filter, const struct sideband *record)
{
    struct lifetime *known = lifetime_of(task_filter, record->tid);
    const uint64_t time = record->timestamp;
    const bool forked = record->kind == SIDEBAND_FORK;
    if (forked && is_workload(task_filter, record->parent_tid, time))
        set_lifetime(task_filter, record->tid, time);
    else if (!known)
        return;
    else if (forked && known->died < time) // The id was reused by a task outside the workload.
        known->born = known->died = 0;
    else if (record->kind == SIDEBAND_EXIT && is_workload(task_filter, record->tid, time))
        known->died = time;
    else if (record->kind == SIDEBAND_EXEC && known->died) // A thread may take its leader's id.
        *known = (struct lifetime){MIN(known->born, time), UINT64_MAX};
}

// A thread's fork record is written before its first sample, maybe to another ring. So all rings
// are scanned beyond the round's heads: then every sample of the round has a known thread. Seeing a
// record twice is harmless.
void task_filter_begin_round(struct task_filter *task_filter, const struct round *round)
{
    g_autoptr(GArray) records = g_array_new(false, false, sizeof(struct sideband));
    for (unsigned i = 0; task_filter->threads && i < round->count; i++) {
        const struct ring *ring = &round->rings[i];
        const uint64_t head = ring_head(ring);
        const uint8_t *record;
        for (uint64_t at = ring_tail(ring);
             (record = ring_next(ring, &at, head, round->scratch));) {
            struct sideband sideband;
            if (ring_parse_sideband(record, &sideband) && sideband.kind != SIDEBAND_MAP &&
                sideband.kind != SIDEBAND_COMM)
                g_array_append_val(records, sideband);
        }
    }
    g_array_sort(records, sideband_compare_times);
    for (guint i = 0; i < records->len; i++)
        apply_record(task_filter, &g_array_index(records, struct sideband, i));
}

bool task_filter_keeps(const struct task_filter *task_filter, const uint8_t *record)
{
    const struct perf_event_header header = record_header(record);
    if (header.type == PERF_RECORD_SAMPLE) {
        const bool user = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
        const struct sample_start start = sample_start_of(record);
        return (user ? task_filter->user : task_filter->kernel) &&
               (!task_filter->threads || is_workload(task_filter, start.tid, start.time));
    }
    if (!task_filter->threads || !sideband_is_record_type(header.type) ||
        header.type == PERF_RECORD_KSYMBOL)
        return true;
    struct sideband sideband;
    return ring_parse_sideband(record, &sideband) &&
           is_workload(task_filter, sideband.tid, sideband.timestamp);
}
