// The recorder's end of memlens/region.h.
#include <errno.h>
#include <inttypes.h>
#include <signal.h>

#define MEMLENS_REGION_LAYOUT_ONLY
#include "base/quantity.h"
#include "base/text.h"
#include "memlens/region.h"
#include "record/jobs/side_job.h"
#include "record/system/shared_log.h"

#define PATH_SIZE_MAX 4096
#define ROUND_NS (NS_PER_SECOND / 100) // The log is small, so it is drained often while in use.
#define MARKS_AT_ONCE 2048
#define REAP_NS (NS_PER_SECOND / 20) // How often to look for threads that have ended.

// How far a queue has been read. It is private, since the programs may write anything to the log.
struct position {
    uint32_t tail;
    uint32_t chunk; // That of the last mark read, or MEMLENS_CHUNKS.
};

struct region_log {
    const struct job_context *context;
    struct shared_log shared;
    bool written[MEMLENS_NAMES];
    struct position positions[MEMLENS_THREADS];
    GArray *marks; // Of struct mark: those of the thread that is being drained.
    uint64_t reaped;
    uint64_t drained; // When the last drain began. The samples in the file are all earlier.
    bool in_use;      // A thread has made marks, and still runs.
};

static void reset_queue(struct region_log *log, unsigned index)
{
    struct memlens_shared *shared = log->shared.bytes;
    shared->queues[index] = (struct memlens_queue){.first = MEMLENS_CHUNKS};
    log->positions[index] = (struct position){.chunk = MEMLENS_CHUNKS};
}

static void *create_early(struct job_context *context, G_GNUC_UNUSED GError **error)
{
    if (!context->request->command)
        return NULL;
    g_autofree struct region_log *log = g_new0(struct region_log, 1);
    if (!shared_log_open(&log->shared, sizeof(struct memlens_shared))) {
        sentences_add(context->notes,
                      "Any regions that the command marks are not recorded, because their log "
                      "could not be made: %s.",
                      g_strerror(errno));
        return NULL;
    }
    struct memlens_shared *shared = log->shared.bytes;
    shared->summary = (struct memlens_summary){.layout = MEMLENS_LAYOUT, .drains = 1};
    for (unsigned i = 0; i < MEMLENS_THREADS; i++)
        reset_queue(log, i);
    log->context = context;
    log->marks = g_array_new(false, false, sizeof(struct mark));
    return g_steal_pointer(&log);
}

static void destroy(void *self)
{
    struct region_log *log = self;
    shared_log_close(&log->shared);
    g_array_unref(log->marks);
    g_free(log);
}

static char **offer(const void *self, pid_t holder, char **environment)
{
    const struct region_log *log = self;
    return shared_log_offer(&log->shared, holder, MEMLENS_REGION_VARIABLE, environment);
}

static void write_name(const struct memlens_shared *shared, uint32_t region, struct writer *writer)
{
    g_autoptr(GString) path = g_string_new(region == MEMLENS_DROPPED ? "/[dropped]" : "");
    for (uint32_t each = region; each > MEMLENS_DROPPED && path->len < PATH_SIZE_MAX;
         each = shared->names[each].outer % MEMLENS_NAMES) {
        g_autofree char *text = g_strndup(shared->names[each].text, MEMLENS_NAME_SIZE);
        g_string_prepend_c(g_string_prepend(path, text), '/');
    }
    writer_add_region(writer, region, path->str + 1);
}

// False if the mark was made after `until`. It then waits for the next drain.
static bool take_mark(struct region_log *log, uint32_t tid, uint64_t until, uint64_t word)
{
    // A mark has only the low bits of its time.
    const int64_t age = (int64_t)((until - (word >> MEMLENS_TIME_SHIFT)) << MEMLENS_TIME_SHIFT) >>
                        MEMLENS_TIME_SHIFT;
    if (age < 0)
        return false;
    // A thread may be preempted between reading the clock and publishing its mark. Readers rely on
    // marks coming before the samples that follow them, so such a mark is moved forward.
    const struct mark mark = {MAX(until - (uint64_t)age, log->drained), tid, word % MEMLENS_NAMES};
    g_array_append_val(log->marks, mark);
    return true;
}

static void read_queue(struct region_log *log, unsigned index, uint32_t tid)
{
    const uint64_t until = now_in_ns();
    struct memlens_shared *shared = log->shared.bytes;
    struct memlens_queue *queue = &shared->queues[index];
    struct position *at = &log->positions[index];
    const uint32_t waiting = __atomic_load_n(&queue->head, __ATOMIC_ACQUIRE) - at->tail;
    for (uint32_t left = MIN(waiting, MEMLENS_CHUNKS * MEMLENS_CHUNK_MARKS); left > 0; left--) {
        const uint32_t place = at->tail % MEMLENS_CHUNK_MARKS;
        const bool begun = at->chunk < MEMLENS_CHUNKS;
        const uint32_t chunk = (place   ? at->chunk
                                : begun ? shared->next[at->chunk]
                                        : queue->first) %
                               MEMLENS_CHUNKS;
        if (!take_mark(log, tid, until, shared->chunks[chunk][place]))
            break;
        if (begun && !place)
            __atomic_store_n(&shared->owners[at->chunk], 0, __ATOMIC_RELEASE);
        *at = (struct position){at->tail + 1, chunk};
    }
    if (waiting)
        __atomic_store_n(&queue->tail, at->tail, __ATOMIC_RELAXED);
}

static void drain_thread(struct region_log *log, unsigned index, uint32_t tid,
                         struct writer *writer)
{
    GArray *marks = g_array_set_size(log->marks, 0);
    read_queue(log, index, tid);
    for (guint i = 0; i < marks->len; i++) {
        const uint32_t region = g_array_index(marks, struct mark, i).region;
        if (region && !log->written[region])
            write_name(log->shared.bytes, region, writer);
        log->written[region] = true;
    }
    for (guint i = 0; i < marks->len; i += MARKS_AT_ONCE)
        writer_add_extension(writer, EXTENSION_MARKS, &g_array_index(marks, struct mark, i),
                             MIN(marks->len - i, MARKS_AT_ONCE) * sizeof(struct mark));
}

// Chunks are found by their owner, since a thread may be killed before it links one.
static void free_thread(struct region_log *log, unsigned index)
{
    struct memlens_shared *shared = log->shared.bytes;
    for (unsigned chunk = 0; chunk < MEMLENS_CHUNKS; chunk++) {
        if (__atomic_load_n(&shared->owners[chunk], __ATOMIC_RELAXED) == index + 1)
            __atomic_store_n(&shared->owners[chunk], 0, __ATOMIC_RELEASE);
    }
    reset_queue(log, index);
    __atomic_store_n(&shared->rings[index].tid, 0, __ATOMIC_RELEASE);
}

// Moves the marks so far to the recording.
static void begin_round(void *self, G_GNUC_UNUSED const struct round *round)
{
    struct region_log *log = self;
    if (log->context->full)
        return;
    struct memlens_shared *shared = log->shared.bytes;
    const uint64_t now = now_in_ns();
    const bool reaps = now - log->reaped > REAP_NS;
    if (reaps)
        log->reaped = now;
    log->in_use = false;
    for (unsigned i = 0; i < MEMLENS_THREADS; i++) {
        const uint32_t tid = __atomic_load_n(&shared->rings[i].tid, __ATOMIC_ACQUIRE);
        if (!tid)
            continue;
        log->in_use = true;
        const bool gone = reaps && kill((pid_t)(tid & INT32_MAX), 0) < 0 && errno == ESRCH;
        drain_thread(log, i, tid, log->context->writer);
        if (gone)
            free_thread(log, i);
    }
    log->drained = now;
    __atomic_fetch_add(&shared->summary.drains, 1, __ATOMIC_RELEASE);
}

static uint64_t round_length(const void *self)
{
    const struct region_log *log = self;
    return log->in_use ? ROUND_NS : UINT64_MAX;
}

static void finish(void *self)
{
    const struct region_log *log = self;
    GPtrArray *notes = log->context->notes;
    const struct memlens_summary summary = *(const struct memlens_summary *)log->shared.bytes;
    if (summary.dropped)
        sentences_add(notes, "%" PRIu64 " marks of regions found no room and were dropped.",
                      summary.dropped);
    if (summary.unmapped)
        sentences_add(notes,
                      "Regions are missing for %" PRIu32 " of the programs, which had no memory "
                      "left for the log: see ulimit -v.",
                      summary.unmapped);
}

const struct side_job region_log_job = {
    .create_early = create_early,
    .destroy = destroy,
    .offer = offer,
    .round_length = round_length,
    .begin_round = begin_round,
    .finish = finish,
};
