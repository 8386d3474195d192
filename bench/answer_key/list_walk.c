// Adds up a linked list whose nodes are scattered over 256 MB. Each node's address comes from the
// node before, so the misses cannot overlap. The fix is to lay the nodes out in the list's order.
// Cause: dependent_chain
#include "key.h"

struct order {
    struct order *next;
    uint64_t amount;
    char customer[48];
};

KEY_MEASURED uint64_t add_up(const struct order *order, size_t steps)
{
    uint64_t total = 0;
    for (size_t i = 0; i < steps; i++, order = order->next)
        total += order->amount;
    return total;
}

int main(int argc, char **argv)
{
    struct key key = key_parse(argc, argv);
    const size_t count = key.cached ? 256 : 4 << 20;
    struct order *orders = key_allocate(count * sizeof *orders);
    orders[0].next = &orders[0];
    // The list is a ring. Each order goes in after a random one, or after the last one if fixed.
    for (size_t i = 1; i < count; i++) {
        struct order *before = &orders[key.fixed ? i - 1 : key_random(&key, i)];
        orders[i] = (struct order){.next = before->next, .amount = i};
        before->next = &orders[i];
    }
    key_start(&key);
    key_keep(add_up(orders, 7000000));
    return key_finish(&key);
}
