// Findings about where the data lies: in which cache lines, pages and NUMA nodes.
#include "aggregate/vma_uses.h"
#include "views/report/findings_search.h"
#include "views/sharing/sharing.h"

#include <inttypes.h>

#define SHARING_STAKE_MIN 0.02

void find_false_sharing(const struct findings_search *search)
{
    g_autoptr(GArray) lines = sharing_find(search->session, BY_COST, 4 * FINDINGS_MAX);
    for (guint i = 0; i < lines->len; i++) {
        const struct contended_line *line = &g_array_index(lines, struct contended_line, i);
        if (line->truly || line->share < SHARING_STAKE_MIN || line->samples < FINDING_SAMPLES_MIN)
            continue;
        for (guint k = 0; k < line->touches->len; k++)
            g_array_append_val(search->falsely_shared,
                               ((const struct touch *)line->touches->pdata[k])->site);
        g_autofree char *members = sharing_members(search->session, line);
        g_autofree char *hitm =
            g_strdup_printf(", and %u loads found it modified in another cache", line->hitm);
        findings_add_inferred(
            search, "false_sharing", line->share, "false sharing between ", members,
            g_strdup_printf("%u threads on different CPUs use different bytes of one cache line, "
                            "which is written%s.",
                            line->threads, line->hitm ? hitm : ""),
            "Give each its own cache line, with alignas(64), or a copy for each thread. memlens "
            "sharing shows who touches what.");
    }
}

void find_small_pages(const struct findings_search *search)
{
    const struct vma_uses *uses = search->session->catalog.vma_uses;
    g_autoptr(GHashTable) sums = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    GHashTableIter each;
    void *value;
    for (g_hash_table_iter_init(&each, uses->by_vma);
         g_hash_table_iter_next(&each, NULL, &value);) {
        const struct vma_use *use = value;
        if (g_str_equal(use->vma->name, OWN_VMA))
            continue;
        void *key = g_str_equal(use->vma->name, ANONYMOUS_VMA) ? UNCONST(use->vma)
                                                               : UNCONST(use->vma->name);
        if (!g_hash_table_contains(sums, key))
            g_hash_table_insert(sums, key, g_memdup2(&(struct vma_use){use->vma}, sizeof *use));
        struct vma_use *sum = g_hash_table_lookup(sums, key);
        wide_add(&sum->tlb_cost, use->tlb_cost);
        sum->tlb_misses += use->tlb_misses;
    }
    for (g_hash_table_iter_init(&each, sums); g_hash_table_iter_next(&each, NULL, &value);) {
        const struct vma_use *sum = value;
        const struct vma *vma = sum->vma;
        const double share =
            wide_value(sum->tlb_cost) / wide_value(search->profile->total.sums.weighted_cost);
        const bool anonymous = g_str_equal(vma->name, ANONYMOUS_VMA);
        if (share < STAKE_MIN || sum->tlb_misses < FINDING_SAMPLES_MIN || vma->pid == KERNEL_PID)
            continue;
        const struct pages pages = vma_uses_pages(uses, search->session->catalog.memory, vma->name,
                                                  anonymous ? vma : NULL, true);
        g_autofree char *name =
            anonymous ? g_strdup_printf("[anon] 0x%" PRIx64, vma->start) : g_strdup(vma->name);
        if (pages.huge_share < 0.5)
            findings_add_inferred(
                search, "small_pages", share, "TLB misses on the small pages of ", name,
                g_strdup_printf(
                    "%u sampled accesses missed the TLB there, and %.0f%% of it is in huge pages.",
                    sum->tlb_misses, 100 * pages.huge_share),
                "Back it with huge pages: madvise(MADV_HUGEPAGE), hugetlbfs, or for malloc "
                "GLIBC_TUNABLES=glibc.malloc.hugetlb=1.");
    }
}

void find_remote_memory(const struct findings_search *search)
{
    const struct profile *profile = search->profile;
    const struct tally *memory = &profile->levels[LEVEL_REMOTE_DRAM],
                       *caches = &profile->levels[LEVEL_REMOTE_CACHE];
    const double share = sums_share(&memory->sums, &profile->total.sums) +
                         sums_share(&caches->sums, &profile->total.sums);
    const uint32_t loads = memory->counts[COUNT_LOADS] + caches->counts[COUNT_LOADS];
    if (share >= 2 * STAKE_MIN && loads >= FINDING_SAMPLES_MIN)
        findings_add_inferred(
            search, "remote_memory", share, "memory of another NUMA node", "",
            g_strdup_printf(
                "%u sampled loads were served from another node, and %u from local DRAM.", loads,
                profile->levels[LEVEL_LOCAL_DRAM].counts[COUNT_LOADS]),
            "Keep threads and their memory on one node, with numactl or by first touch. --level "
            "remote --by object shows which data.");
}
