#include "views/layout/proposal.h"

#include "aggregate/footprint.h"
#include "base/order.h"

#include <inttypes.h>

#define SAMPLES_MIN 100
// Of the struct's cost or samples. It is low, since only the first access to a line waits for it.
#define HOT_SHARE 0.01
#define HOT_SAMPLES_MIN 3
#define GAIN_MIN 0.05 // Of the struct's cost.
#define L1_BYTES (32 << 10)
#define PAIRS_NAMED_MAX 3

const struct no_proposal_reason_name reason_names[NO_PROPOSAL_COUNT] = {
    [NO_PROPOSAL_UNION] = {"union", "The members of a union have no order."},
    [NO_PROPOSAL_FEW_SAMPLES] = {"too_few_samples",
                                 "It has fewer than " G_STRINGIFY(
                                     SAMPLES_MIN) " samples. Record for "
                                                  "longer, or with a shorter --period."},
    [NO_PROPOSAL_UNEXPLAINED] = {"unexplained_offsets",
                                 "Its offsets look deliberate: it is packed or all bytes, or "
                                 "has unnamed padding, a marker or a virtual base class."},
    [NO_PROPOSAL_NO_FEWER_LINES] = {"no_fewer_lines",
                                    "No order was found that puts its hot members in fewer cache "
                                    "lines, or that parts members which threads contend for."},
    [NO_PROPOSAL_SMALL_GAIN] =
        {"small_gain", "The cache lines that another order would save have under 5% of its "
                       "cost."},
    [NO_PROPOSAL_CACHED] = {"fits_in_cache",
                            "So few objects of it are in use that they fit in the L1 cache."},
};

const char *layout_member_label(const struct layout_member *member)
{
    return member->name ?: member->type ?: "?";
}

static bool is_hot(const struct type_usage *usage, const struct member_span *span)
{
    return span->sums.samples >= HOT_SAMPLES_MIN &&
           (sums_share(&span->sums, &usage->sums) >= HOT_SHARE ||
            span->sums.samples >= HOT_SHARE * usage->sums.samples);
}

static struct constraint *constraints_of(const struct type_usage *usage)
{
    struct constraint *constraints = g_new0(struct constraint, usage->layout->count + 1);
    for (uint32_t i = 0; i < usage->layout->count; i++)
        constraints[i] = (struct constraint){HEAT_COLD};
    for (guint i = 0; i < usage->spans->len; i++) {
        const struct member_span *span = &g_array_index(usage->spans, struct member_span, i);
        constraints[span->member].heat =
            MIN(constraints[span->member].heat, is_hot(usage, span) ? HEAT_HOT : HEAT_WARM);
    }
    return constraints;
}

// A member that is used just after a hot one in its line may never get a sample from the timer. So
// the small ones follow the hot ones, which costs nothing if they are not used.
static void warm_neighbours(const struct type_layout *layout, struct constraint *constraints)
{
    g_autoptr(intern_table_t) lines = intern_table_create(1);
    for (uint32_t i = 0; i < layout->count; i++) {
        if (constraints[i].heat == HEAT_HOT)
            intern_table_add(lines, &(uint64_t){layout->members[i].offset / LINE_SIZE});
    }
    for (uint32_t i = 0; i < layout->count; i++) {
        const struct layout_member *member = &layout->members[i];
        if (member->size <= sizeof(uint64_t) &&
            intern_table_find(lines, &(uint64_t){member->offset / LINE_SIZE}) != INTERN_NONE)
            constraints[i].heat = MIN(constraints[i].heat, HEAT_WARM);
    }
}

// Each member's placement, by its index in the layout. The caller frees the array.
static struct placement *by_member(const struct arrangement *arrangement)
{
    struct placement *placements = g_new0(struct placement, arrangement->count + 1);
    for (uint32_t i = 0; i < arrangement->count; i++)
        placements[arrangement->placements[i].member] = arrangement->placements[i];
    return placements;
}

static int costlier_first(const void *left, const void *right)
{
    return ORDER(*(const double *)right, *(const double *)left);
}

// For each cache line that has a hot span, its share of the struct's cost. The costliest is first.
static GArray *hot_lines(const struct type_usage *usage, const struct arrangement *arrangement)
{
    g_autofree struct placement *placements = by_member(arrangement);
    g_autoptr(intern_table_t) lines = intern_table_create_with_values(1, sizeof(double));
    for (guint i = 0; i < usage->spans->len; i++) {
        const struct member_span *span = &g_array_index(usage->spans, struct member_span, i);
        const struct placement *place = &placements[span->member];
        const bool bits = usage->layout->members[span->member].bit_size;
        const uint64_t start = place->offset + (bits ? 0 : span->offset);
        // No one access is longer than a line, but for a string instruction.
        const uint64_t size = CLAMP(bits ? place->size : span->size, 1, LINE_SIZE);
        if (!is_hot(usage, span))
            continue;
        *(double *)intern_table_at(lines, &(uint64_t){start / LINE_SIZE}) +=
            sums_share(&span->sums, &usage->sums);
        intern_table_add(lines, &(uint64_t){(start + size - 1) / LINE_SIZE});
    }
    GArray *shares = g_array_new(false, false, sizeof(double));
    for (uint32_t i = 0; i < lines->count; i++)
        g_array_append_vals(shares, intern_table_value(lines, i), 1);
    g_array_sort(shares, costlier_first);
    return shares;
}

static bool is_below(const struct placement *a, const struct placement *b)
{
    return (a->offset + MAX(a->size, 1) - 1) / LINE_SIZE < b->offset / LINE_SIZE;
}

// Drops the pairs that still share a line.
static void keep_separated(GArray *pairs, const struct arrangement *after)
{
    g_autofree struct placement *placements = by_member(after);
    for (guint i = pairs->len; i--;) {
        const struct member_conflict *pair = &g_array_index(pairs, struct member_conflict, i);
        const struct placement *a = &placements[pair->written], *b = &placements[pair->other];
        if (!is_below(a, b) && !is_below(b, a))
            g_array_remove_index(pairs, i);
    }
}

// The hardware's cost is of misses alone, but a timer's has hits too.
static bool fits_in_cache(const struct layout_evidence *evidence, const struct proposal *proposal)
{
    double most = 0;
    for (guint i = 0; evidence->footprints && i < evidence->footprints->len; i++) {
        const struct footprint *each = &g_array_index(evidence->footprints, struct footprint, i);
        // Each pointer that a chain loads stands for an object, and so for a line.
        if (g_hash_table_contains(proposal->usage->sites, &each->site))
            most = MAX(most, each->bytes * (each->chain ? LINE_SIZE / 8.0 : 1));
    }
    return most > 0 && most * (double)MAX(proposal->lines_before, 1) <= L1_BYTES;
}

static bool separates_conflicts(const struct layout_evidence *evidence, struct proposal *proposal)
{
    const struct type_usage *usage = proposal->usage;
    g_autofree struct constraint *constraints = constraints_of(usage);
    const struct conflicts conflicts = conflicts_find(evidence->resolver, evidence->profile, usage,
                                                      evidence->contended, constraints);
    g_autofree struct arrangement *after = arrangement_create(usage->layout, constraints);
    const guint pairs = conflicts.pairs->len;
    keep_separated(proposal->separated = conflicts.pairs, after);
    // A line stays contended while one pair is left in it.
    if (!pairs || proposal->separated->len < pairs || !(conflicts.share > 0) ||
        conflicts.share < GAIN_MIN * profile_share(evidence->profile, &usage->sums)) {
        g_array_set_size(proposal->separated, 0);
        return false;
    }
    memcpy(proposal->constraints, constraints, usage->layout->count * sizeof *constraints);
    proposal->after = g_steal_pointer(&after);
    proposal->share = conflicts.share;
    return true;
}

static enum no_proposal_reason judge(const struct layout_evidence *evidence,
                                     struct proposal *proposal, const GArray *before)
{
    const struct type_usage *usage = proposal->usage;
    if (g_str_equal(usage->layout->keyword, "union"))
        return NO_PROPOSAL_UNION;
    if (usage->sums.samples < SAMPLES_MIN)
        return NO_PROPOSAL_FEW_SAMPLES;
    if (!layout_can_be_reordered(usage->layout))
        return NO_PROPOSAL_UNEXPLAINED;
    const bool separates = separates_conflicts(evidence, proposal);
    if (!separates && evidence->profile->traits.infers_access)
        warm_neighbours(usage->layout, proposal->constraints);
    proposal->after = proposal->after ?: arrangement_create(usage->layout, proposal->constraints);
    g_autoptr(GArray) after = hot_lines(usage, proposal->after);
    proposal->lines_after = after->len;
    if (separates)
        return NO_PROPOSAL_NONE;
    if (fits_in_cache(evidence, proposal))
        return NO_PROPOSAL_CACHED;
    if (after->len >= before->len)
        return NO_PROPOSAL_NO_FEWER_LINES;
    double gain = 0; // To be safe, it takes the cheapest lines for those that are saved.
    for (guint i = after->len; i < before->len; i++)
        gain += g_array_index(before, double, i);
    proposal->share = MIN(gain, 1) * profile_share(evidence->profile, &usage->sums);
    return gain >= GAIN_MIN && proposal->share > 0 ? NO_PROPOSAL_NONE : NO_PROPOSAL_SMALL_GAIN;
}

struct proposal *proposal_create(const struct layout_evidence *evidence,
                                 const struct type_usage *usage)
{
    struct proposal *proposal = g_new(struct proposal, 1);
    *proposal = (struct proposal){usage, constraints_of(usage), arrangement_present(usage->layout)};
    g_autoptr(GArray) lines = hot_lines(usage, proposal->before);
    proposal->lines_before = lines->len;
    proposal->no_proposal_reason = judge(evidence, proposal, lines);
    return proposal;
}

void proposal_destroy(struct proposal *proposal)
{
    g_free(proposal->constraints);
    g_free(proposal->before);
    g_free(proposal->after);
    g_clear_pointer(&proposal->separated, g_array_unref);
    g_free(proposal);
}

char *proposal_describe(const struct proposal *proposal)
{
    const struct type_layout *layout = proposal->usage->layout;
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < MIN(proposal->separated->len, PAIRS_NAMED_MAX); i++) {
        const struct member_conflict *pair =
            &g_array_index(proposal->separated, struct member_conflict, i);
        g_string_append_printf(text, "One thread writes %s while another uses %s. ",
                               layout_member_label(&layout->members[pair->written]),
                               layout_member_label(&layout->members[pair->other]));
    }
    if (proposal->separated->len)
        g_string_append(text, "The proposed order puts such members in different cache lines. ");
    g_string_append_printf(text,
                           "The hot members take %" PRIu64 " cache line%s now, and %" PRIu64
                           " in the proposed order, if an object starts at a multiple of %d bytes.",
                           proposal->lines_before, proposal->lines_before == 1 ? "" : "s",
                           proposal->lines_after, LINE_SIZE);
    if (proposal->after->size != layout->size)
        g_string_append_printf(text, " Its size goes from %" PRIu64 " to %" PRIu64 " bytes.",
                               layout->size, proposal->after->size);
    if (layout->size % LINE_SIZE == 0 && proposal->after->size % LINE_SIZE)
        g_string_append(text, " To keep the elements of an array aligned, give the first member "
                              "alignas(64).");
    return g_string_free(text, false);
}
