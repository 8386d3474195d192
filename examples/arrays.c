// Two heap arrays, of which one is read at random. `memlens record --allocs` tells which.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT (1 << 23)

static __attribute__((noinline)) void *xmalloc(size_t size)
{
    void *block = malloc(size);
    if (!block)
        abort();
    return memset(block, 1, size);
}

int main(void)
{
    uint64_t *orders = xmalloc(COUNT * sizeof *orders);
    uint64_t *prices = xmalloc(COUNT * sizeof *prices); // Read at random.
    uint64_t sum = 0, state = 1;
    for (size_t i = 0; i < (size_t)COUNT * 3; i++) {
        state = state * 6364136223846793005U + orders[i % COUNT];
        sum += prices[(state >> 32) % COUNT];
    }
    printf("%llu\n", (unsigned long long)sum);
    free(orders);
    free(prices);
}
