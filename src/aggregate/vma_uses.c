#include "aggregate/vma_uses.h"

#include "base/order.h"

#include <math.h>

#define HUGE_PAGE (2 << 20)

static void *create(const void *options)
{
    struct vma_uses *uses = g_new(struct vma_uses, 1);
    *uses = (struct vma_uses){
        *(const bool *)options, g_hash_table_new_full(NULL, NULL, NULL, g_free),
        g_hash_table_new(NULL, NULL), intern_table_create_with_values(2, sizeof(struct pages))};
    return uses;
}

static void destroy(void *self)
{
    struct vma_uses *uses = self;
    g_hash_table_unref(uses->by_vma);
    g_hash_table_unref(uses->by_name);
    intern_table_destroy(uses->pages_by_name);
    g_free(uses);
}

static struct vma_use *use_of(struct vma_uses *uses, const struct vma *vma)
{
    if (uses->last && uses->last->vma == vma)
        return uses->last;
    struct vma_use *use = g_hash_table_lookup(uses->by_vma, vma);
    if (!use) {
        use = g_new(struct vma_use, 1);
        *use = (struct vma_use){vma, g_hash_table_lookup(uses->by_name, vma->name)};
        g_hash_table_insert(uses->by_name, UNCONST(vma->name), use);
        g_hash_table_insert(uses->by_vma, UNCONST(vma), use);
    }
    return uses->last = use;
}

static void add_counts(struct page_counts *counts, const struct page_counts *more)
{
    // A `least` of 0 is none. Less 1 it wraps around, and so loses to any size.
    *counts = (struct page_counts){counts->sized + more->sized, counts->huge + more->huge,
                                   MIN(counts->least - 1, more->least - 1) + 1,
                                   counts->biased || more->biased};
}

static bool add_batch(void *self, const struct batch *batch, G_GNUC_UNUSED GError **error)
{
    struct vma_uses *uses = self;
    // Picking them first spares a branch that cannot be predicted.
    const struct sample *picked[BATCH_SIZE];
    unsigned count = 0;
    for (unsigned i = 0; i < batch->count; i++) {
        picked[count] = &batch->samples[i];
        count +=
            sample_has(picked[count], HAS_ADDRESS) & (picked[count]->tlb_miss | uses->all_accesses);
    }
    for (unsigned i = 0; i < count; i++) {
        const struct sample *sample = picked[i];
        const struct vma *vma = locator_vma(batch->locator, sample->raw, sample->address);
        if (!vma)
            continue;
        struct vma_use *use = use_of(uses, vma->first);
        const struct page_counts page = {sample->page_size > 0, sample->page_size >= HUGE_PAGE,
                                         sample->page_size,
                                         traits_bias_rate(batch->traits, HAS_TLB_MISS)};
        if (!batch->hidden[sample - batch->samples])
            add_counts(&use->pages[false], &page);
        if (!sample->tlb_miss)
            continue;
        add_counts(&use->pages[true], &page);
        use->tlb_misses++;
        // PEBS does not tell how much of a load's time went on the walk.
        const bool has_refill = batch->traits->can_have & HAS_METRIC(METRIC_TLB_REFILL);
        wide_add_product(&use->tlb_cost,
                         has_refill ? sample->metrics[METRIC_TLB_REFILL] : sample->cost,
                         sample->weight);
    }
    return true;
}

static void merge(void *self, void *other)
{
    struct vma_uses *from = other;
    intern_table_empty(((struct vma_uses *)self)->pages_by_name);
    GHashTableIter each;
    void *value;
    for (g_hash_table_iter_init(&each, from->by_vma);
         g_hash_table_iter_next(&each, NULL, &value);) {
        struct vma_use *part = value, *use = use_of(self, part->vma);
        for (size_t i = 0; i < G_N_ELEMENTS(use->pages); i++)
            add_counts(&use->pages[i], &part->pages[i]);
        use->tlb_misses += part->tlb_misses;
        wide_add(&use->tlb_cost, part->tlb_cost);
        *part = (struct vma_use){part->vma, part->namesake};
    }
}

const struct collector vma_uses_collector = {
    NEEDS_VMAS | NEEDS_TIMED_LOADS, true, create, destroy, add_batch, merge};

struct page_sums {
    uint64_t resident, huge, size;
    struct page_counts sampled;
};

static void add_pages(struct page_sums *sums, const struct vma_use *use, const GArray *mappings,
                      bool of_misses)
{
    add_counts(&sums->sampled, &use->pages[of_misses]);
    const struct paged_mapping *all = (const void *)mappings->data;
    size_t i = use->vma->pid ? count_up_to(all, sizeof *all, mappings->len, use->vma->pid - 1) : 0;
    for (; i < mappings->len && all[i].pid == use->vma->pid; i++) {
        if (all[i].start < use->vma->reach && use->vma->start < all[i].end)
            *sums = (struct page_sums){sums->resident + all[i].resident, sums->huge + all[i].huge,
                                       MIN(sums->size, all[i].page_size), sums->sampled};
    }
}

// What the recorder read from smaps is preferred: it covers the whole mapping, while samples tell
// only of the pages that were used.
static struct pages sum_pages(const struct vma_use *use, bool with_namesakes,
                              const struct memory_map *memory, bool of_misses)
{
    struct page_sums sums = {.size = UINT64_MAX};
    for (; use; use = with_namesakes ? use->namesake : NULL)
        add_pages(&sums, use, memory->pages, of_misses);
    if (sums.resident)
        return (struct pages){sums.size, fmin((double)sums.huge / (double)sums.resident, 1)};
    const struct page_counts *sampled = &sums.sampled;
    // TLB misses are all slow, so a threshold leaves their mix of page sizes as it is.
    const bool has_share = sampled->sized && (of_misses || !sampled->biased);
    return (struct pages){sampled->least,
                          has_share ? (double)sampled->huge / (double)sampled->sized : NAN};
}

struct pages vma_uses_pages(const struct vma_uses *uses, const struct memory_map *memory,
                            const char *name, const struct vma *vma, bool of_misses)
{
    if (vma)
        return sum_pages(g_hash_table_lookup(uses->by_vma, vma), false, memory, of_misses);
    const uint32_t known = uses->pages_by_name->count;
    struct pages *pages =
        intern_table_at(uses->pages_by_name, (uint64_t[]){(uintptr_t)name, of_misses});
    if (uses->pages_by_name->count > known)
        *pages = sum_pages(g_hash_table_lookup(uses->by_name, name), true, memory, of_misses);
    return *pages;
}
