// A day's bookkeeping in a large shop: five jobs, each with its own way of using memory.
// The "Site" comments mark the accesses that shop.sites describes for the synthetic recording.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// Powers of two. Orders, prices and stock are each larger than most caches.
#define ORDERS (1U << 20)
#define PRODUCTS (1U << 23)
#define REGIONS 256U

// Keeps each job a function with its own name, as it would be in a larger program.
#define JOB static __attribute__((noinline, used))

struct order {
    const struct order *next;
    char customer[56];
};

struct shop {
    struct order orders[ORDERS];
    uint64_t prices[PRODUCTS];
    uint64_t stock[PRODUCTS];
    uint32_t tax_rates[REGIONS];
};

static uint32_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}

// A pointer chase: each load needs the one before it, so the misses come one at a time.
JOB uint64_t count_orders(const struct order *first)
{
    uint64_t count = 0;
    const struct order *order = first;
    do {
        order = order->next; // Site: chase
        count++;
    } while (order != first);
    return count;
}

// `volatile` keeps the load on this line, where the compiler would fold it into the caller's add.
static inline uint64_t price_of(const volatile uint64_t *prices, uint32_t product)
{
    return prices[product % PRODUCTS]; // Site: gather
}

// A random gather: as many misses, but they are independent, so they overlap.
JOB uint64_t price_baskets(const uint64_t *prices, uint64_t seed, uint32_t items)
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < items; i++)
        total += price_of(prices, next_random(&seed));
    return total;
}

// A stream: the prefetcher fetches most lines before they are needed.
JOB uint64_t count_stock(const uint64_t *stock)
{
    uint64_t total = 0;
    for (uint32_t product = 0; product < PRODUCTS; product++)
        total += stock[product]; // Site: stream
    return total;
}

// Random stores: they miss too, but nothing waits for them until the store buffer is full.
JOB void restock(uint64_t *stock, uint64_t seed, uint32_t deliveries)
{
    for (uint32_t i = 0; i < deliveries; i++) {
        const uint32_t product = next_random(&seed) % PRODUCTS;
        stock[product] = i; // Site: scatter
    }
}

// The control: many loads, from a table that stays in the L1 cache.
JOB uint64_t add_tax(const uint32_t *tax_rates, uint64_t seed, uint32_t sales)
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < sales; i++) {
        const uint32_t region = next_random(&seed) % REGIONS;
        total += tax_rates[region]; // Site: table
    }
    return total;
}

JOB void open_shop(struct shop *shop)
{
    // This step visits every order once, in a sequence that no prefetcher follows.
    for (uint32_t i = 0; i < ORDERS; i++)
        shop->orders[i].next = &shop->orders[(i * 1664525U + 1013904223U) % ORDERS];
    for (uint32_t product = 0; product < PRODUCTS; product++)
        shop->prices[product] = shop->stock[product] = product % 100;
    for (uint32_t region = 0; region < REGIONS; region++)
        shop->tax_rates[region] = region % 25;
}

int main(void)
{
    struct shop *shop = malloc(sizeof *shop);
    if (!shop) {
        perror("shop");
        return EXIT_FAILURE;
    }
    open_shop(shop);
    uint64_t checksum = 0;
    for (uint64_t shift = 1; shift <= 3; shift++) {
        checksum += count_orders(&shop->orders[shift]);
        checksum += price_baskets(shop->prices, shift, 6000000);
        restock(shop->stock, shift, 3000000);
        checksum += count_stock(shop->stock);
        checksum += add_tax(shop->tax_rates, shift, 8000000);
    }
    printf("shop: checksum %" PRIu64 "\n", checksum);
    free(shop);
    return EXIT_SUCCESS;
}
