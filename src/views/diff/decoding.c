#include "views/diff/decoding.h"

#include "base/text.h"

#define UNDECODED_SHARE_MIN 0.01
#define SAMPLES_MIN 20 // Fewer may all have met a patch site by chance.

// Of the images with one name.
struct times {
    struct sums decoded, undecoded;
};

static GHashTable *times_by_image(const struct profile *profile)
{
    GHashTable *images = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    FOR_EACH_CELL (cell, profile->cells) {
        // Any decoded sample shows that the code is there, even one that a filter hides.
        if (cell->hidden && cell->precision == PRECISION_UNDECODED)
            continue;
        struct times *times = g_hash_table_lookup(images, cell->site.image->name);
        if (!times)
            g_hash_table_insert(images, UNCONST(cell->site.image->name),
                                times = g_new0(struct times, 1));
        sums_merge(cell->precision == PRECISION_UNDECODED ? &times->undecoded : &times->decoded,
                   &cell->tally.sums);
    }
    return images;
}

bool decoding_is_even(const struct view_input *runs, size_t count, GPtrArray *warnings)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);
    for (size_t run = 0; runs->profile->traits.can_have & HAS_CPU_TIME && run < count; run++)
        g_ptr_array_add(all, times_by_image(runs[run].profile));
    bool even = true;
    for (guint run = 0; run < all->len; run++) {
        const struct profile *profile = runs[run].profile;
        GHashTableIter each;
        void *name, *value;
        for (g_hash_table_iter_init(&each, all->pdata[run]);
             g_hash_table_iter_next(&each, &name, &value);) {
            const struct times *own = value;
            if (own->decoded.samples || own->undecoded.samples < SAMPLES_MIN ||
                sums_share_with_cpu_time(&own->undecoded, &profile->total.sums, &profile->traits) <
                    UNDECODED_SHARE_MIN)
                continue;
            for (guint other = 0; other < all->len; other++) {
                const struct times *theirs = g_hash_table_lookup(all->pdata[other], name);
                if (!theirs || !theirs->decoded.samples)
                    continue;
                even = false;
                sentences_add(warnings,
                              "%s: the code of %s is missing, so it has CPU time where another "
                              "recording has Time at Access, and every verdict is inconclusive. "
                              "Supply that file for all recordings, or for none.",
                              runs[run].recording->path, (const char *)name);
            }
        }
    }
    return even;
}
