#include "record/command/descendants.h"

#include "base/quantity.h"

#include <time.h>
#include <unistd.h>

#define PRUNE_MIN 1024

// /proc gives a start in ticks, and the kernel writes the fork record a little after it.
#define START_ERROR_NS (NS_PER_SECOND / 2)

struct descendants {
    GHashTable *starts; // By pid: a uint64_t, when it started. Some may have ended.
    guint prune_at;     // At this size, those that have ended are removed.
    uint64_t forks;
};

static bool read_running(pid_t pid, struct proc_stat *process)
{
    return proc_stat_read(pid, process) && !process->ended;
}

static void add(struct descendants *descendants, pid_t pid, uint64_t started)
{
    g_hash_table_insert(descendants->starts, GINT_TO_POINTER(pid),
                        g_memdup2(&started, sizeof started));
}

struct descendants *descendants_create(pid_t command)
{
    struct descendants *descendants = g_new(struct descendants, 1);
    *descendants = (struct descendants){g_hash_table_new_full(NULL, NULL, NULL, g_free), PRUNE_MIN};
    struct proc_stat process;
    if (read_running(command, &process) && process.parent == getpid())
        add(descendants, command, process.started);
    return descendants;
}

void descendants_destroy(struct descendants *descendants)
{
    g_hash_table_unref(descendants->starts);
    g_free(descendants);
}

static bool is_same_start(uint64_t first, uint64_t second)
{
    return MAX(first, second) - MIN(first, second) < START_ERROR_NS;
}

static gboolean has_ended(void *pid, void *started, G_GNUC_UNUSED void *context)
{
    struct proc_stat process;
    return !read_running(GPOINTER_TO_INT(pid), &process) ||
           !is_same_start(process.started, *(const uint64_t *)started);
}

static void prune(struct descendants *descendants)
{
    g_hash_table_foreach_remove(descendants->starts, has_ended, NULL);
    descendants->prune_at = 2 * g_hash_table_size(descendants->starts) + PRUNE_MIN;
}

void descendants_see(struct descendants *descendants, const struct sideband *record)
{
    if (record->kind != SIDEBAND_FORK || record->pid != record->tid)
        return;
    struct timespec boot;
    clock_gettime(CLOCK_BOOTTIME, &boot);
    const uint64_t age = now_in_ns() - record->timestamp;
    add(descendants, (pid_t)record->pid, (uint64_t)time_in_ns(boot) - age);
    descendants->forks++;
    if (g_hash_table_size(descendants->starts) >= descendants->prune_at)
        prune(descendants);
}

uint64_t descendants_forks(const struct descendants *descendants)
{
    return descendants->forks;
}

bool descendants_run(struct descendants *descendants)
{
    GHashTableIter each;
    void *pid, *started;
    for (g_hash_table_iter_init(&each, descendants->starts);
         g_hash_table_iter_next(&each, &pid, &started); g_hash_table_iter_remove(&each)) {
        if (!has_ended(pid, started, NULL))
            return true;
    }
    return false;
}

static GArray *read_all_processes(void)
{
    GArray *all = g_array_new(false, false, sizeof(struct proc_stat));
    g_autoptr(GDir) folder = g_dir_open("/proc", 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        guint64 pid;
        struct proc_stat process;
        if (g_ascii_string_to_unsigned(name, 10, 1, INT32_MAX, &pid, NULL) &&
            read_running((pid_t)pid, &process))
            g_array_append_val(all, process);
    }
    return all;
}

static bool is_known(const struct descendants *descendants, pid_t pid)
{
    return g_hash_table_contains(descendants->starts, GINT_TO_POINTER(pid));
}

// Not every fork has a record: events may follow other tasks, or have been stopped. So the children
// of known processes are added too.
GArray *descendants_list(struct descendants *descendants)
{
    GArray *list = g_array_new(false, false, sizeof(struct proc_stat));
    prune(descendants);
    if (!g_hash_table_size(descendants->starts))
        return list;
    g_autoptr(GArray) all = read_all_processes();
    const struct proc_stat *processes = (const void *)all->data;
    for (guint known = 0; known != g_hash_table_size(descendants->starts);) {
        known = g_hash_table_size(descendants->starts);
        for (guint i = 0; i < all->len; i++) {
            if (is_known(descendants, processes[i].parent))
                add(descendants, processes[i].pid, processes[i].started);
        }
    }
    for (guint i = 0; i < all->len; i++) {
        if (is_known(descendants, processes[i].pid))
            g_array_append_val(list, processes[i]);
    }
    return list;
}
