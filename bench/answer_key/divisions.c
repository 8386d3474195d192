// A control: divides by numbers from a table that fits in L1. The time goes to the divisions, so
// there is no memory problem to fix.
// Cause: none
#include "key.h"

enum {
    SIZE = 2048
};

KEY_MEASURED uint64_t sum_of_remainders(const uint64_t *divisors, uint64_t number)
{
    uint64_t sum = 0;
    for (int i = 0; i < SIZE; i++)
        sum += number % divisors[i];
    return sum;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    uint64_t *divisors = key_allocate(SIZE * sizeof *divisors);
    for (int i = 0; i < SIZE; i++)
        divisors[i] = 2 + key_random(&key, 1000);
    key_start(&key);
    for (uint64_t i = 0; i < 180000; i++)
        key_keep(sum_of_remainders(divisors, key_hash(i, 2)));
    return key_finish(&key);
}
