// Visits objects at random, and uses three members that lie in three cache lines.
// Usage: scattered_members COUNT VISITS all|chained|one|list
//   all      reads the three at once.
//   chained  reads each only after the one before has arrived.
//   one      reads only one of them at each visit.
//   list     reads the three at once, but only one leads to the next object.
// -DPROPOSAL='"FILE"' takes the struct from that file.
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef PROPOSAL
#include PROPOSAL
#else
struct item {
    uint64_t key;
    char name[88];
    uint64_t weight;
    char note[80];
    uint64_t uses;
};
#endif

static const struct item *pick(const struct item *items, uint64_t count, uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return &items[(*state >> 32) * count >> 32];
}

// Every member is 0, which the compiler and the CPU cannot know.
__attribute__((noinline)) static uint64_t visit(const struct item *items, uint64_t count,
                                                uint64_t visits, char how)
{
    uint64_t state = 1, sum = 0;
    for (uint64_t i = 0; i < visits; i++) {
        const struct item *item = pick(items, count, &state);
        if (how == 'a') {
            state += item->key + item->weight + item->uses;
        } else if (how == 'c') {
            item += item->key;
            item += item->weight;
            state += item->uses;
        } else if (how == 'l') {
            sum += item->key + item->weight;
            state += item->uses;
        } else {
            state += item->key;
            state += pick(items, count, &state)->weight * 2;
            state += pick(items, count, &state)->uses * 3;
        }
    }
    return state + sum;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    const uint64_t count = strtoull(argv[1], NULL, 10), visits = strtoull(argv[2], NULL, 10);
    struct item *items = aligned_alloc(64, count * sizeof *items);
    if (!items)
        return 1;
    explicit_bzero(items, count * sizeof *items);
    printf("%llu\n", (unsigned long long)visit(items, count, visits, *argv[3]));
    free(items);
}
