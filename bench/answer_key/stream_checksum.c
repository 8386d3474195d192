// A control: computes the FNV-1a checksum of 256 MB, byte by byte. The data is far larger than the
// caches, but arrives long before it is needed. The time goes to the chain of multiplications, so
// there is no memory problem to fix.
// Cause: none
#include "key.h"

enum {
    STEPS = 768 << 20
};

KEY_MEASURED uint64_t checksum(const uint8_t *bytes, size_t size, uint64_t hash)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * UINT64_C(0x100000001b3);
    return hash;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    const size_t size = key.cached ? 16 << 10 : 256 << 20;
    const uint8_t *bytes = key_allocate(size);
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    key_start(&key);
    for (size_t done = 0; done < STEPS; done += size)
        hash = checksum(bytes, size, hash);
    key_keep(hash);
    return key_finish(&key);
}
