// Learns which mappings got huge pages, by polling the sampled processes. That can be slow, so it
// has a thread of its own.
#include "base/files.h"
#include "base/quantity.h"
#include "record/jobs/side_job.h"
#include "record/system/priority.h"

#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>

#define RESIDENT_MIN (2 << 20)
#define SMAPS_SIZE_MAX (256 << 20)
#define FIRST_LOOK_NS (NS_PER_SECOND / 50)
#define LOOK_INTERVAL_MAX_NS (10 * NS_PER_SECOND)

struct page_watch {
    const struct job_context *context;
    pthread_t thread; // It reads smaps, which can take long.
    bool has_thread;
    sem_t wakeup;
    uint32_t waiting_pid; // Atomic. A wakeup with 0 here ends the thread.
    GHashTable *visits;   // By pid.
    uint32_t last_pid;
    struct visits *last;
    GHashTable *mappings; // Of struct paged_mapping. Only the polling thread touches it.
};

struct visits {
    uint64_t first, due;
};

static void look_at(uint32_t pid, GHashTable *mappings)
{
    static const char *const huge_fields[] = {"AnonHugePages", "ShmemPmdMapped", "FilePmdMapped",
                                              NULL};
    g_autofree char *path = g_strdup_printf("/proc/%u/smaps", pid);
    g_autoptr(GBytes) bytes = file_read_regular(path, 0, SMAPS_SIZE_MAX);
    struct paged_mapping each = {0};
    for (char *rest = bytes ? UNCONST(g_bytes_get_data(bytes, NULL)) : NULL; rest;) {
        char *line = strsep(&rest, "\n"), *after;
        const uint64_t start = g_ascii_strtoull(line, &after, 16);
        if (*after == '-') {
            each = (struct paged_mapping){pid, start, g_ascii_strtoull(after + 1, NULL, 16)};
            continue;
        }
        const char *name = strsep(&line, ":");
        const uint64_t size = g_ascii_strtoull(line ?: "", NULL, 10) << 10;
        const bool reserved = g_str_has_suffix(name, "_Hugetlb");
        each.page_size = g_str_equal(name, "KernelPageSize") ? size : each.page_size;
        each.resident += reserved || g_str_equal(name, "Rss") ? size : 0;
        each.huge += reserved || g_strv_contains(huge_fields, name) ? size : 0;
        if (g_str_equal(name, "VmFlags") && each.resident >= RESIDENT_MIN)
            g_hash_table_insert(mappings,
                                g_strdup_printf("%" PRIx64 " %" PRIx64, each.pid, each.start),
                                g_memdup2(&each, sizeof each));
    }
}

static void *keep_looking(void *pointer)
{
    struct page_watch *watch = pointer;
    // This thread takes memory locks that the recorder and the program need too. If it then waited
    // long for a CPU, so would they.
    priority_lower_nice();
    for (;;) {
        if (sem_wait(&watch->wakeup) != 0)
            continue;
        const uint32_t pid = __atomic_exchange_n(&watch->waiting_pid, 0, __ATOMIC_RELAXED);
        if (!pid)
            return NULL;
        look_at(pid, watch->mappings);
    }
}

static void *create(struct job_context *context)
{
    if (host_is_simulated(context->host) || context->recording->piped)
        return NULL;
    struct page_watch *watch = g_new(struct page_watch, 1);
    *watch = (struct page_watch){
        .context = context,
        .visits = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .mappings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    sem_init(&watch->wakeup, 0, 0);
    watch->has_thread = pthread_create(&watch->thread, NULL, keep_looking, watch) == 0;
    return watch;
}

static void stop_looking(struct page_watch *watch)
{
    if (!watch->has_thread)
        return;
    __atomic_store_n(&watch->waiting_pid, 0, __ATOMIC_RELAXED);
    sem_post(&watch->wakeup);
    pthread_join(watch->thread, NULL);
    watch->has_thread = false;
}

static void destroy(void *self)
{
    struct page_watch *watch = self;
    stop_looking(watch);
    sem_destroy(&watch->wakeup);
    g_hash_table_unref(watch->visits);
    g_hash_table_unref(watch->mappings);
    g_free(watch);
}

// A process is polled less often as it ages, and not while the polling thread is busy.
static void see_sample(void *self, const uint8_t *sample)
{
    struct page_watch *watch = self;
    const uint32_t pid = sample_start_of(sample).pid;
    const uint64_t time = sample_start_of(sample).time;
    if (!pid)
        return;
    if (pid != watch->last_pid) {
        watch->last_pid = pid;
        if (!g_hash_table_contains(watch->visits, GUINT_TO_POINTER(pid)))
            g_hash_table_insert(
                watch->visits, GUINT_TO_POINTER(pid),
                g_memdup2(&(struct visits){time, time + FIRST_LOOK_NS}, sizeof(struct visits)));
        watch->last = g_hash_table_lookup(watch->visits, GUINT_TO_POINTER(pid));
    }
    if (time < watch->last->due)
        return;
    const bool busy = !watch->has_thread || __atomic_load_n(&watch->waiting_pid, __ATOMIC_RELAXED);
    watch->last->due =
        time + (busy ? FIRST_LOOK_NS : MIN(time - watch->last->first, LOOK_INTERVAL_MAX_NS));
    if (busy)
        return;
    __atomic_store_n(&watch->waiting_pid, pid, __ATOMIC_RELAXED);
    sem_post(&watch->wakeup);
}

static void finish(void *self)
{
    struct page_watch *watch = self;
    stop_looking(watch);
    struct memory_map map;
    memory_map_init(&map);
    g_autoptr(GList) all = g_hash_table_get_values(watch->mappings);
    for (const GList *link = all; link; link = link->next)
        g_array_append_vals(map.pages, link->data, 1);
    writer_take_memory_map(watch->context->writer, ATTACHMENT_PAGES, &map);
}

const struct side_job page_watch_job = {
    .create = create,
    .destroy = destroy,
    .see_sample = see_sample,
    .finish = finish,
};
