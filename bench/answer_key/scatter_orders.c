// Stores each incoming order in the slot that its number selects, in a table of 256 MB. Nearly
// every store misses the cache, and the CPU stops when its queue of stores is full. The fix is to
// prefetch the slot of a later order.
// Cause: cache_misses
#include "key.h"

enum {
    AHEAD = 24,
    STEPS = 64 << 20
};

// The fields are volatile, so that each is written by a store of its own with any compiler.
struct order {
    volatile uint64_t sequence, customer, price, quantity, fee, total, time, state;
};

KEY_MEASURED void store_orders(struct order *table, const uint32_t *numbers, size_t count,
                               bool prefetch)
{
    for (size_t i = 0; i < count; i++) {
        if (prefetch)
            __builtin_prefetch(&table[numbers[i + AHEAD]], 1);
        struct order *order = &table[numbers[i]];
        const uint64_t price = 100 + i % 64, quantity = 1 + i % 8;
        order->sequence = i;
        order->customer = i % 1024;
        order->price = price;
        order->quantity = quantity;
        order->fee = price / 16;
        order->total = price * quantity;
        order->time = i / 4;
        order->state = 1;
    }
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    const size_t slots = key.cached ? 256 : 4 << 20, count = key.cached ? 2048 : 4 << 20;
    struct order *table = key_allocate(slots * sizeof *table);
    uint32_t *numbers = key_allocate((count + AHEAD) * sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = key_random(&key, slots);
    key_start(&key);
    for (size_t done = 0; done < STEPS; done += count)
        store_orders(table, numbers, count, key.fixed);
    return key_finish(&key);
}
