// Findings about where the data lies: in which struct members, cache lines, pages and NUMA nodes.
#include "aggregate/vma_uses.h"
#include "query/accesses.h"
#include "views/layout/proposal.h"
#include "views/report/findings_search.h"
#include "views/sharing/sharing.h"

#include <inttypes.h>

#define SHARING_SHARE_MIN 0.02
// Finding a site's type takes the analysis of its whole function, so a report leaves out the sites
// with less than this part of the cost and of the samples.
#define SITE_FLOOR 0.002

void find_false_sharing(const struct findings_search *search)
{
    g_autoptr(GArray) lines = sharing_find(search->session, BY_COST, 4 * FINDINGS_MAX, NULL);
    for (guint i = 0; i < lines->len; i++) {
        const struct contended_line *line = &g_array_index(lines, struct contended_line, i);
        if (line->truly || line->share < SHARING_SHARE_MIN || line->samples < FINDING_SAMPLES_MIN)
            continue;
        for (guint k = 0; k < line->line_accesses->len; k++)
            g_array_append_val(search->falsely_shared,
                               ((const struct line_access *)line->line_accesses->pdata[k])->site);
        g_autofree char *members = sharing_members(&search->session->catalog, line);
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
        if (share < SHARE_MIN || sum->tlb_misses < FINDING_SAMPLES_MIN || vma->pid == KERNEL_PID)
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
    if (share >= 2 * SHARE_MIN && loads >= FINDING_SAMPLES_MIN)
        findings_add_inferred(
            search, "remote_memory", share, "memory of another NUMA node", "",
            g_strdup_printf(
                "%u sampled loads were served from another node, and %u from local DRAM.", loads,
                profile->levels[LEVEL_LOCAL_DRAM].counts[COUNT_LOADS]),
            "Keep threads and their memory on one node, with numactl or by first touch. --level "
            "remote --by object shows which data.");
}

// The set of structs longer than a cache line that the costliest rows access.
static GHashTable *large_structs(struct resolver *resolver, const struct ranking *lines)
{
    g_autoptr(GPtrArray) cells = g_ptr_array_new();
    for (guint i = 0; i < lines->rows->len; i++) {
        const struct row *row = lines->rows->pdata[i];
        if (row->share >= SHARE_MIN && row->tally.sums.samples >= FINDING_SAMPLES_MIN &&
            precision_has_access(row->cell->precision)) {
            cell_expect_access(resolver, row->cell);
            g_ptr_array_add(cells, UNCONST(row->cell));
        }
    }
    GHashTable *large = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < cells->len; i++) {
        const struct site site = ((const struct cell *)cells->pdata[i])->site;
        const struct type_layout *layout = resolver_layout(resolver, site);
        if (layout && layout->size > LINE_SIZE)
            g_hash_table_add(large, UNCONST(layout));
    }
    return large;
}

void find_layouts(const struct findings_search *search, const struct ranking *lines,
                  const GArray *footprints)
{
    const struct catalog *catalog = &search->session->catalog;
    g_autoptr(GHashTable) large = large_structs(catalog->resolver, lines);
    if (!g_hash_table_size(large))
        return;
    g_autoptr(GPtrArray) usages = type_usages_create(catalog, search->profile, SITE_FLOOR);
    g_autoptr(GArray) contended = sharing_find(search->session, BY_COST, 4 * FINDINGS_MAX, NULL);
    const struct layout_evidence evidence = {catalog->resolver, search->profile, contended,
                                             footprints};
    for (guint i = 0; i < usages->len; i++) {
        const struct type_usage *usage = usages->pdata[i];
        g_autoptr(proposal_t) proposal =
            g_hash_table_contains(large, usage->layout) ? proposal_create(&evidence, usage) : NULL;
        if (proposal && !proposal->no_proposal_reason && proposal->share >= SHARE_MIN)
            findings_add_inferred(search, "struct_layout", proposal->share,
                                  "a costly order of members in ", usage->layout->name,
                                  proposal_describe(proposal),
                                  "memlens layout, with the struct's name, shows that order.");
    }
}
