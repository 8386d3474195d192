// A control: two threads each fill a small histogram of their own. The histograms are neighbours in
// memory but share no cache line, so there is no memory problem to fix.
// Cause: none
#include "key.h"

#include <stdalign.h>

struct histogram {
    alignas(128) uint64_t counts[64];
    char padding[512];
};

KEY_MEASURED void *fill(void *pointer)
{
    struct histogram *histogram = pointer;
    for (uint64_t i = 0; i < 400000000; i++)
        histogram->counts[key_hash(i, 2) % 64]++;
    return NULL;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    struct histogram *histograms = key_allocate(2 * sizeof *histograms);
    key_start(&key);
    const pthread_t threads[] = {key_spawn(0, fill, &histograms[0]),
                                 key_spawn(1, fill, &histograms[1])};
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    return key_finish(&key);
}
