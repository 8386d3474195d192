#include "aggregate/references.h"

#include "perfdata/chain.h"

static void *create(const void *options)
{
    return g_memdup2(&(struct references){intern_table_create(2), *(const bool *)options},
                     sizeof(struct references));
}

static void destroy(void *self)
{
    intern_table_destroy(((struct references *)self)->sites);
    g_free(self);
}

static void add_site(struct references *references, struct site site)
{
    intern_table_add(references->sites, (uint64_t[]){(uintptr_t)site.image, site.offset});
}

static bool add_batch(void *self, const struct batch *batch, G_GNUC_UNUSED GError **error)
{
    struct references *references = self;
    for (const struct raw_sample *raw = batch->raws; raw < batch->raws + batch->count; raw++) {
        add_site(references, locator_site(batch->locator, raw, raw->misc, raw->ip));
        if (!references->beyond_ip)
            continue;
        const struct site variable = locator_kernel_static(batch->locator, raw->address);
        if (variable.image)
            add_site(references, variable);
        for (struct chain_walk walk = {raw}; chain_next(&walk);) {
            const struct site site = locator_site(batch->locator, raw, walk.mode, walk.address);
            // Without frame pointers, user frames may be any number.
            if (site.image->kernel || site.image->kind != IMAGE_UNKNOWN)
                add_site(references, site);
            if (site.image->kernel) // It may have been interrupted at its first byte.
                add_site(references, (struct site){site.image, site.offset + 1});
        }
    }
    return true;
}

static void merge(void *self, void *other)
{
    const struct references *from = other;
    for (uint32_t i = 0; i < from->sites->count; i++)
        add_site(self, references_site(from, i));
    intern_table_empty(from->sites);
}

const struct collector references_collector = {NEEDS_RAW, true, create, destroy, add_batch, merge};

struct site references_site(const struct references *references, uint32_t index)
{
    return site_of_key(intern_table_get(references->sites, index));
}
