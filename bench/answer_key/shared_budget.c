// Two threads charge the cost of each request to one budget, with a compare-and-swap loop that
// keeps it from going below zero. Both write the same word. The fix is to reserve the cost of 64
// requests at a time. In `cached` mode each thread has a budget of its own.
// Cause: true_sharing
#include "key.h"

#include <stdatomic.h>

enum {
    REQUESTS = 20 << 20,
    COST = 3
};

struct worker {
    atomic_ulong *budget;
    uint64_t batch;
};

KEY_MEASURED void *serve(void *pointer)
{
    const struct worker worker = *(const struct worker *)pointer;
    const uint64_t cost = COST * worker.batch;
    for (uint64_t request = 0; request < REQUESTS; request += worker.batch) {
        unsigned long left = atomic_load(worker.budget);
        do {
            if (left < cost)
                key_fail("the budget is used up");
        } while (!atomic_compare_exchange_weak(worker.budget, &left, left - cost));
        for (uint64_t i = 0; i < worker.batch; i++)
            key_keep(key_hash(request + i, 4));
    }
    return NULL;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    atomic_ulong *budgets = key_allocate(256);
    struct worker workers[2];
    for (int i = 0; i < 2; i++) {
        workers[i] = (struct worker){budgets + (key.cached ? 16 * i : 0), key.fixed ? 64 : 1};
        atomic_store(workers[i].budget, UINT64_C(2) * REQUESTS * COST);
    }
    key_start(&key);
    const pthread_t threads[] = {key_spawn(0, serve, &workers[0]),
                                 key_spawn(1, serve, &workers[1])};
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    return key_finish(&key);
}
