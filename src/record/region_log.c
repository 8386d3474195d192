#include "record/region_log.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#define MEMLENS_REGION_LAYOUT_ONLY
#include "base/quantity.h"
#include "base/text.h"
#include "memlens/region.h"
#include "record/shared_log.h"

#define PATH_SIZE_MAX 4096
#define MARKS_AT_ONCE 2048
#define REAP_NS (NS_PER_SECOND / 20) // How often to look for threads that have ended.

// In the first layout of region.h, `names` is followed by a ring of 1 MB for each thread. Programs
// built with it map all of that, and insist on the file's size. The file is sparse, and we read
// those rings without mapping them. Today's queues lie where the first few would be, so those are
// given to a thread that does not exist.
#define OLD_RING_MARKS 131072
#define OLD_RING_SIZE (OLD_RING_MARKS * sizeof(uint64_t))
#define OLD_RINGS_OFFSET offsetof(struct memlens_shared, queues)
#define OLD_FILE_SIZE (OLD_RINGS_OFFSET + MEMLENS_THREADS * OLD_RING_SIZE)
#define FIRST_THREAD ((sizeof(struct memlens_shared) - OLD_RINGS_OFFSET) / OLD_RING_SIZE + 1)
#define NO_THREAD UINT32_MAX

// How far a queue has been read. It is private, since the programs may write anything to the log.
struct position {
    uint32_t tail;
    uint32_t chunk; // That of the last mark read, or MEMLENS_CHUNKS.
};

struct region_log {
    struct shared_log shared;
    bool written[MEMLENS_NAMES];
    struct position positions[MEMLENS_THREADS];
    GArray *marks; // Of struct mark: those of the thread that is being drained.
    uint64_t reaped;
    uint64_t drained; // When the last drain began. The samples in the file are all earlier.
    bool in_use;
};

static void reset_queue(struct region_log *log, unsigned index)
{
    struct memlens_shared *shared = log->shared.bytes;
    shared->queues[index] = (struct memlens_queue){.first = MEMLENS_CHUNKS};
    log->positions[index] = (struct position){.chunk = MEMLENS_CHUNKS};
}

struct region_log *region_log_create(GPtrArray *notes)
{
    g_autofree struct region_log *log = g_new0(struct region_log, 1);
    // `ulimit -f` applies to the file, sparse as it is.
    if (!shared_log_open_part(&log->shared, sizeof(struct memlens_shared), OLD_FILE_SIZE) &&
        !shared_log_open(&log->shared, sizeof(struct memlens_shared))) {
        sentences_add(notes,
                      "Any regions that the command marks are not recorded, because their log "
                      "could not be made: %s.",
                      g_strerror(errno));
        return NULL;
    }
    struct memlens_shared *shared = log->shared.bytes;
    shared->summary = (struct memlens_summary){.layout = MEMLENS_LAYOUT, .drains = 1};
    for (unsigned i = 0; i < MEMLENS_THREADS; i++) {
        shared->rings[i].tid = i < FIRST_THREAD ? NO_THREAD : 0;
        reset_queue(log, i);
    }
    log->marks = g_array_new(false, false, sizeof(struct mark));
    return g_steal_pointer(&log);
}

void region_log_destroy(struct region_log *log)
{
    shared_log_close(&log->shared);
    g_array_unref(log->marks);
    g_free(log);
}

char **region_log_offer(const struct region_log *log, pid_t holder, char **environment)
{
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

// One pass over one thread's marks.
struct pass {
    unsigned index;
    uint32_t tid;
    // Later marks wait for the next pass. A thread may write to both its queue and its old ring,
    // and only up to a time before we look at either are we sure to see all its marks.
    uint64_t until;
};

// False if the mark is too late for this pass.
static bool take_mark(struct region_log *log, const struct pass *pass, uint64_t word)
{
    // A mark has only the low bits of its time.
    const int64_t age =
        (int64_t)((pass->until - (word >> MEMLENS_TIME_SHIFT)) << MEMLENS_TIME_SHIFT) >>
        MEMLENS_TIME_SHIFT;
    if (age < 0)
        return false;
    // A thread may be preempted between reading the clock and publishing its mark. Readers rely on
    // marks coming before the samples that follow them, so such a mark is moved forward.
    const struct mark mark = {MAX(pass->until - (uint64_t)age, log->drained), pass->tid,
                              word % MEMLENS_NAMES};
    g_array_append_val(log->marks, mark);
    return true;
}

static void read_queue(struct region_log *log, const struct pass *pass)
{
    struct memlens_shared *shared = log->shared.bytes;
    struct memlens_queue *queue = &shared->queues[pass->index];
    struct position *at = &log->positions[pass->index];
    const uint32_t waiting = __atomic_load_n(&queue->head, __ATOMIC_ACQUIRE) - at->tail;
    for (uint32_t left = MIN(waiting, MEMLENS_CHUNKS * MEMLENS_CHUNK_MARKS); left > 0; left--) {
        const uint32_t place = at->tail % MEMLENS_CHUNK_MARKS;
        const bool begun = at->chunk < MEMLENS_CHUNKS;
        const uint32_t chunk = (place   ? at->chunk
                                : begun ? shared->next[at->chunk]
                                        : queue->first) %
                               MEMLENS_CHUNKS;
        if (!take_mark(log, pass, shared->chunks[chunk][place]))
            break;
        if (begun && !place)
            __atomic_store_n(&shared->owners[at->chunk], 0, __ATOMIC_RELEASE);
        *at = (struct position){at->tail + 1, chunk};
    }
    if (waiting)
        __atomic_store_n(&queue->tail, at->tail, __ATOMIC_RELAXED);
}

static void read_old_ring(struct region_log *log, const struct pass *pass)
{
    struct memlens_ring *ring = &((struct memlens_shared *)log->shared.bytes)->rings[pass->index];
    const uint32_t head = __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE),
                   waiting = head - __atomic_load_n(&ring->tail, __ATOMIC_RELAXED);
    uint64_t words[MARKS_AT_ONCE];
    for (uint32_t at = head - MIN(waiting, OLD_RING_MARKS); at != head;) {
        const uint32_t place = at % OLD_RING_MARKS;
        const size_t count = MIN(head - at, MARKS_AT_ONCE - place % MARKS_AT_ONCE),
                     size = count * sizeof *words,
                     offset =
                         OLD_RINGS_OFFSET + pass->index * OLD_RING_SIZE + place * sizeof *words;
        if (pread(log->shared.fd, words, size, (off_t)offset) != (ssize_t)size)
            return;
        size_t taken = 0;
        while (taken < count && take_mark(log, pass, words[taken]))
            taken++;
        at += (uint32_t)taken;
        __atomic_store_n(&ring->tail, at, __ATOMIC_RELEASE);
        if (taken < count)
            return;
    }
}

static int by_time(const void *first, const void *second)
{
    const struct mark *a = first, *b = second;
    return (a->time > b->time) - (a->time < b->time);
}

static void drain_thread(struct region_log *log, unsigned index, uint32_t tid,
                         struct writer *writer)
{
    const struct pass pass = {index, tid, now_in_ns()};
    GArray *marks = g_array_set_size(log->marks, 0);
    read_queue(log, &pass);
    const guint queued = marks->len;
    read_old_ring(log, &pass);
    if (queued && queued < marks->len)
        g_array_sort(marks, by_time);
    for (guint i = 0; i < marks->len; i++) {
        const uint32_t region = g_array_index(marks, struct mark, i).region;
        if (region && !log->written[region])
            write_name(log->shared.bytes, region, writer);
        log->written[region] = true;
    }
    for (guint i = 0; i < marks->len; i += MARKS_AT_ONCE)
        writer_add_marks(writer, &g_array_index(marks, struct mark, i),
                         MIN(marks->len - i, MARKS_AT_ONCE));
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
    shared->rings[index].tail = shared->rings[index].head;
    __atomic_store_n(&shared->rings[index].tid, 0, __ATOMIC_RELEASE);
}

void region_log_drain(struct region_log *log, struct writer *writer)
{
    struct memlens_shared *shared = log->shared.bytes;
    const uint64_t now = now_in_ns();
    const bool reaps = now - log->reaped > REAP_NS;
    if (reaps)
        log->reaped = now;
    log->in_use = false;
    for (unsigned i = FIRST_THREAD; i < MEMLENS_THREADS; i++) {
        const uint32_t tid = __atomic_load_n(&shared->rings[i].tid, __ATOMIC_ACQUIRE);
        if (!tid)
            continue;
        log->in_use = true;
        const bool gone = reaps && kill((pid_t)(tid & INT32_MAX), 0) < 0 && errno == ESRCH;
        drain_thread(log, i, tid, writer);
        if (gone)
            free_thread(log, i);
    }
    log->drained = now;
    __atomic_fetch_add(&shared->summary.drains, 1, __ATOMIC_RELEASE);
}

bool region_log_is_in_use(const struct region_log *log)
{
    return log->in_use;
}

void region_log_add_notes(const struct region_log *log, GPtrArray *notes)
{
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
