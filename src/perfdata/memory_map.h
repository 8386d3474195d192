// What a recording tells of memory apart from its samples: the NUMA nodes, and the size of pages.
#pragma once

#include <glib.h>
#include <stdint.h>

#define NO_NODE (-1)

struct node_range {
    uint64_t first, last;
    int32_t node;
};

// A mapping, as the recorder last saw it. All in bytes.
struct paged_mapping {
    uint64_t pid, start, end;
    uint64_t resident, huge, page_size;
};

struct memory_map {
    GArray *cpu_nodes, *memory_nodes; // Of struct node_range. The second is by physical address.
    GArray *pages;                    // Of struct paged_mapping, by process.
};

void memory_map_init(struct memory_map *map);
void memory_map_clear(struct memory_map *map);

// `list` is such as "0-3,8".
void memory_map_add_cpus(struct memory_map *map, const char *list, int32_t node);

// After ranges were added, and before nodes_find().
void memory_map_sort(struct memory_map *map);
int32_t nodes_find(const GArray *ranges, uint64_t value);

// The text of an attachment. docs/format.md describes it.
GBytes *memory_map_print(const struct memory_map *map);
void memory_map_parse(struct memory_map *map, GBytes *text);
