#include "record/synthesize.h"

#include "base/order.h"
#include "base/proc_files.h"
#include "base/quantity.h"
#include "memlens/error.h"
#include "record/code/moved_text.h"
#include "record/system/proc_maps.h"
#include "symbolize/local_files.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ANCESTORS_MAX 4096

// Finding _etext would take a read of all kallsyms. No kernel's code is larger than this, and on
// x86 the modules begin at the next multiple of 1 GB.
#define KERNEL_TEXT_SIZE_MAX (UINT64_C(256) << 20)
#define KERNEL_VMA_SIZE (UINT64_C(1) << 30)

static uint32_t number_in(const char *name)
{
    guint64 number;
    return g_ascii_string_to_unsigned(name, 10, 1, INT32_MAX, &number, NULL) ? (uint32_t)number : 0;
}

// False if it has ended. A main thread may end before the others.
static bool read_parent(struct host *host, uint32_t pid, uint32_t *parent)
{
    g_autofree char *path = g_strdup_printf("/proc/%u/stat", pid);
    g_autofree char *text = host_read(host, path);
    enum {
        STATE,
        PARENT,
        THREAD_COUNT = 17
    };
    g_auto(GStrv) fields = proc_stat_fields(text);
    if (g_strv_length(fields) <= THREAD_COUNT)
        return false;
    *parent = number_in(fields[PARENT]);
    return fields[STATE][0] != 'Z' || number_in(fields[THREAD_COUNT]) > 1;
}

bool any_process_runs(struct host *host, const GArray *pids)
{
    uint32_t parent;
    for (guint i = 0; i < pids->len; i++) {
        const struct range *range = &g_array_index(pids, struct range, i);
        for (uint64_t pid = range->first; pid <= range->last; pid++) {
            if (read_parent(host, (uint32_t)pid, &parent))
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
        uint32_t parent;
        if (number_in(*name) && read_parent(host, number_in(*name), &parent))
            g_hash_table_insert(parents, GUINT_TO_POINTER(number_in(*name)),
                                GUINT_TO_POINTER(parent));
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

static void describe_mappings(struct host *host, struct task task,
                              struct symbol_capture *symbol_capture, sideband_sink *add,
                              void *context)
{
    g_autofree char *path = g_strdup_printf("/proc/%u/task/%u/maps", task.pid, task.tid);
    g_autofree char *text = host_read(host, path);
    for (char *rest = text; rest;) {
        struct sideband map = {.kind = SIDEBAND_MAP, .pid = task.pid, .tid = task.pid};
        if (!proc_maps_parse_line(strsep(&rest, "\n"), &map))
            continue;
        if (strlen(map.name) >= PATH_MAX)
            map.name = "//toolong"; // As the kernel has it.
        g_autofree char *inode = g_strdup_printf("%x:%x %" PRIu64, map.major, map.minor, map.inode);
        const bool moved = moved_text_restore(&map);
        symbol_capture_see(symbol_capture, &map, moved ? NULL : inode);
        add(context, &map);
    }
}

void synthesize_tasks(struct host *host, const GArray *tasks, struct symbol_capture *symbol_capture,
                      sideband_sink *add, void *context)
{
    const struct task *list = (const struct task *)(void *)tasks->data;
    for (guint i = 0; i < tasks->len; i++) {
        const struct task task = list[i];
        // The last thread's view serves even if the main one has ended.
        if (i + 1 == tasks->len || list[i + 1].pid != task.pid)
            describe_mappings(host, task, symbol_capture, add, context);
        const struct sideband fork = {.kind = SIDEBAND_FORK,
                                      .pid = task.pid,
                                      .tid = task.tid,
                                      .parent_pid = task.pid,
                                      .parent_tid = task.pid};
        if (task.tid != task.pid)
            add(context, &fork);
        g_autofree char *path = g_strdup_printf("/proc/%u/task/%u/comm", task.pid, task.tid);
        g_autofree char *name = host_read(host, path);
        const struct sideband comm = {
            .kind = SIDEBAND_COMM, .pid = task.pid, .tid = task.tid, .name = name};
        if (name)
            add(context, &comm);
    }
}

// It is among the first lines, so this is quick. 0 where addresses are hidden.
static uint64_t kernel_start(const char **symbol)
{
    FILE *file = fopen("/proc/kallsyms", "re");
    char line[1024];
    uint64_t address = 0;
    while (file && !*symbol && fgets(line, sizeof line, file)) {
        address = g_ascii_strtoull(line, NULL, 16);
        *symbol = g_str_has_suffix(line, " _text\n")    ? "_text"
                  : g_str_has_suffix(line, " _stext\n") ? "_stext"
                                                        : NULL;
    }
    if (file)
        fclose(file);
    return *symbol ? address : 0;
}

static void describe_kernel_map(struct writer *writer, struct sideband *map, const char *notes,
                                const char *listed_as)
{
    map->kind = SIDEBAND_MAP;
    map->pid = KERNEL_PID;
    map->kernel = map->executable = true;
    if (build_id_of_note_file(notes, &map->build_id))
        writer_add_build_id(writer, listed_as, &map->build_id, true);
    writer_add_sideband(writer, map);
}

static int compare_starts(const void *left, const void *right)
{
    const struct sideband *a = left, *b = right;
    return ORDER(a->start, b->start);
}

// Since Linux 6.4 a module's size includes data that lies elsewhere, so it may seem to overlap
// the next. In order of address, the later mapping takes the overlap.
static void describe_modules(struct host *host, struct writer *writer)
{
    g_autofree char *text = host_read(host, "/proc/modules");
    g_autoptr(GArray) maps = g_array_new(false, false, sizeof(struct sideband));
    for (char *rest = text; rest;) {
        char *line = strsep(&rest, "\n");
        const char *name = strsep(&line, " "), *address = line ? strstr(line, " 0x") : NULL;
        if (!address)
            continue;
        const struct sideband map = {.name = name,
                                     .start = g_ascii_strtoull(address, NULL, 16),
                                     .length = g_ascii_strtoull(line, NULL, 10)};
        if (map.start)
            g_array_append_val(maps, map);
    }
    g_array_sort(maps, compare_starts);
    for (guint i = 0; i < maps->len; i++) {
        struct sideband *map = &g_array_index(maps, struct sideband, i);
        g_autofree char *notes =
            g_strdup_printf("/sys/module/%s/notes/.note.gnu.build-id", map->name);
        g_autofree char *name = g_strdup_printf("[%s]", map->name);
        map->name = name;
        describe_kernel_map(writer, map, notes, name);
    }
}

void synthesize_kernel(struct host *host, struct writer *writer)
{
    const char *symbol = NULL;
    const uint64_t start = kernel_start(&symbol);
    if (!start)
        return;
    g_autofree char *name = g_strconcat(KERNEL_MAP_PREFIX, symbol, NULL);
    struct sideband map = {
        .name = name,
        .start = start,
        .length = MIN(KERNEL_TEXT_SIZE_MAX, KERNEL_VMA_SIZE - start % KERNEL_VMA_SIZE),
        .page_offset = start,
    };
    describe_kernel_map(writer, &map, "/sys/kernel/notes", KERNEL_MAP_PREFIX);
    describe_modules(host, writer);
}
