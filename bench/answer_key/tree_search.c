// Looks up random values in a binary search tree of 256 MB. Each level's miss must end before the
// next can begin. The fix is to run 16 searches side by side, so that their misses overlap.
// Cause: dependent_chain
#include "key.h"

#define BATCH 16
#define VISITS 56000000

struct node {
    const struct node *child[2];
    uint64_t value, payload;
};

// Takes nodes from `*pool`, for a balanced tree of the values between `low` and `high`.
static const struct node *build(struct node **pool, uint64_t low, uint64_t high)
{
    if (low == high)
        return NULL;
    struct node *node = (*pool)++;
    node->value = node->payload = (low + high) / 2;
    node->child[0] = build(pool, low, node->value);
    node->child[1] = build(pool, node->value + 1, high);
    return node;
}

KEY_MEASURED void search(const struct node *node, struct key *key, size_t count)
{
    const uint64_t value = key_random(key, count);
    while (node->child[0])
        node = node->child[value > node->value];
    key_keep(node->payload);
}

KEY_MEASURED void search_batch(const struct node *root, struct key *key, size_t count)
{
    const struct node *nodes[BATCH];
    uint64_t values[BATCH];
    for (int i = 0; i < BATCH; i++) {
        nodes[i] = root;
        values[i] = key_random(key, count);
    }
    while (nodes[0]->child[0])
        for (int i = 0; i < BATCH; i++)
            nodes[i] = nodes[i]->child[values[i] > nodes[i]->value];
    for (int i = 0; i < BATCH; i++)
        key_keep(nodes[i]->payload);
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    const int levels = key.cached ? 12 : 23;
    const size_t count = ((size_t)1 << levels) - 1;
    struct node *pool = key_allocate(count * sizeof *pool);
    const struct node *root = build(&pool, 0, count);
    key_start(&key);
    for (int i = 0; i < VISITS / levels; i += key.fixed ? BATCH : 1)
        (key.fixed ? search_batch : search)(root, &key, count);
    return key_finish(&key);
}
