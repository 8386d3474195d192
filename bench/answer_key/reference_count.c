// Two threads take and drop a reference to the same settings for each request, so both write the
// same counter. The fix is to hold one reference for a batch of requests.
// Cause: true_sharing
#include "key.h"

#include <stdatomic.h>

enum {
    REQUESTS = 30000000
};

struct settings {
    atomic_ulong references;
    char name[120];
    uint64_t salt;
};

struct worker {
    struct settings *settings;
    uint64_t batch;
};

KEY_MEASURED void *serve(void *pointer)
{
    const struct worker worker = *(const struct worker *)pointer;
    for (uint64_t request = 0; request < REQUESTS; request += worker.batch) {
        atomic_fetch_add(&worker.settings->references, 1);
        for (uint64_t i = 0; i < worker.batch; i++)
            key_keep(key_hash(worker.settings->salt + request + i, 2));
        atomic_fetch_sub(&worker.settings->references, 1);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    struct worker first = {key_allocate(sizeof(struct settings)), key.fixed ? 100 : 1},
                  second = first;
    if (key.cached)
        second.settings = key_allocate(sizeof(struct settings));
    key_start(&key);
    const pthread_t threads[] = {key_spawn(0, serve, &first), key_spawn(1, serve, &second)};
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    return key_finish(&key);
}
