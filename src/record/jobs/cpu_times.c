#include "record/jobs/cpu_times.h"

#include "base/files.h"
#include "base/proc_files.h"
#include "base/quantity.h"
#include "memlens/cleanup.h"

#include <string.h>
#include <unistd.h>

#define PF_EXITING 4 // In a task's flags.
#define CHILDREN_SIZE_MAX (1 << 20)

// Fields of /proc/PID/stat, from the one after the name.
enum {
    STAT_FLAGS = 6,
    STAT_USER_TIME = 11,
    STAT_KERNEL_TIME,
    STAT_CHILDREN_USER_TIME,
    STAT_CHILDREN_KERNEL_TIME,
    STAT_START = 19,
};

struct reading {
    struct cpu_time time;
    uint64_t started; // It tells a process from a later one with its pid.
    bool exiting;
    char name[16];
};

struct process {
    bool known, ended;
    struct reading first;
    struct cpu_time last;
};

struct cpu_times {
    GHashTable *processes; // Of struct process, by pid.
};

struct cpu_times *cpu_times_create(void)
{
    struct cpu_times *times = g_new(struct cpu_times, 1);
    times->processes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return times;
}

void cpu_times_destroy(struct cpu_times *times)
{
    g_hash_table_unref(times->processes);
    g_free(times);
}

static bool read_stat(uint32_t pid, struct reading *reading)
{
    g_autofree char *path = g_strdup_printf("/proc/%u/stat", pid), *text = NULL;
    g_file_get_contents(path, &text, NULL, NULL);
    g_auto(GStrv) fields = proc_stat_fields(text);
    if (g_strv_length(fields) <= STAT_START)
        return false;
    uint64_t numbers[STAT_START + 1];
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        numbers[i] = g_ascii_strtoull(fields[i], NULL, 10);
    const uint64_t tick = NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    *reading = (struct reading){
        .time = {tick * (numbers[STAT_USER_TIME] + numbers[STAT_CHILDREN_USER_TIME]),
                 tick * (numbers[STAT_KERNEL_TIME] + numbers[STAT_CHILDREN_KERNEL_TIME])},
        .started = numbers[STAT_START],
        .exiting = numbers[STAT_FLAGS] & PF_EXITING,
    };
    *strrchr(text, ')') = '\0';
    g_strlcpy(reading->name, strchr(text, '(') + 1, sizeof reading->name);
    return true;
}

void cpu_times_add(struct cpu_times *times, uint32_t pid)
{
    g_hash_table_insert(times->processes, GUINT_TO_POINTER(pid), g_new0(struct process, 1));
}

void cpu_times_add_if_running(struct cpu_times *times, uint32_t pid)
{
    struct reading reading;
    if (read_stat(pid, &reading) && !reading.exiting)
        cpu_times_add(times, pid);
}

void cpu_times_remove(struct cpu_times *times, uint32_t pid)
{
    g_hash_table_remove(times->processes, GUINT_TO_POINTER(pid));
}

static void append_children(uint32_t pid, GArray *pids)
{
    g_autofree char *folder = g_strdup_printf("/proc/%u/task", pid);
    g_auto(GStrv) threads = file_list(folder);
    for (char **thread = threads; *thread; thread++) {
        g_autoptr(GBytes) list = proc_read_of_thread(
            pid, (uint32_t)g_ascii_strtoull(*thread, NULL, 10), "children", CHILDREN_SIZE_MAX);
        char *rest = list ? UNCONST(g_bytes_get_data(list, NULL)) : NULL;
        for (uint32_t child; rest && (child = (uint32_t)g_ascii_strtoull(rest, &rest, 10));)
            g_array_append_val(pids, child);
    }
}

// Parents are read first, so a child that is reaped meanwhile is never counted twice.
static void add_running_descendants(uint32_t pid, struct cpu_time *time)
{
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(uint32_t));
    append_children(pid, pids);
    for (guint i = 0; i < pids->len; i++) {
        const uint32_t child = g_array_index(pids, uint32_t, i);
        struct reading reading;
        if (!read_stat(child, &reading))
            continue;
        time->user += reading.time.user;
        time->kernel += reading.time.kernel;
        append_children(child, pids);
    }
}

static void read_process(uint32_t pid, struct process *process, bool running_children)
{
    struct reading now;
    process->ended = process->ended || !read_stat(pid, &now) ||
                     (process->known && now.started != process->first.started);
    if (process->ended)
        return;
    if (!process->known)
        *process = (struct process){.known = true, .first = now};
    if (running_children)
        add_running_descendants(pid, &now.time);
    process->last = (struct cpu_time){MAX(process->last.user, now.time.user),
                                      MAX(process->last.kernel, now.time.kernel)};
}

void cpu_times_read(struct cpu_times *times, bool running_children)
{
    GHashTableIter each;
    void *pid, *process;
    for (g_hash_table_iter_init(&each, times->processes);
         g_hash_table_iter_next(&each, &pid, &process);)
        read_process(GPOINTER_TO_UINT(pid), process, running_children);
}

struct cpu_time cpu_times_total(const struct cpu_times *times)
{
    struct cpu_time total = {0};
    g_autoptr(GList) all = g_hash_table_get_values(times->processes);
    for (const GList *link = all; link; link = link->next) {
        const struct process *process = link->data;
        total.user += process->last.user - process->first.time.user;
        total.kernel += process->last.kernel - process->first.time.kernel;
    }
    return total;
}

char *cpu_times_names(const struct cpu_times *times)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GList) all = g_hash_table_get_values(times->processes);
    for (const GList *link = all; link; link = link->next) {
        struct process *process = link->data;
        if (process->known &&
            !g_ptr_array_find_with_equal_func(names, process->first.name, g_str_equal, NULL))
            g_ptr_array_add(names, process->first.name);
    }
    g_ptr_array_add(names, NULL);
    return g_strjoinv(", ", (char **)names->pdata);
}
