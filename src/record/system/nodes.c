#include "record/system/nodes.h"

#include <string.h>

#include "base/quantity.h"
#include "memlens/plan.h"

#define NODES "/sys/devices/system/node"

static void add_node(struct host *host, const char *name, uint64_t block, struct memory_map *map)
{
    const int32_t node = (int32_t)g_ascii_strtoull(name + strlen("node"), NULL, 10);
    g_autofree char *folder = g_build_filename(NODES, name, NULL),
                    *path = g_build_filename(folder, "cpulist", NULL);
    g_autofree char *list = host_read(host, path);
    g_autoptr(GArray) cpus = NULL;
    ranges_parse(&cpus, list ?: "", CPU_MAX, NULL);
    for (guint i = 0; cpus && i < cpus->len; i++) {
        const struct range range = g_array_index(cpus, struct range, i);
        g_array_append_val(map->cpu_nodes, ((struct node_range){range.first, range.last, node}));
    }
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

void nodes_describe(struct host *host, struct writer *writer)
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
