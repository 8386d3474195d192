// Usage: truth [STEP [TOTAL [THREADS]]]
//
// A workload whose profile is known. `two` and `one` miss every cache alike, and `two` makes twice
// as many loads, so their shares of the cost are 2/3 and 1/3. `near_chase` hits L1. Only `outer`
// calls `two`.
//
// The three take turns, in which `one` makes STEP loads, until it has made TOTAL. In the guest a
// turn takes about 8 ms at the default STEP, and the default TOTAL about 1.2 s.
//
// With THREADS, the main thread only waits for that many others, named worker-0 and so on, which
// each do all of that.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#define FUNCTION __attribute__((noinline, noipa))

enum {
    FAR_NODES = 1 << 20, // Four times the size of the model's L3.
    NEAR_NODES = 64,
    MAX_THREADS = 16,
};

struct node {
    struct node *next;
    long padding[7];
};

struct work {
    long step, total, number;
    struct node *far, *near;
};

// Links `count` nodes, a power of two, into one cycle in a scattered order.
static struct node *make_ring(size_t count)
{
    struct node *nodes = aligned_alloc(sizeof *nodes, count * sizeof *nodes);
    if (!nodes)
        abort();
    for (size_t i = 0; i < count; i++)
        nodes[i].next = &nodes[(i * 1664525 + 1013904223) & (count - 1)];
    return nodes;
}

FUNCTION struct node *two(struct node *node, long loads)
{
    while (loads--)
        node = node->next;
    return node;
}

FUNCTION struct node *one(struct node *node, long loads)
{
    while (loads--)
        node = node->next;
    return node;
}

FUNCTION struct node *near_chase(struct node *node, long loads)
{
    while (loads--)
        node = node->next;
    return node;
}

FUNCTION struct node *outer(struct node *node, long loads)
{
    node = two(node, loads);
    __asm__(""); // Prevents a tail call, which would take this function out of the call chain.
    return node;
}

static inline __attribute__((always_inline)) void take_turns(struct work *work)
{
    for (long done = 0; done < work->total; done += work->step) {
        work->far = outer(work->far, 2 * work->step);
        work->far = one(work->far, work->step);
        work->near = near_chase(work->near, 10 * work->step);
    }
}

static void *worker(void *argument)
{
    struct work *work = argument;
    char name[16];
    snprintf(name, sizeof name, "worker-%ld", work->number);
    prctl(PR_SET_NAME, name);
    take_turns(work);
    return NULL;
}

static void run_workers(const struct work *work, long count)
{
    pthread_t threads[MAX_THREADS];
    struct work own[MAX_THREADS];
    for (long i = 0; i < count; i++) {
        own[i] = *work;
        own[i].number = i;
        // On a shared ring, one thread could find the lines that another had just fetched.
        if (i > 0)
            own[i].far = make_ring(FAR_NODES);
    }
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, worker, &own[i]) != 0)
            abort();
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    struct work work = {
        .step = argc > 1 ? atol(argv[1]) : 20000,
        .total = argc > 2 ? atol(argv[2]) : 3000000,
        .far = make_ring(FAR_NODES),
        .near = make_ring(NEAR_NODES),
    };
    const long threads = argc > 3 ? atol(argv[3]) : 0;
    if (threads > MAX_THREADS)
        return 2;
    if (threads > 0)
        run_workers(&work, threads);
    else
        take_turns(&work);
    return 0;
}
