// Learns which mappings got huge pages, by polling the sampled processes. That can be slow, so it
// has a thread of its own.
#include "base/files.h"
#include "base/intern_table.h"
#include "base/quantity.h"
#include "record/jobs/side_job.h"
#include "record/system/priority.h"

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
    uint32_t waiting_pid;        // Atomic. A wakeup with 0 here ends the thread.
    struct intern_table *visits; // By pid.
    // Of struct paged_mapping, by pid and start. Only the polling thread touches it.
    struct intern_table *mappings;
};

struct visits {
    uint64_t first, due;
};

static void look_at(uint32_t pid, struct intern_table *mappings)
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
            *(struct paged_mapping *)intern_table_at(mappings, (uint64_t[]){pid, each.start}) =
                each;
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
        .visits = intern_table_create_with_values(1, sizeof(struct visits)),
        .mappings = intern_table_create_with_values(2, sizeof(struct paged_mapping))};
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
    intern_table_destroy(watch->visits);
    intern_table_destroy(watch->mappings);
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
    struct visits *visits = intern_table_at(watch->visits, &(uint64_t){pid});
    if (!visits->due)
        *visits = (struct visits){time, time + FIRST_LOOK_NS};
    if (time < visits->due)
        return;
    const bool busy = !watch->has_thread || __atomic_load_n(&watch->waiting_pid, __ATOMIC_RELAXED);
    visits->due = time + (busy ? FIRST_LOOK_NS : MIN(time - visits->first, LOOK_INTERVAL_MAX_NS));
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
    for (uint32_t i = 0; i < watch->mappings->count; i++)
        g_array_append_vals(map.pages, intern_table_value(watch->mappings, i), 1);
    writer_take_memory_map(watch->context->writer, ATTACHMENT_PAGES, &map);
}

const struct side_job page_watch_job = {
    .create = create,
    .destroy = destroy,
    .see_sample = see_sample,
    .finish = finish,
};
