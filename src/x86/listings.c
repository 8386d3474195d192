#include "x86/listings.h"

#include "memlens/cleanup.h"

#include <pthread.h>

struct listings {
    pthread_mutex_t lock;
    GHashTable *by_bytes[2]; // Read as 32-bit code, and as 64-bit code.
};

struct listings *listings_create(void)
{
    struct listings *listings = g_new(struct listings, 1);
    pthread_mutex_init(&listings->lock, NULL);
    for (unsigned wide = 0; wide < 2; wide++)
        listings->by_bytes[wide] =
            g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)listing_destroy);
    return listings;
}

void listings_destroy(struct listings *listings)
{
    for (unsigned wide = 0; wide < 2; wide++)
        g_hash_table_unref(listings->by_bytes[wide]);
    pthread_mutex_destroy(&listings->lock);
    g_free(listings);
}

// Decoding is slow, so it is done without the lock. Of two threads that race, the first one wins.
const struct listing *listings_find(struct listings *listings, const struct code *code, bool wide)
{
    GHashTable *by_bytes = listings->by_bytes[wide];
    pthread_mutex_lock(&listings->lock);
    const struct listing *known = g_hash_table_lookup(by_bytes, code->bytes);
    pthread_mutex_unlock(&listings->lock);
    if (known)
        return known;

    struct listing *own = listing_create(code, wide);
    pthread_mutex_lock(&listings->lock);
    known = g_hash_table_lookup(by_bytes, code->bytes);
    if (!known)
        g_hash_table_insert(by_bytes, UNCONST(code->bytes), own);
    pthread_mutex_unlock(&listings->lock);
    if (known)
        listing_destroy(own);
    return known ?: own;
}
