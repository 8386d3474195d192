// Two threads each count their own jobs, and the main thread reads the progress now and then. The
// counters are in one cache line, which moves back and forth between the cores. The fix is to put
// them 128 bytes apart.
// Cause: false_sharing
#include "key.h"

#include <stdatomic.h>
#include <unistd.h>

enum {
    JOBS = 60000000
};

KEY_MEASURED void *work(void *pointer)
{
    atomic_ulong *jobs_done = pointer;
    for (uint64_t job = 0; job < JOBS; job++) {
        key_keep(key_hash(job, 2));
        atomic_fetch_add(jobs_done, 1);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    atomic_ulong *first = key_allocate(256), *second = first + (key.slow ? 1 : 16);
    key_start(&key);
    const pthread_t threads[] = {key_spawn(0, work, first), key_spawn(1, work, second)};
    while (atomic_load(first) < JOBS || atomic_load(second) < JOBS)
        usleep(10000);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    return key_finish(&key);
}
