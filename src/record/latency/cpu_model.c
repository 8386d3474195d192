#include "record/latency/cpu_model.h"

#include <glib.h>

// Round figures that are near those of recent AMD and Intel cores.
enum {
    STARTS_PER_CYCLE = 4,
    RETIRES_PER_CYCLE = 8,
    INSTRUCTIONS_IN_FLIGHT = 256,
    INSTRUCTIONS_WAITING = 96, // For their inputs.
    STORES_IN_FLIGHT = 64,
    WALKS_IN_FLIGHT = 2,
    MISSES_IN_FLIGHT = 12,
    HIT_CYCLES = 4,
    FORWARDED_CYCLES = 2, // From a store's data to that of a load which takes it.
    MISPREDICTION_CYCLES = 14,
    REFILL_CYCLES = 6, // Between two lines that come into one cache set.
};

// A longer wait is cut, so that no time overflows.
#define WAIT_PS_MAX (INT32_MAX / PATH_MAX_LENGTH / 2 - 50000)

// When each of the latest instructions that had to wait got its inputs.
struct queue {
    int32_t ends[INSTRUCTIONS_WAITING];
    unsigned next;
};

struct cpu {
    int32_t cycle;
    struct model_time start;                     // Of the present instruction.
    struct model_time done[PATH_MAX_LENGTH + 1]; // When each has its result.
    struct queue waiting_slow, waiting_fast;
    // The rest matter only in the slow run. They tell when:
    int32_t arrived[PATH_MAX_LENGTH + 1]; // each access has its line;
    int32_t written[PATH_MAX_LENGTH + 1]; // each store has reached the cache;
    int32_t stores[STORES_IN_FLIGHT];     // the latest stores have;
    int32_t misses[MISSES_IN_FLIGHT];     // the latest misses end;
    int32_t walks[WALKS_IN_FLIGHT];       // the latest page walks do.
    int32_t last_written, last_refill;
    unsigned store_count, miss_count, walk_count;
};

static inline struct model_time later(struct model_time a, struct model_time b)
{
    return (struct model_time){MAX(a.slow, b.slow), MAX(a.fast, b.fast)};
}

static inline struct model_time after(struct model_time time, int32_t ps)
{
    return (struct model_time){time.slow + ps, time.fast + ps};
}

// Fetches the line of an access whose address is known at `asked`. Returns when the fetch begins.
static int32_t fetch_line(struct cpu *cpu, const struct node *node, unsigned index, int32_t asked)
{
    int32_t begins = MAX(asked, cpu->arrived[node->awaits]);
    cpu->arrived[index] = begins;
    if (!node->walk_ps && !node->data_ps)
        return asked;
    if (node->walk_ps) {
        int32_t *walker = &cpu->walks[cpu->walk_count++ % WALKS_IN_FLIGHT];
        begins = *walker = MAX(begins, *walker) + (int32_t)MIN(node->walk_ps, WAIT_PS_MAX);
    }
    if (node->conflicts)
        begins = cpu->last_refill = MAX(begins, cpu->last_refill + REFILL_CYCLES * cpu->cycle);
    int32_t *buffer = &cpu->misses[cpu->miss_count++ % MISSES_IN_FLIGHT];
    begins = MAX(begins, *buffer);
    cpu->arrived[index] = *buffer = begins + (int32_t)MIN(node->data_ps, WAIT_PS_MAX);
    return begins;
}

// When an instruction has all that it needs of memory.
static struct model_time access_memory(struct cpu *cpu, const struct node *node, unsigned index,
                                       struct model_time address)
{
    const int32_t fetched = fetch_line(cpu, node, index, address.slow);
    if (node->prefetches)
        return (struct model_time){fetched, address.fast};
    if (!node->loads)
        return address;
    struct model_time data =
        after((struct model_time){cpu->arrived[index], address.fast}, HIT_CYCLES * cpu->cycle);
    if (node->store)
        data = later(data, after(cpu->done[node->store], FORWARDED_CYCLES * cpu->cycle));
    if (node->is_blocked)
        data.slow = MAX(data.slow, cpu->written[node->store] + FORWARDING_CYCLES * cpu->cycle);
    if (node->step->is_locked)
        data.slow = MAX(data.slow, cpu->last_written);
    return data;
}

// Stores reach the cache in order, after they have retired.
static void write_store(struct cpu *cpu, unsigned index, int32_t retired)
{
    cpu->last_written = MAX(cpu->last_written, MAX(retired, cpu->arrived[index]));
    cpu->written[index] = cpu->stores[cpu->store_count++ % STORES_IN_FLIGHT] = cpu->last_written;
}

// For an instruction that starts at `start` and has its inputs at `ready`. Returns when the next
// may start, which is once there is room for it to wait.
static inline int32_t await_inputs(struct queue *queue, int32_t start, int32_t ready)
{
    if (ready <= start)
        return start;
    const int32_t room = queue->ends[queue->next];
    queue->ends[queue->next] = ready;
    queue->next = queue->next + 1 < INSTRUCTIONS_WAITING ? queue->next + 1 : 0;
    return MAX(start, room);
}

void cpu_model_run(const struct dataflow *flow, uint32_t cycle_ps, struct model_time *retired)
{
    struct cpu cpu = {(int32_t)cycle_ps};
    const int32_t brief = 2 * HIT_CYCLES * cpu.cycle; // A shorter wait fills no queue.
    retired[0] = (struct model_time){0};
    for (unsigned index = 1; index <= flow->count; index++) {
        const struct node *node = &flow->nodes[index];
        cpu.start = later(after(cpu.start, cpu.cycle / STARTS_PER_CYCLE),
                          retired[index - MIN(index, INSTRUCTIONS_IN_FLIGHT)]);
        if (node->stores)
            cpu.start.slow = MAX(cpu.start.slow, cpu.stores[cpu.store_count % STORES_IN_FLIGHT]);
        struct model_time ready = later(
            cpu.start, later(cpu.done[node->address_inputs[0]], cpu.done[node->address_inputs[1]]));
        if (node_has_access(node))
            ready = access_memory(&cpu, node, index, ready);
        for (size_t i = 0; i < G_N_ELEMENTS(node->inputs); i++)
            ready = later(ready, cpu.done[node->inputs[i]]);
        cpu.start = (struct model_time){
            await_inputs(&cpu.waiting_slow, cpu.start.slow, ready.slow - brief),
            await_inputs(&cpu.waiting_fast, cpu.start.fast, ready.fast - brief)};
        cpu.done[index] = after(ready, node->step->cycles * cpu.cycle);
        retired[index] =
            later(after(retired[index - 1], cpu.cycle / RETIRES_PER_CYCLE), cpu.done[index]);
        if (node->stores)
            write_store(&cpu, index, retired[index].slow);
        if (node->is_mispredicted)
            cpu.start = after(cpu.done[index], MISPREDICTION_CYCLES * cpu.cycle);
    }
}
