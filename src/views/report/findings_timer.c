// Puts the verdict on a line's costliest instruction into words.
#include "render/style.h"
#include "views/report/findings_search.h"
#include "views/report/verdict.h"

#include <inttypes.h>

#define GUESS_SHARE_MIN 0.10

#define COSTLIEST "its costliest instruction"
#define SCATTER_ADVICE                                                                             \
    "Visit memory in order or in blocks, shrink the data, or try huge pages. --by object shows "   \
    "which data."

static const struct wording {
    const char *kind, *what, *advice;
} wordings[] = {
    [CAUSE_UNKNOWN] =
        {"not_timed", "too few timed loads to judge ",
         "memlens annotate shows its instructions. If they are plain loads, record for longer."},
    [CAUSE_HITS] = {"cache_hits", "loads that hit the cache at ",
                    "The time goes to the number of accesses, to hits in L2 or L3, to page walks, "
                    "or to the work around them. memlens annotate shows that work."},
    [CAUSE_MISSES] = {"cache_misses", "cache misses at ",
                      "Prefetch where the address is known early. " SCATTER_ADVICE},
    [CAUSE_FOOTPRINT] = {"large_footprint", "cache misses at ", SCATTER_ADVICE},
    [CAUSE_CHAIN] = {"dependent_chain", "a chain of dependent misses at ", CHAIN_ADVICE},
    [CAUSE_CONFLICT] = {"conflict_misses", "conflict misses at ",
                        "Pad each element or row by one cache line."},
    [CAUSE_WASTED_LINES] = {"wasted_lines", "wasted cache lines at ",
                            "Put what this loop uses side by side: give the member an array of "
                            "its own, or swap the loops over a matrix."},
    [CAUSE_STREAM] = {"streaming", "a stream bound by memory bandwidth at ",
                      "Prefetching will not help. Move less data: smaller elements, fewer copies, "
                      "or more work in each pass."},
};

static char *describe_misses(uint32_t misses, uint32_t timed, const char *whose, const char *more)
{
    g_autofree char *count = style_count(timed);
    return g_strdup_printf("Of %s timed loads of %s, %.0f%% missed all caches%s.", count, whose,
                           100.0 * misses / timed, more);
}

static char *describe_evidence(struct verdict verdict, const struct access_pattern *pattern,
                               const struct cell *cell, const struct profile *profile)
{
    switch (verdict.cause) {
    case CAUSE_HITS:
    case CAUSE_MISSES:
        return describe_misses(pattern->misses, pattern->timed, COSTLIEST, "");
    case CAUSE_FOOTPRINT:
        return g_strdup("This access ranges over more memory than L2 holds.");
    case CAUSE_CHAIN: {
        if (!verdict.measured)
            return g_strdup("This load overwrites its own address register, and its values are too "
                            "varied for L2.");
        g_autofree char *pointers =
            g_strdup_printf(", and %.0f%% got their address from memory that it had fetched before",
                            100.0 * pattern->pointers / pattern->timed);
        return describe_misses(pattern->misses, pattern->timed, COSTLIEST, pointers);
    }
    case CAUSE_CONFLICT:
        return g_strdup_printf("Its data would fit in the cache, but lies at multiples of %" PRIu64
                               " bytes, and so competes for a few cache sets.",
                               verdict.stride);
    case CAUSE_WASTED_LINES:
        return g_strdup_printf("It walks over more memory than L2 holds, and uses %u of every "
                               "%" PRIu64 " bytes, while a cache fetches whole lines of %d.",
                               pattern->bytes_used, verdict.stride, LINE_SIZE);
    case CAUSE_STREAM:
        return g_strdup("It goes in order through more memory than L2 holds, at over 1 GB a "
                        "second.");
    case CAUSE_UNKNOWN:
        break;
    }
    const enum image_kind kind = cell->site.image->kind;
    if ((kind == IMAGE_KERNEL || kind == IMAGE_MODULE || kind == IMAGE_BPF) &&
        !profile_has_bursts(profile))
        return g_strdup("This recording timed no loads in the kernel.");
    if (cell->op == OP_UNKNOWN)
        return g_strdup("Its samples lead to no one access that could be timed.");
    if (cell->op == OP_STORE)
        return g_strdup("Its costliest instruction is a store, and stores are never timed.");
    if (pattern->bursts)
        return g_strdup_printf("%u loads of its costliest instruction were timed, in %u burst%s.",
                               pattern->timed, pattern->bursts, pattern->bursts == 1 ? "" : "s");
    return g_strdup_printf("%u loads of its costliest instruction were timed.", pattern->timed);
}

static bool is_falsely_shared(const struct findings_search *search, struct site site)
{
    for (guint i = 0; i < search->falsely_shared->len; i++) {
        if (site_equal(g_array_index(search->falsely_shared, struct site, i), site))
            return true;
    }
    return false;
}

static struct footprint footprint_at(const GArray *footprints, struct site site)
{
    for (guint i = 0; i < footprints->len; i++) {
        if (site_equal(g_array_index(footprints, struct footprint, i).site, site))
            return g_array_index(footprints, struct footprint, i);
    }
    return (struct footprint){site};
}

void judge_line_by_pattern(const struct findings_search *search, const GArray *footprints,
                           const struct row *row, const char *where)
{
    const struct site site = row->cell->site;
    if (is_falsely_shared(search, site))
        return;
    const struct access_pattern pattern = access_pattern_of(
        collections_result(&search->session->collections, &access_pattern_collector), site);
    const struct footprint footprint = footprint_at(footprints, site);
    const struct verdict verdict =
        row->cell->op ? verdict_of(&pattern, &footprint) : (struct verdict){CAUSE_UNKNOWN};
    // Where loads were timed, every costly line gets a verdict.
    if (!profile_timed(search->profile) && (!verdict.cause || row->share < GUESS_SHARE_MIN))
        return;
    const struct tally *timed = tally_joined(&row->tally, PROFILE_TIMED);
    const struct sums *sums = &timed->sums;
    const struct bursts *bursts = tally_bursts(timed);
    // Other loads of the line may have been timed. If they hit, that says nothing of this one.
    if ((!verdict.cause || verdict.cause == CAUSE_FOOTPRINT) &&
        verdict_shows_misses(sums->misses, sums->samples, bursts ? bursts_count(bursts) : 0)) {
        const struct wording *misses = &wordings[CAUSE_MISSES];
        findings_add(search, misses->kind, row->share, misses->what, where,
                     describe_misses(sums->misses, sums->samples, "this line", ""), misses->advice);
        return;
    }
    const struct wording *wording = &wordings[verdict.cause];
    (verdict.cause && !verdict.measured ? findings_add_inferred : findings_add)(
        search, wording->kind, row->share, wording->what, where,
        describe_evidence(verdict, &pattern, row->cell, search->profile), wording->advice);
}
