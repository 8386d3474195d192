// Finds each user's salt in a hash table of 256 MB, and derives a token from it. About half of the
// time is the miss, and half is arithmetic. The fix is to prefetch the slot of a later user.
// Cause: cache_misses
#include "key.h"

KEY_MEASURED uint64_t derive_tokens(const uint64_t *salts, size_t mask, bool prefetch)
{
    uint64_t checksum = 0;
    for (uint64_t user = 0; user < 4000000; user++) {
        if (prefetch)
            __builtin_prefetch(&salts[key_hash(user + 4, 2) & mask]);
        const uint64_t salt = salts[key_hash(user, 2) & mask];
        checksum += key_hash(salt + user, 96);
    }
    return checksum;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    const size_t slots = key.cached ? 2048 : 32 << 20;
    uint64_t *salts = key_allocate(slots * sizeof *salts);
    for (size_t i = 0; i < slots; i++)
        salts[i] = i;
    key_start(&key);
    key_keep(derive_tokens(salts, slots - 1, key.fixed));
    return key_finish(&key);
}
