// Usage: graph_search VERTICES ROUNDS
// Searches a random graph breadth first, from another vertex in each round.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEGREE_MAX 11

struct graph {
    uint32_t count;
    uint32_t *starts, *edges; // A vertex's edges begin at its start, and end at the next one's.
};

static uint32_t random_below(uint64_t *state, uint32_t limit)
{
    *state = *state * 6364136223846793005 + 1;
    return (uint32_t)((*state >> 32) * limit >> 32);
}

static void *allocate(size_t words)
{
    void *memory = calloc(words, sizeof(uint32_t));
    if (!memory)
        abort();
    return memory;
}

// Returns how many vertices it reached.
static uint32_t search(const struct graph *graph, uint32_t root, uint32_t *depths, uint32_t *queue)
{
    memset(depths, 0, graph->count * sizeof *depths);
    uint32_t head = 0, tail = 0;
    depths[queue[tail++] = root] = 1;
    while (head < tail) {
        const uint32_t vertex = queue[head++];
        for (uint32_t edge = graph->starts[vertex]; edge < graph->starts[vertex + 1]; edge++) {
            const uint32_t next = graph->edges[edge];
            if (!depths[next])
                depths[queue[tail++] = next] = depths[vertex] + 1;
        }
    }
    return tail;
}

int main(int argc, char **argv)
{
    const uint32_t count = argc == 3 ? (uint32_t)strtoul(argv[1], NULL, 10) : 0;
    if (!count)
        return 2;
    const struct graph graph = {count, allocate((size_t)count + 1),
                                allocate((size_t)count * DEGREE_MAX)};
    uint64_t state = 1, reached = 0;
    for (uint32_t vertex = 0, edge = 0; vertex < count; graph.starts[++vertex] = edge) {
        for (uint32_t left = 1 + random_below(&state, DEGREE_MAX); left > 0; left--)
            graph.edges[edge++] = random_below(&state, count);
    }
    uint32_t *depths = allocate(count), *queue = allocate(count);
    for (unsigned long round = strtoul(argv[2], NULL, 10); round > 0; round--)
        reached += search(&graph, (uint32_t)(round % count), depths, queue);
    printf("%llu\n", (unsigned long long)reached);
    free(queue);
    free(depths);
    free(graph.edges);
    free(graph.starts);
    return 0;
}
