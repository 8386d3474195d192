// Looks up keys in a chained hash table that was never resized, so each bucket holds 16 entries.
// The entries are scattered over 256 MB, and each one's address comes from the one before. The fix
// is to give the table as many buckets as entries.
// Cause: dependent_chain
#include "key.h"

enum {
    CHAIN_LENGTH = 16,
    LOOKUPS = 2200000
};

struct entry {
    const struct entry *next;
    uint64_t id, value;
    char name[40];
};

struct bucket {
    const struct entry *first;
};

KEY_MEASURED uint64_t look_up(const struct bucket *buckets, size_t mask, uint64_t id)
{
    for (const struct entry *entry = buckets[id & mask].first; entry; entry = entry->next) {
        if (entry->id == id)
            return entry->value;
    }
    return 0;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    const size_t count = key.cached ? 256 : 4 << 20;
    const size_t mask = (key.fixed ? count : count / CHAIN_LENGTH) - 1;
    struct entry *entries = key_allocate(count * sizeof *entries);
    struct bucket *buckets = key_allocate((mask + 1) * sizeof *buckets);
    uint32_t *ids = key_allocate(count * sizeof *ids);
    // Insert the keys in random order.
    for (size_t i = 0; i < count; i++) {
        const size_t other = key_random(&key, i + 1);
        ids[i] = ids[other];
        ids[other] = (uint32_t)i;
    }
    for (size_t i = 0; i < count; i++) {
        struct bucket *bucket = &buckets[ids[i] & mask];
        entries[i] = (struct entry){.next = bucket->first, .id = ids[i], .value = i};
        bucket->first = &entries[i];
    }
    key_start(&key);
    for (int i = 0; i < LOOKUPS; i++)
        key_keep(look_up(buckets, mask, key_random(&key, count)));
    return key_finish(&key);
}
