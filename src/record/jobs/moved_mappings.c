// The kernel reports neither mremap nor munmap. So a block that realloc has moved seems to lie in
// no mapping, or in an old one that is gone. This job compares /proc/PID/maps with the records so
// far, and writes records for the differences.
#include "base/intern_table.h"
#include "base/quantity.h"
#include "process/address_space.h"
#include "record/jobs/side_job.h"
#include "record/system/proc_maps.h"

#include <limits.h>

#define PAUSE_FACTOR 200 // Reading and comparing take at most one part in this many of the time.
#define CREDIT_NS_MAX (2 * (int64_t)NS_PER_MS)

// A block that has moved is likely to move again soon, so rounds are shorter for a while.
#define WATCHFUL_NS (NS_PER_SECOND / 2)
#define WATCHFUL_ROUND_NS (NS_PER_SECOND / 50)

// One process, as a reader of the recording will see it.
struct recorded_process {
    struct address_space *space;
    uint64_t born;
    bool is_queued;
};

struct moved_mappings {
    struct job_context *context;
    GHashTable *processes; // By pid.
    // Of struct vma *, by all that each one has: a name, an inode as its `file`, and `forbidden`.
    struct intern_table *vmas;
    GStringChunk *names;
    GArray *records; // Of struct sideband: those of this round, which come in no order.
    GQueue sampled;  // The pids that have had a sample since their maps were read.
    uint32_t last_pid;
    uint64_t round_began, last_round_began;
    uint64_t polled, found_move;
    int64_t credit_ns;
    uint8_t scratch[RECORD_SIZE_MAX];
};

// One reading of a process's maps.
struct snapshot {
    struct moved_mappings *job;
    const struct recorded_process *process;
    uint32_t pid;
    uint64_t time;
    struct address_space *unread; // What the records that are still in the rings have mapped.
};

static void process_destroy(void *pointer)
{
    struct recorded_process *process = pointer;
    address_space_destroy(process->space);
    g_free(process);
}

static void *create(struct job_context *context)
{
    const struct event *event = context->recording->events->pdata[0];
    if (host_is_simulated(context->host) || !(event->attr.sample_type & PERF_SAMPLE_ADDR))
        return NULL;
    struct moved_mappings *job = g_new0(struct moved_mappings, 1);
    job->context = context;
    job->processes = g_hash_table_new_full(NULL, NULL, NULL, process_destroy);
    job->vmas = intern_table_create_with_values(3, sizeof(struct vma *));
    job->names = g_string_chunk_new(4096);
    job->records = g_array_new(false, false, sizeof(struct sideband));
    return job;
}

static void destroy(void *self)
{
    struct moved_mappings *job = self;
    g_hash_table_unref(job->processes);
    for (uint32_t i = 0; i < job->vmas->count; i++)
        g_free(*(struct vma **)intern_table_value(job->vmas, i));
    intern_table_destroy(job->vmas);
    g_string_chunk_free(job->names);
    g_array_unref(job->records);
    g_queue_clear(&job->sampled);
    g_free(job);
}

static struct recorded_process *process_of(const struct moved_mappings *job, uint32_t pid)
{
    return g_hash_table_lookup(job->processes, GUINT_TO_POINTER(pid));
}

static struct recorded_process *begin_process(const struct moved_mappings *job,
                                              const struct sideband *record,
                                              const struct recorded_process *parent)
{
    struct recorded_process *process = g_new(struct recorded_process, 1);
    *process = (struct recorded_process){
        parent ? address_space_copy(parent->space) : address_space_create(), record->timestamp};
    g_hash_table_insert(job->processes, GUINT_TO_POINTER(record->pid), process);
    return process;
}

static void add_mapping(struct address_space *space, const struct sideband *map,
                        const struct vma *vma)
{
    const struct mapping mapping = {map->start,  map->start + map->length,     map->timestamp,
                                    STILL_ALIVE, {.offset = map->page_offset}, vma};
    address_space_map(space, &mapping, UINT64_MAX);
}

static void apply_map(const struct moved_mappings *job, const struct sideband *map)
{
    struct address_space *space =
        (process_of(job, map->pid) ?: begin_process(job, map, NULL))->space;
    const struct mapping *below = address_space_find(space, map->start - 1, UINT64_MAX);
    const struct vma guard =
        below ? (struct vma){NULL, below->start, below->end, .forbidden = below->vma->forbidden}
              : (struct vma){0};
    const char *name = vma_name(map, &guard);
    struct vma **vma =
        intern_table_at(job->vmas, (uint64_t[]){(uintptr_t)name, map->inode, map->forbidden});
    if (!*vma)
        *vma = g_memdup2(&(struct vma){name, .file = map->inode, .forbidden = map->forbidden},
                         sizeof **vma);
    add_mapping(space, map, *vma);
}

static void apply_records(const struct moved_mappings *job)
{
    g_array_sort(job->records, sideband_compare_times);
    for (guint i = 0; i < job->records->len; i++) {
        const struct sideband *record = &g_array_index(job->records, struct sideband, i);
        if (record->kind == SIDEBAND_MAP)
            apply_map(job, record);
        else if (record->kind == SIDEBAND_EXEC)
            begin_process(job, record, NULL);
        else if (record->kind == SIDEBAND_FORK && record->pid != record->parent_pid)
            begin_process(job, record, process_of(job, record->parent_pid));
        else if (record->kind == SIDEBAND_EXIT && record->pid == record->tid)
            g_hash_table_remove(job->processes, GUINT_TO_POINTER(record->pid));
    }
    g_array_set_size(job->records, 0);
}

static void see_sideband(void *self, const struct sideband *record)
{
    const struct moved_mappings *job = self;
    if (record->kernel || record->kind == SIDEBAND_COMM)
        return;
    struct sideband copy = *record;
    copy.name =
        record->kind == SIDEBAND_MAP ? g_string_chunk_insert_const(job->names, record->name) : NULL;
    g_array_append_val(job->records, copy);
}

static void see_sample(void *self, const uint8_t *sample)
{
    struct moved_mappings *job = self;
    const uint32_t pid = sample_start_of(sample).pid;
    if (pid == job->last_pid || !pid)
        return;
    job->last_pid = pid;
    struct recorded_process *process = process_of(job, pid);
    if (process && process->is_queued)
        return;
    // A process that began in this round has no entry yet.
    if (process)
        process->is_queued = true;
    else if (g_queue_find(&job->sampled, GUINT_TO_POINTER(pid)))
        return;
    g_queue_push_tail(&job->sampled, GUINT_TO_POINTER(pid));
}

// The lowest mapping that overlaps the range, or NULL.
static const struct mapping *first_within(const struct address_space *space, uint64_t start,
                                          uint64_t end)
{
    const struct mapping *around[2];
    address_space_around(space, start, UINT64_MAX, around);
    return start < end && around[1] && around[1]->start < end ? around[1] : NULL;
}

#define FOR_EACH_WITHIN(each, space, from, to)                                                     \
    for (const struct mapping *each = first_within(space, from, to); each;                         \
         each = first_within(space, each->end, to))

static void write_map(const struct snapshot *snapshot, struct sideband map, uint64_t time)
{
    map.kind = SIDEBAND_MAP;
    map.pid = map.tid = snapshot->pid;
    map.timestamp = time;
    writer_add_sideband(snapshot->job->context->writer, &map);
    see_sideband(snapshot->job, &map);
}

static void write_unknown(const struct snapshot *snapshot, uint64_t start, uint64_t end,
                          uint64_t time)
{
    write_map(snapshot,
              (struct sideband){.name = UNKNOWN_MAP_NAME, .start = start, .length = end - start},
              time);
}

// Whether samples in it get a name that would be wrong for other anonymous memory.
static bool has_own_name(const struct vma *vma)
{
    return !vma->forbidden && !g_str_equal(vma->name, UNKNOWN_MAP_NAME) &&
           !g_str_equal(vma->name, ANONYMOUS_VMA) && !g_str_equal(vma->name, "[heap]") &&
           !g_str_equal(vma->name, "[stack]") && !g_str_has_prefix(vma->name, "[anon:");
}

// Nothing is mapped in this range. Ending the old names keeps them from a block that moves here.
// A guard page is ended too, since it would make such a block look like a thread's stack.
static void compare_gap(const struct snapshot *snapshot, uint64_t start, uint64_t end)
{
    FOR_EACH_WITHIN (old, snapshot->process->space, start, end) {
        const uint64_t from = MAX(start, old->start), to = MIN(end, old->end);
        if ((has_own_name(old->vma) || old->vma->forbidden) &&
            !first_within(snapshot->unread, from, to))
            write_unknown(snapshot, from, to, snapshot->time);
    }
}

static char *file_name_of(const char *path)
{
    char *name = g_path_get_basename(path);
    if (g_str_has_suffix(name, " (deleted)"))
        name[strlen(name) - strlen(" (deleted)")] = '\0';
    return name;
}

// A file may have been renamed, /proc gives another path for one in a container, and overlayfs
// another inode. So it is enough that either the inode or the last part of the path agrees.
static bool agrees(const struct mapping *old, const struct sideband *map, bool follows_guard)
{
    const char *name = vma_name(map, NULL);
    if (g_str_equal(name, ANONYMOUS_VMA))
        return !has_own_name(old->vma) ||
               (follows_guard && g_str_equal(old->vma->name, THREAD_STACK_VMA));
    if (map->shared && old->first.offset - old->start != map->page_offset - map->start)
        return false;
    if (map->inode && map->inode == old->vma->file)
        return true;
    g_autofree char *was = file_name_of(old->vma->name), *is = file_name_of(name);
    return g_str_equal(was, is);
}

static void compare_mapping(const struct snapshot *snapshot, const struct sideband *map,
                            bool follows_guard)
{
    const uint64_t end = map->start + map->length;
    // Readers sort records only within two rounds, so none can be dated further back.
    uint64_t since = MAX(snapshot->job->last_round_began, snapshot->process->born), named = 0;
    bool replaces = false;
    FOR_EACH_WITHIN (old, snapshot->process->space, map->start, end) {
        since = MAX(since, old->born);
        if (old->vma->forbidden || g_str_equal(old->vma->name, UNKNOWN_MAP_NAME))
            continue;
        named += MIN(end, old->end) - MAX(map->start, old->start);
        replaces |= !agrees(old, map, follows_guard);
    }
    if ((named == map->length && !replaces) || first_within(snapshot->unread, map->start, end))
        return;
    // The samples of the last round may be of the old mapping or the new one, so they get no name.
    if (replaces)
        write_unknown(snapshot, map->start, end, since + 1);
    write_map(snapshot, *map, replaces ? snapshot->time : since + 1);
    snapshot->job->found_move = snapshot->time;
}

// The maps may show changes whose records have not been taken yet. False if the process has ended,
// or runs another program.
static bool find_unread(const struct snapshot *snapshot)
{
    const GArray *rings = events_rings(snapshot->job->context->events);
    for (guint i = 0; i < rings->len; i++) {
        const struct ring *ring = &g_array_index(rings, struct ring, i);
        const uint64_t head = ring_head(ring);
        const uint8_t *bytes;
        for (uint64_t at = ring_tail(ring);
             (bytes = ring_next(ring, &at, head, snapshot->job->scratch));) {
            struct sideband record;
            if (!ring_parse_sideband(bytes, &record) || record.pid != snapshot->pid)
                continue;
            if (record.kind == SIDEBAND_MAP)
                add_mapping(snapshot->unread, &record, NULL);
            else if (record.kind != SIDEBAND_COMM && record.tid == record.pid)
                return false;
        }
    }
    return true;
}

static void compare_process(struct moved_mappings *job, uint32_t pid,
                            const struct recorded_process *process)
{
    const struct snapshot snapshot = {job, process, pid, now_in_ns(), address_space_create()};
    g_autofree char *text = proc_maps_read(pid);
    char *rest = text && find_unread(&snapshot) ? text : NULL;
    for (struct sideband below = {0}, map = {0};
         rest && proc_maps_parse_line(strsep(&rest, "\n"), &map); below = map) {
        const uint64_t below_end = below.start + below.length;
        compare_gap(&snapshot, below_end, map.start);
        if (g_str_has_prefix(map.name, "[anon:"))
            map.name = "//anon";
        // Code is left to the kernel's records, and so are its own mappings, such as [stack].
        if (*map.name == '/' && !map.executable && !map.forbidden && strlen(map.name) < PATH_MAX)
            compare_mapping(&snapshot, &map, below.forbidden && below_end == map.start);
    }
    address_space_destroy(snapshot.unread);
    apply_records(job);
}

// The processes for which there is no time keep their place in the queue.
static void poll_processes(struct moved_mappings *job)
{
    uint64_t now = now_in_ns();
    job->credit_ns =
        MIN(CREDIT_NS_MAX, job->credit_ns + (int64_t)((now - job->polled) / PAUSE_FACTOR));
    job->polled = now;
    while (job->credit_ns > 0 && job->sampled.length && !job->context->full) {
        const uint32_t pid = GPOINTER_TO_UINT(g_queue_pop_head(&job->sampled));
        struct recorded_process *process = process_of(job, pid);
        if (!process)
            continue;
        process->is_queued = false;
        compare_process(job, pid, process);
        const uint64_t began = now;
        now = now_in_ns();
        job->credit_ns -= (int64_t)(now - began);
    }
    job->last_pid = 0;
}

static void see_moment(void *self, enum moment moment)
{
    struct moved_mappings *job = self;
    apply_records(job);
    if (moment == MOMENT_POLL)
        poll_processes(job);
}

static uint64_t round_length(const void *self)
{
    const struct moved_mappings *job = self;
    return job->found_move && now_in_ns() - job->found_move < WATCHFUL_NS ? WATCHFUL_ROUND_NS
                                                                          : UINT64_MAX;
}

static void begin_round(void *self, G_GNUC_UNUSED const struct round *round)
{
    struct moved_mappings *job = self;
    job->last_round_began = job->round_began;
    job->round_began = now_in_ns();
}

const struct side_job moved_mappings_job = {
    .create = create,
    .destroy = destroy,
    .see_moment = see_moment,
    .round_length = round_length,
    .begin_round = begin_round,
    .see_sideband = see_sideband,
    .see_sample = see_sample,
};
