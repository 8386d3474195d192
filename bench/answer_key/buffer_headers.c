// Reads the headers of random buffers. The headers fit in L2, but each is on a page of its own, and
// there are far more pages than the TLB holds. The fix is to ask for huge pages.
// Cause: small_pages
#include "key.h"

enum {
    BUFFERS = 7000,
    HEADER_SIZE = 64,
    DATA_SIZE = 4096,
    LOOKUPS = 200000000
};

KEY_MEASURED uint64_t total_length(const char *pool, size_t buffer_size, struct key key)
{
    uint64_t total = 0;
    for (int i = 0; i < LOOKUPS; i++) {
        const uint64_t *length = (const void *)(pool + key_random(&key, BUFFERS) * buffer_size);
        total += *length;
    }
    return total;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    const size_t buffer_size = key.cached ? HEADER_SIZE : HEADER_SIZE + DATA_SIZE;
    const char *pool =
        key_allocate_pages(BUFFERS * buffer_size, key.fixed ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    key_start(&key);
    key_keep(total_length(pool, buffer_size, key));
    return key_finish(&key);
}
