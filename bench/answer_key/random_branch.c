// A control: branches on values from a table that fits in L1. The time goes to mispredicted
// branches, so there is no memory problem to fix.
// Cause: none
#include "key.h"

enum {
    SIZE = 8192
};

KEY_MEASURED uint64_t count_passes(const uint8_t *scores, struct key key)
{
    uint64_t passes = 0;
    for (int i = 0; i < 150000000; i++) {
        // key_keep() stops the compiler from replacing the branch with arithmetic.
        if (scores[key_random(&key, SIZE)] >= 50)
            key_keep(++passes);
    }
    return passes;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    uint8_t *scores = key_allocate(SIZE);
    for (int i = 0; i < SIZE; i++)
        scores[i] = (uint8_t)key_random(&key, 100);
    key_start(&key);
    key_keep(count_passes(scores, key));
    return key_finish(&key);
}
