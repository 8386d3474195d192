// Reads records[index[i]] from a table of 256 MB, and hashes each record. The hashing keeps the CPU
// from running far enough ahead to overlap many misses. The fix is to prefetch 16 records ahead.
// Cause: cache_misses
#include "key.h"

enum {
    AHEAD = 16,
    STEPS = 12 << 20
};

KEY_MEASURED uint64_t digest(const uint64_t *records, const uint32_t *index, size_t count,
                             bool prefetch)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        if (prefetch)
            __builtin_prefetch(&records[index[i + AHEAD]]);
        total += key_hash(records[index[i]], 12);
    }
    return total;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    const size_t size = key.cached ? 2048 : 32 << 20, count = key.cached ? 4096 : 4 << 20;
    const uint64_t *records = key_allocate(size * sizeof *records);
    uint32_t *index = key_allocate((count + AHEAD) * sizeof *index);
    for (size_t i = 0; i < count; i++)
        index[i] = key_random(&key, size);
    key_start(&key);
    for (size_t done = 0; done < STEPS; done += count)
        key_keep(digest(records, index, count, key.fixed));
    return key_finish(&key);
}
