#include "record/region_log.h"

#include <errno.h>
#include <signal.h>

#define MEMLENS_REGION_LAYOUT_ONLY
#include "base/quantity.h"
#include "memlens/region.h"
#include "record/shared_log.h"

#define PATH_SIZE_MAX 4096
#define MARKS_AT_ONCE 2048

struct region_log {
    struct shared_log shared;
    bool written[MEMLENS_NAMES];
};

struct region_log *region_log_create(void)
{
    g_autofree struct region_log *log = g_new0(struct region_log, 1);
    return shared_log_open(&log->shared, sizeof(struct memlens_log)) ? g_steal_pointer(&log) : NULL;
}

void region_log_destroy(struct region_log *log)
{
    shared_log_close(&log->shared);
    g_free(log);
}

char **region_log_offer(const struct region_log *log, char **environment)
{
    return shared_log_offer(&log->shared, MEMLENS_REGION_VARIABLE, environment);
}

static void write_name(const struct memlens_log *shared, uint32_t region, struct writer *writer)
{
    g_autoptr(GString) path = g_string_new(region == MEMLENS_DROPPED ? "/[dropped]" : "");
    for (uint32_t each = region; each > MEMLENS_DROPPED && path->len < PATH_SIZE_MAX;
         each = shared->names[each].outer % MEMLENS_NAMES) {
        g_autofree char *text = g_strndup(shared->names[each].text, MEMLENS_NAME_SIZE);
        g_string_prepend_c(g_string_prepend(path, text), '/');
    }
    writer_add_region(writer, region, path->str + 1);
}

static void drain_ring(struct region_log *log, unsigned index, uint32_t tid, struct writer *writer)
{
    struct memlens_log *shared = log->shared.bytes;
    struct memlens_ring *ring = &shared->rings[index];
    const uint32_t head = __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE),
                   waiting = head - __atomic_load_n(&ring->tail, __ATOMIC_RELAXED);
    // A mark has only the low bits of its time.
    const uint64_t soon = now_in_ns() + 1000;
    struct mark marks[MARKS_AT_ONCE];
    size_t count = 0;
    for (uint32_t at = head - MIN(waiting, MEMLENS_MARKS); at != head;) {
        const uint64_t word = shared->marks[index][at++ % MEMLENS_MARKS];
        const uint32_t region = word % MEMLENS_NAMES;
        if (region && !log->written[region])
            write_name(shared, region, writer);
        log->written[region] = true;
        marks[count++] =
            (struct mark){soon - (((soon - (word >> MEMLENS_TIME_SHIFT)) << MEMLENS_TIME_SHIFT) >>
                                  MEMLENS_TIME_SHIFT),
                          tid, region};
        if (count == MARKS_AT_ONCE || at == head) {
            writer_add_marks(writer, marks, count);
            count = 0;
        }
    }
    __atomic_store_n(&ring->tail, head, __ATOMIC_RELEASE);
}

void region_log_drain(struct region_log *log, struct writer *writer)
{
    struct memlens_log *shared = log->shared.bytes;
    for (unsigned i = 0; i < MEMLENS_THREADS; i++) {
        const uint32_t tid = __atomic_load_n(&shared->rings[i].tid, __ATOMIC_ACQUIRE);
        if (!tid)
            continue;
        const bool gone = kill((pid_t)(tid & INT32_MAX), 0) < 0 && errno == ESRCH;
        drain_ring(log, i, tid, writer);
        if (gone)
            __atomic_store_n(&shared->rings[i].tid, 0, __ATOMIC_RELEASE);
    }
}

uint64_t region_log_dropped(const struct region_log *log)
{
    return ((const struct memlens_log *)log->shared.bytes)->dropped;
}
