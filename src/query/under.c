#include "query/under.h"

#include "query/function_names.h"

enum verdict {
    NOT_ASKED,
    INSIDE,
    OUTSIDE,
};

struct under {
    struct function_matcher *functions;
    const struct catalog *catalog;
    struct intern_table *sites; // Each one's value is an enum verdict.
    GArray *chains;             // The same as bytes, by their ids.
};

struct under *under_create(const struct filter *filter, const struct catalog *catalog)
{
    struct under *under = g_new(struct under, 1);
    *under = (struct under){function_matcher_create(filter->under, catalog->resolver), catalog,
                            intern_table_create_with_values(2, sizeof(uint64_t)),
                            g_array_new(false, true, sizeof(uint8_t))};
    return under;
}

void under_destroy(struct under *under)
{
    function_matcher_destroy(under->functions);
    intern_table_destroy(under->sites);
    g_array_unref(under->chains);
    g_free(under);
}

static bool site_is_inside(struct under *under, struct site site, bool inlines)
{
    uint64_t *verdict = intern_table_at(
        under->sites, (uint64_t[]){(uint64_t)site.image->id << 1 | inlines, site.offset});
    if (*verdict == NOT_ASKED)
        *verdict = function_matcher_matches(under->functions, site, inlines) ? INSIDE : OUTSIDE;
    return *verdict == INSIDE;
}

// Outer calls are asked first: they are fewer, and a match there spares looking up the inner ones.
static bool chain_is_inside(struct under *under, uint32_t chain)
{
    if (chain == NO_CALLER)
        return false;
    if (chain >= under->chains->len)
        g_array_set_size(under->chains, chain + 1);
    if (g_array_index(under->chains, uint8_t, chain) == NOT_ASKED) {
        struct callchains *callchains = under->catalog->callchains;
        const bool inside = chain_is_inside(under, callchains_outer(callchains, chain)) ||
                            site_is_inside(under, callchains_site(callchains, chain), true);
        g_array_index(under->chains, uint8_t, chain) = inside ? INSIDE : OUTSIDE;
    }
    return g_array_index(under->chains, uint8_t, chain) == INSIDE;
}

bool under_holds(struct under *under, const struct cell *cell, uint32_t chain)
{
    return chain_is_inside(under, chain) || site_is_inside(under, cell->site, cell_has_line(cell));
}
