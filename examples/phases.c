// Two phases, and in the first a function whose two callers cost 3 to 1. docs/views.md looks at it.
#include <memlens/region.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT (1 << 23)
#define KEPT __attribute__((noinline))

static uint64_t *table, state = 1, sum;

static KEPT void look_up(long times)
{
    uint64_t own = state, found = 0;
    for (long i = 0; i < times; i++) {
        own = own * 6364136223846793005U + 1;
        found += table[(own >> 32) % COUNT];
    }
    state = own;
    sum += found;
}

static KEPT void often(void)
{
    look_up(300000);
    sum++;
}

static KEPT void seldom(void)
{
    look_up(100000);
    sum--;
}

static KEPT void scatter(long times)
{
    uint64_t own = state;
    for (long i = 0; i < times; i++) {
        own = own * 6364136223846793005U + 1;
        table[(own >> 32) % COUNT] += own;
    }
}

int main(void)
{
    if (!(table = malloc(COUNT * sizeof *table)))
        return 1;
    for (size_t i = 0; i < COUNT; i++)
        table[i] = i;

    memlens_region_begin("query");
    for (int i = 0; i < 200; i++) {
        often();
        MEMLENS_REGION("seldom");
        seldom();
    }
    memlens_region_end();

    memlens_region_begin("update");
    scatter(60000000);
    memlens_region_end();
    printf("%llu\n", (unsigned long long)sum);
}
