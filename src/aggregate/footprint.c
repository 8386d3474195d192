#include "aggregate/footprint.h"

// With more, only the half of the lines whose hash has one more zero bit is kept, and so on. That
// gives the same choice in any order of samples.
#define VISITS_MAX 250000

struct footprints {
    // How often an instruction met one line, or loaded one value. The key is an image, an offset,
    // the pid doubled and plus one for a value, and the line or value.
    struct intern_table *visits;
    unsigned zero_bits;
};

static void *create(G_GNUC_UNUSED const void *options)
{
    return g_memdup2(&(struct footprints){intern_table_create_with_values(4, sizeof(uint64_t))},
                     sizeof(struct footprints));
}

static void destroy(void *self)
{
    intern_table_destroy(((struct footprints *)self)->visits);
    g_free(self);
}

static bool is_kept(const struct footprints *footprints, const uint64_t *key)
{
    uint64_t hash = (key[3] + (key[2] << 32)) * UINT64_C(0xff51afd7ed558ccd) + key[1];
    hash = (hash ^ hash >> 32) * UINT64_C(0xc4ceb9fe1a85ec53);
    return !(hash >> 32 >> (32 - footprints->zero_bits));
}

static void add_visits(struct footprints *footprints, const struct intern_table *from)
{
    for (uint32_t i = 0; i < from->count; i++) {
        if (is_kept(footprints, intern_table_get(from, i)))
            *(uint64_t *)intern_table_at(footprints->visits, intern_table_get(from, i)) +=
                *(const uint64_t *)intern_table_value(from, i);
    }
}

static void thin_out(struct footprints *footprints, unsigned zero_bits)
{
    while (footprints->zero_bits < zero_bits ||
           (footprints->visits->count > VISITS_MAX && footprints->zero_bits < 32)) {
        g_autoptr(intern_table_t) all = footprints->visits;
        *footprints = (struct footprints){intern_table_create_with_values(4, sizeof(uint64_t)),
                                          footprints->zero_bits + 1};
        add_visits(footprints, all);
    }
}

static bool add_batch(void *self, const struct batch *batch, G_GNUC_UNUSED GError **error)
{
    struct footprints *footprints = self;
    uint64_t keys[BATCH_SIZE][4];
    uint32_t indices[BATCH_SIZE];
    unsigned count = 0;
    if (!batch->traits->infers_access || !batch->count)
        return true;
    for (unsigned i = 0; i < batch->count; i++) {
        const struct sample *sample = &batch->samples[i];
        const bool chain = !sample_has(sample, HAS_ADDRESS);
        memcpy(keys[count],
               (uint64_t[]){(uintptr_t)batch->sites[i].image, batch->sites[i].offset,
                            (uint64_t)sample->raw->pid << 1 | chain,
                            chain ? sample->address : sample->address / LINE_SIZE},
               sizeof *keys);
        // A division is slow wherever its operand is.
        count += !sample->divides && sample_has(sample, HAS_ADDRESS | HAS_VALUE) &&
                 is_kept(footprints, keys[count]);
    }
    intern_table_add_all(footprints->visits, *keys, count, indices);
    for (unsigned i = 0; i < count; i++)
        ++*(uint64_t *)intern_table_value(footprints->visits, indices[i]);
    thin_out(footprints, 0);
    return true;
}

static void merge(void *self, void *other)
{
    struct footprints *from = other;
    thin_out(self, from->zero_bits);
    add_visits(self, from->visits);
    thin_out(self, 0);
    intern_table_empty(from->visits);
}

const struct collector footprint_collector = {0, false, create, destroy, add_batch, merge};

// Chao's estimate adds to the lines that were met once^2 / (2 twice) that were not. Lines of
// different processes never meet, so each process adds its own terms.
GArray *footprints_estimate(const void *collected)
{
    struct census {
        uint64_t distinct, once, twice;
        uint64_t pairs, values; // Of a site: the sum of once (once - 1), and its visits to values.
    };
    const struct footprints *footprints = collected;
    g_autoptr(intern_table_t) processes = intern_table_create_with_values(3, sizeof(struct census)),
                              sites = intern_table_create_with_values(2, sizeof(struct census));
    for (uint32_t i = 0; i < footprints->visits->count; i++) {
        const uint64_t count = *(const uint64_t *)intern_table_value(footprints->visits, i);
        struct census *own = intern_table_at(processes, intern_table_get(footprints->visits, i));
        *own =
            (struct census){own->distinct + 1, own->once + (count == 1), own->twice + (count == 2)};
    }
    for (uint32_t i = 0; i < processes->count; i++) {
        const uint64_t *key = intern_table_get(processes, i);
        const struct census *own = intern_table_value(processes, i);
        struct census *site = intern_table_at(sites, key);
        *site =
            (struct census){MAX(site->distinct, own->distinct), 0, site->twice + own->twice,
                            site->pairs + own->once * (own->once - 1), site->values + key[2] % 2};
    }
    GArray *all = g_array_new(false, false, sizeof(struct footprint));
    for (uint32_t i = 0; i < sites->count; i++) {
        const uint64_t *key = intern_table_get(sites, i);
        const struct census *site = intern_table_value(sites, i);
        const double lines =
            (double)site->distinct + (double)site->pairs / (2 * ((double)site->twice + 1));
        const struct footprint footprint = {site_of_key(key),
                                            lines * (double)(UINT64_C(1) << footprints->zero_bits) *
                                                (site->values ? 8 : LINE_SIZE),
                                            site->values};
        g_array_append_val(all, footprint);
    }
    return all;
}
