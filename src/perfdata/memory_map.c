#include "perfdata/memory_map.h"

#include <inttypes.h>
#include <string.h>

#include "base/order.h"
#include "base/quantity.h"

void memory_map_init(struct memory_map *map)
{
    *map = (struct memory_map){g_array_new(false, false, sizeof(struct node_range)),
                               g_array_new(false, false, sizeof(struct node_range)),
                               g_array_new(false, false, sizeof(struct paged_mapping))};
}

void memory_map_clear(struct memory_map *map)
{
    g_array_unref(map->cpu_nodes);
    g_array_unref(map->memory_nodes);
    g_array_unref(map->pages);
}

void memory_map_add_cpus(struct memory_map *map, const char *list, int32_t node)
{
    g_autoptr(GArray) cpus = NULL;
    ranges_parse(&cpus, list, UINT32_MAX, NULL);
    for (guint i = 0; cpus && i < cpus->len; i++) {
        const struct range range = g_array_index(cpus, struct range, i);
        g_array_append_val(map->cpu_nodes, ((struct node_range){range.first, range.last, node}));
    }
}

// Each struct begins with the number that it is sorted by.
void memory_map_sort(struct memory_map *map)
{
    g_array_sort(map->cpu_nodes, order_u64);
    g_array_sort(map->memory_nodes, order_u64);
    g_array_sort(map->pages, order_u64);
}

int32_t nodes_find(const GArray *ranges, uint64_t value)
{
    const struct node_range *all = (const void *)ranges->data;
    const size_t below = count_up_to(all, sizeof *all, ranges->len, value);
    return below && value <= all[below - 1].last ? all[below - 1].node : NO_NODE;
}

static void print_ranges(GString *text, const char *what, const GArray *ranges)
{
    for (guint i = 0; i < ranges->len; i++) {
        const struct node_range *range = &g_array_index(ranges, struct node_range, i);
        g_string_append_printf(text, "%s %x %" PRIx64 " %" PRIx64 "\n", what, range->node,
                               range->first, range->last);
    }
}

GBytes *memory_map_print(const struct memory_map *map)
{
    GString *text = g_string_new(NULL);
    print_ranges(text, "cpus", map->cpu_nodes);
    print_ranges(text, "memory", map->memory_nodes);
    for (guint i = 0; i < map->pages->len; i++) {
        const struct paged_mapping *each = &g_array_index(map->pages, struct paged_mapping, i);
        g_string_append_printf(
            text, "pages %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64 "\n",
            each->pid, each->start, each->end, each->resident, each->huge, each->page_size);
    }
    return g_string_free_to_bytes(text);
}

void memory_map_parse(struct memory_map *map, GBytes *text)
{
    g_autofree char *copy = g_strndup(g_bytes_get_data(text, NULL), g_bytes_get_size(text));
    for (char *rest = copy; rest;) {
        char *line = strsep(&rest, "\n");
        const char *what = strsep(&line, " ");
        uint64_t n[6] = {0};
        for (size_t i = 0; line && i < G_N_ELEMENTS(n); i++)
            n[i] = g_ascii_strtoull(line, &line, 16);
        const struct node_range range = {n[1], n[2], (int32_t)(n[0] & INT32_MAX)};
        if (g_str_equal(what, "pages"))
            g_array_append_val(map->pages,
                               ((struct paged_mapping){n[0], n[1], n[2], n[3], n[4], n[5]}));
        else if (g_str_equal(what, "cpus"))
            g_array_append_val(map->cpu_nodes, range);
        else if (g_str_equal(what, "memory"))
            g_array_append_val(map->memory_nodes, range);
    }
    memory_map_sort(map);
}
