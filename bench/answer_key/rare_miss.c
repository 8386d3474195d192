// Looks up the account of each payment. Seven payments in eight go to a few busy accounts, which
// stay in the cache. The eighth misses, and takes nearly all the time. The fix is to prefetch.
// Cause: cache_misses
#include "key.h"

enum {
    AHEAD = 128,
    BUSY_ACCOUNTS = 512,
    STEPS = 128 << 20
};

KEY_MEASURED uint64_t audit(const uint64_t *balances, const uint32_t *payers, size_t count,
                            bool prefetch)
{
    uint64_t checksum = 0;
    for (size_t i = 0; i < count; i++) {
        if (prefetch)
            __builtin_prefetch(&balances[payers[i + AHEAD]]);
        checksum += key_hash(balances[payers[i]], 2);
    }
    return checksum;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    const size_t accounts = key.cached ? 2048 : 32 << 20, count = key.cached ? 4096 : 16 << 20;
    const uint64_t *balances = key_allocate(accounts * sizeof *balances);
    uint32_t *payers = key_allocate((count + AHEAD) * sizeof *payers);
    for (size_t i = 0; i < count; i++)
        payers[i] = key_random(&key, i % 8 ? BUSY_ACCOUNTS : accounts);
    key_start(&key);
    for (size_t done = 0; done < STEPS; done += count)
        key_keep(audit(balances, payers, count, key.fixed));
    return key_finish(&key);
}
