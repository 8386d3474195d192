// The finding that a struct's members should be in another order.
#include "query/accesses.h"
#include "views/layout/proposal.h"
#include "views/report/findings_search.h"
#include "views/sharing/sharing.h"

// Finding a site's type takes the analysis of its whole function, so a report leaves out the sites
// with less than this part of the cost and of the samples.
#define SITE_FLOOR 0.002

// The set of structs longer than a cache line that the costliest rows access.
static GHashTable *large_structs(struct resolver *resolver, const struct ranking *lines)
{
    g_autoptr(GPtrArray) cells = g_ptr_array_new();
    for (guint i = 0; i < lines->rows->len; i++) {
        const struct row *row = lines->rows->pdata[i];
        if (row->share >= STAKE_MIN && row->tally.sums.samples >= FINDING_SAMPLES_MIN &&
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
    g_autoptr(GArray) contended = sharing_find(search->session, BY_COST, 4 * FINDINGS_MAX);
    const struct layout_evidence evidence = {search->session, search->profile, contended,
                                             footprints};
    for (guint i = 0; i < usages->len; i++) {
        const struct type_usage *usage = usages->pdata[i];
        g_autoptr(proposal_t) proposal =
            g_hash_table_contains(large, usage->layout) ? proposal_create(&evidence, usage) : NULL;
        if (proposal && !proposal->obstacle && proposal->share >= STAKE_MIN)
            findings_add_inferred(search, "struct_layout", proposal->share,
                                  "a costly order of members in ", usage->layout->name,
                                  proposal_describe(proposal),
                                  "memlens layout, with the struct's name, shows that order.");
    }
}
