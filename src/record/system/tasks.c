#include "record/system/tasks.h"

#include "base/proc_files.h"
#include "base/quantity.h"
#include "memlens/error.h"

#include <string.h>
#include <unistd.h>

#define ANCESTORS_MAX 4096

static uint32_t number_in(const char *name)
{
    guint64 number;
    return g_ascii_string_to_unsigned(name, 10, 1, INT32_MAX, &number, NULL) ? (uint32_t)number : 0;
}

bool any_process_runs(const GArray *pids)
{
    struct proc_stat process;
    for (guint i = 0; i < pids->len; i++) {
        const struct range *range = &g_array_index(pids, struct range, i);
        for (uint64_t pid = range->first; pid <= range->last; pid++) {
            if (proc_stat_read((pid_t)pid, &process) && !process.ended)
                return true;
        }
    }
    return false;
}

// We may be a descendant ourselves, of a shell that is being recorded.
static bool is_wanted(GHashTable *parents, const GArray *pids, uint32_t pid)
{
    for (unsigned i = 0; pid && pid != (uint32_t)getpid() && i < ANCESTORS_MAX; i++) {
        if (ranges_hold(pids, pid))
            return true;
        pid = GPOINTER_TO_UINT(g_hash_table_lookup(parents, GUINT_TO_POINTER(pid)));
    }
    return false;
}

static void add_threads(struct host *host, uint32_t pid, GArray *tasks)
{
    g_autofree char *path = g_strdup_printf("/proc/%u/task", pid);
    g_auto(GStrv) names = host_list(host, path);
    for (char **name = names; *name; name++) {
        const struct task task = {pid, number_in(*name)};
        g_array_append_val(tasks, task);
    }
}

GArray *list_tasks(struct host *host, const GArray *pids, GError **error)
{
    g_auto(GStrv) names = host_list(host, "/proc");
    g_autoptr(GHashTable) parents = g_hash_table_new(NULL, NULL);
    for (char **name = names; pids && *name; name++) {
        struct proc_stat process;
        if (number_in(*name) && proc_stat_read((pid_t)number_in(*name), &process) && !process.ended)
            g_hash_table_insert(parents, GUINT_TO_POINTER(number_in(*name)),
                                GUINT_TO_POINTER(process.parent));
    }
    for (guint i = 0; pids && i < pids->len; i++) {
        const uint32_t pid = (uint32_t)g_array_index(pids, struct range, i).first;
        if (!g_hash_table_contains(parents, GUINT_TO_POINTER(pid))) {
            g_set_error(error, MEMLENS_ERROR, ERROR_SYSTEM, "there is no process %u", pid);
            return NULL;
        }
    }
    GArray *tasks = g_array_new(false, false, sizeof(struct task));
    for (char **name = names; *name; name++) {
        if (number_in(*name) && (!pids || is_wanted(parents, pids, number_in(*name))))
            add_threads(host, number_in(*name), tasks);
    }
    return tasks;
}

static void add_cgroup(struct host *host, const char *path, GArray *tasks)
{
    g_autofree char *members = g_build_filename(path, "cgroup.procs", NULL);
    g_autofree char *text = host_read(host, members);
    for (char *rest = text; rest && *rest;)
        add_threads(host, number_in(strsep(&rest, "\n")), tasks);
    g_auto(GStrv) names = text ? host_list(host, path) : NULL;
    for (char **name = names; name && *name; name++) {
        g_autofree char *inner = g_build_filename(path, *name, NULL);
        add_cgroup(host, inner, tasks);
    }
}

GArray *list_tasks_in_cgroup(struct host *host, const char *path)
{
    GArray *tasks = g_array_new(false, false, sizeof(struct task));
    add_cgroup(host, path, tasks);
    return tasks;
}
