// One thread counts the bytes that it receives, while another checks packets against a size limit
// that never changes. The counter and the limit are in one cache line, so each update takes the
// line away from the reader. The fix is to move the limit 128 bytes away.
// Cause: false_sharing
#include "key.h"

#include <stdatomic.h>

enum {
    PACKETS = 80000000,
    CHECKS_PER_PACKET = 4
};

KEY_MEASURED void *receive(void *pointer)
{
    atomic_ulong *bytes_received = pointer;
    for (uint64_t packet = 0; packet < PACKETS; packet++)
        atomic_fetch_add(bytes_received, key_hash(packet, 2) % 2048);
    return NULL;
}

KEY_MEASURED void *filter(void *pointer)
{
    atomic_ulong *size_limit = pointer;
    uint64_t accepted = 0;
    for (uint64_t check = 0; check < (uint64_t)PACKETS * CHECKS_PER_PACKET; check++)
        accepted += key_hash(check, 2) % 2048 <= atomic_load(size_limit);
    key_keep(accepted);
    return NULL;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    atomic_ulong *bytes_received = key_allocate(256);
    atomic_ulong *size_limit = bytes_received + (key.slow ? 3 : 16);
    atomic_store(size_limit, 1500);
    key_start(&key);
    const pthread_t threads[] = {key_spawn(0, receive, bytes_received),
                                 key_spawn(1, filter, size_limit)};
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    return key_finish(&key);
}
