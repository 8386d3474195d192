// A table of connections, with a struct that has grown member by member. docs/layout.md reorders
// it.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT 8000
#define BUCKETS (COUNT / 4)
#define PACKETS 10000000

#ifndef REORDERED
struct connection {
    uint64_t id;
    uint16_t port;
    uint64_t opened_at;
    char peer[40];
    char user[32];
    uint8_t state;
    uint64_t bytes;
    char cipher[32];
    uint32_t retries;
    void *context;
    char agent[24];
    struct connection *next;
};
#else
struct connection {
    _Alignas(64) uint64_t id;
    struct connection *next;
    uint8_t state;
    uint32_t retries;
    uint64_t opened_at;
    uint64_t bytes;
    void *context;
    uint16_t port;
    char peer[40];
    char user[32];
    char cipher[32];
    char agent[24];
};
#endif

static struct connection *buckets[BUCKETS];

static uint64_t mix(uint64_t value)
{
    value *= 0x9e3779b97f4a7c15;
    return (value ^ value >> 29) * 0xbf58476d1ce4e5b9 >> 20;
}

__attribute__((noinline)) static uint64_t receive(uint64_t id, uint64_t size)
{
    struct connection *connection = buckets[mix(id) % BUCKETS];
    while (connection->id != id)
        connection = connection->next;
    if (connection->state)
        connection->bytes += size;
    return connection->bytes;
}

int main(void)
{
    struct connection *all = aligned_alloc(64, COUNT * sizeof *all);
    if (!all)
        return 1;
    memset(all, 0, COUNT * sizeof *all);
    for (uint64_t id = 0; id < COUNT; id++) {
        all[id].id = id;
        all[id].state = id % 8 != 0;
        all[id].next = buckets[mix(id) % BUCKETS];
        buckets[mix(id) % BUCKETS] = &all[id];
    }
    uint64_t sum = 0;
    for (uint64_t packet = 0; packet < PACKETS; packet++)
        sum += receive(mix(packet + sum) % COUNT, packet % 1500);
    printf("%llu\n", (unsigned long long)sum);
    free(all);
}
