#include "record/synthesize.h"

#include "base/order.h"
#include "record/system/proc_maps.h"
#include "record/system/tasks.h"
#include "symbolize/local_files.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define NODES "/sys/devices/system/node"
#define TASK_NAME_MAX 15 // The kernel cuts longer ones.

// Finding _etext would take a read of all kallsyms. No kernel's code is larger than this, and on
// x86 the modules begin at the next multiple of 1 GB.
#define KERNEL_TEXT_SIZE_MAX (UINT64_C(256) << 20)
#define KERNEL_VMA_SIZE (UINT64_C(1) << 30)

static void add_record(const struct job_context *context, const struct side_jobs *jobs,
                       struct sideband record)
{
    side_jobs_see_sideband(jobs, &record);
    writer_add_sideband(context->writer, &record);
}

static void describe_mappings(const struct job_context *context, const struct side_jobs *jobs,
                              struct task task)
{
    g_autofree char *path = g_strdup_printf("/proc/%u/task/%u/maps", task.pid, task.tid);
    g_autofree char *text = host_read(context->host, path);
    for (char *rest = text; rest;) {
        struct sideband map = {.kind = SIDEBAND_MAP, .pid = task.pid, .tid = task.pid};
        if (!proc_maps_parse_line(strsep(&rest, "\n"), &map))
            continue;
        if (strlen(map.name) >= PATH_MAX)
            map.name = "//toolong"; // As the kernel has it.
        add_record(context, jobs, map);
    }
}

static struct sideband name_record(struct task task, const char *name)
{
    return (struct sideband){.kind = SIDEBAND_COMM, .pid = task.pid, .tid = task.tid, .name = name};
}

void synthesize_tasks(const struct job_context *context, const struct side_jobs *jobs)
{
    const struct setup *setup = context->setup;
    if (setup->request.scope == SCOPE_COMMAND) {
        if (!context->request->command)
            return;
        // Sampling begins during the exec, a little before the kernel gives the process this name.
        g_autofree char *file = g_path_get_basename(context->request->command[0]);
        g_autofree char *name = g_strndup(file, TASK_NAME_MAX);
        add_record(context, jobs, name_record(g_array_index(context->tasks, struct task, 0), name));
        return;
    }
    g_autoptr(GArray) all = setup->tasks ? NULL : list_tasks(context->host, NULL, NULL);
    const GArray *tasks = setup->tasks ?: all;
    const struct task *list = (const void *)tasks->data;
    for (guint i = 0; i < tasks->len; i++) {
        const struct task task = list[i];
        // The last thread's view serves even if the main one has ended.
        if (i + 1 == tasks->len || list[i + 1].pid != task.pid)
            describe_mappings(context, jobs, task);
        const struct sideband fork = {.kind = SIDEBAND_FORK,
                                      .pid = task.pid,
                                      .tid = task.tid,
                                      .parent_pid = task.pid,
                                      .parent_tid = task.pid};
        if (task.tid != task.pid)
            add_record(context, jobs, fork);
        g_autofree char *path = g_strdup_printf("/proc/%u/task/%u/comm", task.pid, task.tid);
        g_autofree char *name = host_read(context->host, path);
        if (name)
            add_record(context, jobs, name_record(task, name));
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

static void describe_kernel(struct host *host, struct writer *writer)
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

static void add_node(struct host *host, const char *name, uint64_t block, struct memory_map *map)
{
    const int32_t node = (int32_t)g_ascii_strtoull(name + strlen("node"), NULL, 10);
    g_autofree char *folder = g_build_filename(NODES, name, NULL),
                    *path = g_build_filename(folder, "cpulist", NULL);
    g_autofree char *list = host_read(host, path);
    memory_map_add_cpus(map, list ?: "", node);
    g_auto(GStrv) names = host_list(host, folder);
    for (char **each = names; block && *each; each++) {
        guint64 number;
        if (g_str_has_prefix(*each, "memory") &&
            g_ascii_string_to_unsigned(*each + strlen("memory"), 10, 0, UINT32_MAX, &number, NULL))
            g_array_append_val(
                map->memory_nodes,
                ((struct node_range){number * block, (number + 1) * block - 1, node}));
    }
}

// Which NUMA node each CPU and each block of memory is in.
static void describe_nodes(struct host *host, struct writer *writer)
{
    g_autofree char *block = host_read(host, "/sys/devices/system/memory/block_size_bytes");
    g_auto(GStrv) names = host_list(host, NODES);
    struct memory_map map;
    memory_map_init(&map);
    for (char **name = names; *name; name++) {
        if (g_str_has_prefix(*name, "node"))
            add_node(host, *name, g_ascii_strtoull(block ?: "", NULL, 16), &map);
    }
    writer_take_memory_map(writer, ATTACHMENT_NODES, &map);
}

void synthesize_machine(struct host *host, bool with_kernel, struct writer *writer)
{
    g_autoptr(GBytes) vdso = vdso_copy_own();
    if (vdso)
        writer_add_attachment(writer, ATTACHMENT_VDSO, vdso);
    describe_nodes(host, writer);
    if (with_kernel)
        describe_kernel(host, writer);
}
