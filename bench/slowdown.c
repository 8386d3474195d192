// Four functions that read a table of 256 KB, for a comparison to tell apart.
//
// Usage: slowdown SHUFFLE LOOK_UP SEARCH COUNT. Each is that function's number of rounds.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define ITEMS (1 << 16)

static uint32_t table[ITEMS];

static uint32_t next_random(uint32_t x)
{
    return x * 1664525 + 1013904223;
}

__attribute__((noinline)) static uint32_t shuffle(long rounds)
{
    uint32_t x = 1;
    for (long i = 0; i < rounds * ITEMS; i++)
        table[i % ITEMS] = x = next_random(x + table[x >> 16]);
    return x;
}

__attribute__((noinline)) static uint32_t look_up(long rounds)
{
    uint32_t x = 0;
    for (long i = 0; i < rounds * ITEMS; i++)
        x = table[(x + i) % ITEMS];
    return x;
}

// It walks down the table as if that were a binary tree.
__attribute__((noinline)) static uint32_t search(long rounds)
{
    uint32_t node = 1;
    for (long i = 0; i < rounds * ITEMS; i++)
        node = (2 * node + ((table[node] >> 20 ^ i) & 1)) % ITEMS;
    return node;
}

__attribute__((noinline)) static uint32_t count(long rounds)
{
    static uint32_t counts[4096];
    uint32_t last = 0;
    for (long i = 0; i < rounds * ITEMS; i++)
        last = counts[(table[i % ITEMS] + last) % 4096]++;
    return last;
}

int main(int argc, char **argv)
{
    uint32_t (*const steps[])(long) = {shuffle, look_up, search, count};
    uint32_t sum = 0;
    for (int i = 1; i < argc && i <= 4; i++)
        sum += steps[i - 1](strtol(argv[i], NULL, 10));
    printf("%u\n", sum);
    return 0;
}
