#include "views/layout/proposal.h"

#include "aggregate/footprint.h"
#include "aggregate/replays.h"
#include "base/order.h"
#include "query/accesses.h"

#include <math.h>

#define SAVING_MIN 0.05       // Of the struct's cost.
#define CONTENDED_MIN 0.5     // Likewise.
#define WORTHWHILE_GAIN 0.02  // Of the CPU time.
#define WORTHWHILE_SHARE 0.05 // Of all cost.
// If the boxed variant is used this often, its pointer costs as much as the smaller size saves.
#define BOX_BREAKS_EVEN 0.5
#define L1_BYTES (32 << 10)

// What a cache line of the struct costs, or what a proposal would save.
struct cost {
    double share; // Of the struct's cost.
    double gain;  // Of the CPU time.
};

static struct constraint *constraints_of(const struct type_usage *usage)
{
    struct constraint *constraints = g_new0(struct constraint, usage->layout->count + 1);
    for (uint32_t i = 0; i < usage->layout->count; i++)
        constraints[i] = (struct constraint){HEAT_COLD, .is_written = usage->members[i].writes};
    for (guint i = 0; i < usage->spans->len; i++) {
        const struct member_span *span = &g_array_index(usage->spans, struct member_span, i);
        constraints[span->member].heat =
            MIN(constraints[span->member].heat, span->is_hot ? HEAT_HOT : HEAT_WARM);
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
    return ORDER(((const struct cost *)right)->share, ((const struct cost *)left)->share);
}

static void add_cost(struct cost *cost, const struct type_usage *usage, const struct sums *sums)
{
    cost->share += sums_share(sums, &usage->sums);
    cost->gain += (double)sums->gain / GAIN_SCALE;
}

// A struct cost for each cache line that has a hot span. The costliest is first.
static GArray *hot_lines(const struct type_usage *usage, const struct arrangement *arrangement)
{
    g_autofree struct placement *placements = by_member(arrangement);
    g_autoptr(intern_table_t) lines = intern_table_create_with_values(1, sizeof(struct cost));
    for (guint i = 0; i < usage->spans->len; i++) {
        const struct member_span *span = &g_array_index(usage->spans, struct member_span, i);
        const struct placement *place = &placements[span->member];
        const bool bits = usage->layout->members[span->member].bit_size;
        const uint64_t start = place->offset + (bits ? 0 : span->offset);
        // No one access is longer than a line, but for a string instruction.
        const uint64_t size = CLAMP(bits ? place->size : span->size, 1, LINE_SIZE);
        if (!span->is_hot)
            continue;
        add_cost(intern_table_at(lines, &(uint64_t){start / LINE_SIZE}), usage, &span->sums);
        intern_table_add(lines, &(uint64_t){(start + size - 1) / LINE_SIZE});
    }
    GArray *costs = g_array_new(false, false, sizeof(struct cost));
    for (uint32_t i = 0; i < lines->count; i++)
        g_array_append_vals(costs, intern_table_value(lines, i), 1);
    g_array_sort(costs, costlier_first);
    return costs;
}

static bool is_below(const struct placement *a, const struct placement *b)
{
    return (a->offset + MAX(a->size, 1) - 1) / LINE_SIZE < b->offset / LINE_SIZE;
}

// A line stays contended while one pair is left in it.
static bool separates_all(const GArray *pairs, const struct arrangement *after)
{
    g_autofree struct placement *placements = by_member(after);
    for (guint i = 0; i < pairs->len; i++) {
        const struct member_conflict *pair = &g_array_index(pairs, struct member_conflict, i);
        const struct placement *a = &placements[pair->written], *b = &placements[pair->other];
        if (!is_below(a, b) && !is_below(b, a))
            return false;
    }
    return true;
}

// A timer's cost includes cache hits, so a struct may be costly though it never misses. Only a
// timer's recording has footprints.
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

// Turns a share of the profile's cost into one of the struct's. It assumes that those accesses gain
// as much for their cost as the struct's others.
static struct cost cost_of_share(const struct layout_evidence *evidence,
                                 const struct type_usage *usage, double share_of_all)
{
    const double share =
        share_of_all > 0 ? share_of_all / profile_share(evidence->profile, &usage->sums) : 0;
    return (struct cost){share, share * (double)usage->sums.gain / GAIN_SCALE};
}

// The share of the CPU time that is spent at the accesses with a share of all cost. Only the timer
// tells it. Otherwise it is NAN.
static double time_of_share(const struct profile *profile, double share)
{
    return profile->sampled_time
               ? share * (double)profile->total.sums.cost / (double)profile->sampled_time
               : NAN;
}

// Proposes `after`, which it takes, unless that saves too little of the struct's cost.
static enum no_proposal_reason propose(const struct layout_evidence *evidence,
                                       struct proposal *proposal, enum proposal_kind kind,
                                       struct arrangement *after, struct cost saved)
{
    const struct profile *profile = evidence->profile;
    const struct sums *sums = &proposal->usage->sums;
    g_autoptr(GArray) lines = hot_lines(proposal->usage, after);
    proposal->kind = kind;
    proposal->after = after;
    proposal->lines_after = lines->len;
    proposal->share = fmin(saved.share, 1) * profile_share(profile, sums);
    proposal->gain = profile->traits.can_have & HAS_GAIN
                         ? fmin(saved.gain, (double)sums->gain / GAIN_SCALE)
                         : NAN;
    proposal->is_worthwhile = isnan(proposal->gain)
                                  ? proposal->share >= WORTHWHILE_SHARE &&
                                        !(time_of_share(profile, proposal->share) < WORTHWHILE_GAIN)
                                  : proposal->gain >= WORTHWHILE_GAIN;
    return saved.share >= SAVING_MIN && proposal->share > 0 ? NO_PROPOSAL_NONE
                                                            : NO_PROPOSAL_SMALL_GAIN;
}

// NO_PROPOSAL_CONTENDED means that contention is the struct's main cost, and no layout removes it.
// NO_PROPOSAL_NO_FEWER_LINES means that contention does not decide, so the other rules apply.
static enum no_proposal_reason judge_contention(const struct layout_evidence *evidence,
                                                struct proposal *proposal)
{
    const struct type_usage *usage = proposal->usage;
    const struct type_layout *layout = usage->layout;
    g_autofree struct constraint *constraints = constraints_of(usage);
    const struct conflicts conflicts = conflicts_find(evidence->resolver, evidence->profile, usage,
                                                      evidence->contended, constraints);
    g_autoptr(GArray) pairs = conflicts.pairs;
    const struct cost of_pairs = cost_of_share(evidence, usage, conflicts.of_pairs),
                      of_neighbours = cost_of_share(evidence, usage, conflicts.of_neighbours);
    if (of_pairs.share >= SAVING_MIN && layout_can_be_reordered(layout)) {
        g_autofree struct arrangement *after = arrangement_create(layout, constraints);
        if (separates_all(pairs, after)) {
            memcpy(proposal->constraints, constraints, layout->count * sizeof *constraints);
            g_array_append_vals(proposal->separated, pairs->data, pairs->len);
            return propose(evidence, proposal, PROPOSAL_SEPARATE_MEMBERS, g_steal_pointer(&after),
                           of_pairs);
        }
    }
    if (of_neighbours.share >= SAVING_MIN && layout->alignment < LINE_SIZE)
        return propose(evidence, proposal, PROPOSAL_SEPARATE_OBJECTS,
                       arrangement_with_own_lines(layout), of_neighbours);
    return cost_of_share(evidence, usage, conflicts.of_all).share >= CONTENDED_MIN
               ? NO_PROPOSAL_CONTENDED
               : NO_PROPOSAL_NO_FEWER_LINES;
}

// The accesses to a variant, divided by those to the most used member, which is usually the tag.
// The timer's samples follow time and not use, so replays count the accesses where there are any.
static double use_of_variant(const struct layout_evidence *evidence, const struct type_usage *usage,
                             uint32_t variant)
{
    g_autofree double *counts = g_new0(double, usage->layout->count);
    double most = 1;
    for (guint i = 0; i < usage->cells->len; i++) {
        const struct cell *cell = usage->cells->pdata[i];
        const struct layout_member *member =
            layout_member_of(usage->layout, cell_access(evidence->resolver, cell));
        const struct replay *replay = replays_at(evidence->replays, cell->site);
        if (!member || !cell_sampled_sums(cell)->samples)
            continue;
        double *count = &counts[member - usage->layout->members];
        *count += replay ? (double)replay->sums[REPLAY_ACCESSES] : cell_sampled_sums(cell)->samples;
        most = fmax(most, *count);
    }
    return counts[variant] / most;
}

static enum no_proposal_reason judge_boxing(const struct layout_evidence *evidence,
                                            struct proposal *proposal)
{
    const struct type_usage *usage = proposal->usage;
    struct arrangement *after = arrangement_with_box(usage->layout, &proposal->boxed);
    if (!after)
        return NO_PROPOSAL_NO_LARGE_VARIANT;
    // Accesses to the boxed variant gain nothing. The others gain as more values share a line.
    struct cost saved = {0};
    for (uint32_t i = 0; i < usage->layout->count; i++) {
        if (i != proposal->boxed && usage->members[i].tally)
            add_cost(&saved, usage, &usage->members[i].tally->sums);
    }
    const double fewer_lines = 1 - (double)after->size / (double)usage->layout->size;
    const double net =
        fmax(1 - use_of_variant(evidence, usage, proposal->boxed) / BOX_BREAKS_EVEN, 0);
    propose(evidence, proposal, PROPOSAL_BOX_VARIANT, after,
            (struct cost){saved.share * fewer_lines * net, saved.gain * fewer_lines * net});
    proposal->drawback = net > 0 ? DRAWBACK_NONE : DRAWBACK_BOX_IS_USED;
    return NO_PROPOSAL_NONE; // The memory that it saves is worth knowing in any case.
}

// The share of the struct's cost that is at accesses to a second or later cache line of an object.
// NAN if replays do not tell.
static double share_of_later_lines(const struct layout_evidence *evidence,
                                   const struct type_usage *usage)
{
    double replayed = 0, later = 0;
    for (guint i = 0; i < usage->cells->len; i++) {
        const struct cell *cell = usage->cells->pdata[i];
        const struct replay *replay = replays_at(evidence->replays, cell->site);
        const double cost = replay ? (double)cell_sampled_sums(cell)->cost : 0;
        replayed += cost;
        later += replay ? cost * replay_ratio(replay, REPLAY_NEARBY_LINES, REPLAY_NEW_LINES) : 0;
    }
    return replayed > 0 && evidence->profile->traits.can_have & HAS_GAIN ? later / replayed : NAN;
}

static enum no_proposal_reason judge_order(const struct layout_evidence *evidence,
                                           struct proposal *proposal, const GArray *before)
{
    const struct type_usage *usage = proposal->usage;
    if (evidence->profile->traits.infers_access)
        warm_neighbours(usage->layout, proposal->constraints);
    g_autofree struct arrangement *after = arrangement_create(usage->layout, proposal->constraints);
    g_autoptr(GArray) lines = hot_lines(usage, after);
    if (lines->len >= before->len)
        return NO_PROPOSAL_NO_FEWER_LINES;
    // The costliest line stays, since its access waits for the page walk too. Each line that is
    // saved is taken to cost as much as the others do on average.
    const double part = (double)(before->len - lines->len) / MAX(before->len - 1, 1);
    struct cost saved = {0};
    for (guint i = 1; i < before->len; i++) {
        saved.share += part * g_array_index(before, struct cost, i).share;
        saved.gain += part * g_array_index(before, struct cost, i).gain;
    }
    // Members that are used at different times are each fetched anew, even from one line.
    const double later = share_of_later_lines(evidence, usage);
    const struct profile *profile = evidence->profile;
    if (!isnan(later)) {
        // The gain of the accesses leaves out waits that overlap, and their time does not.
        const double together = fmin(later / saved.share, 1),
                     time =
                         time_of_share(profile, saved.share * profile_share(profile, &usage->sums));
        proposal->likely_gain = together * fmin(saved.gain, time);
        saved.gain = together * time;
    }
    proposal->drawback = later < saved.share / 2 ? DRAWBACK_USED_APART : DRAWBACK_NONE;
    return propose(evidence, proposal, PROPOSAL_REORDER, g_steal_pointer(&after), saved);
}

static enum no_proposal_reason judge(const struct layout_evidence *evidence,
                                     struct proposal *proposal, const GArray *before)
{
    const struct type_layout *layout = proposal->usage->layout;
    if (proposal->usage->sums.samples < PROPOSAL_SAMPLES_MIN)
        return NO_PROPOSAL_FEW_SAMPLES;
    const enum no_proposal_reason contention = judge_contention(evidence, proposal);
    if (contention != NO_PROPOSAL_NO_FEWER_LINES)
        return contention;
    if (g_str_equal(layout->keyword, "union"))
        return NO_PROPOSAL_UNION;
    if (!layout_is_enum(layout) && before->len == 1)
        return NO_PROPOSAL_NO_FEWER_LINES;
    if (!layout_is_enum(layout) && !layout_can_be_reordered(layout))
        return NO_PROPOSAL_UNEXPLAINED;
    if (fits_in_cache(evidence, proposal))
        return NO_PROPOSAL_CACHED;
    return layout_is_enum(layout) ? judge_boxing(evidence, proposal)
                                  : judge_order(evidence, proposal, before);
}

struct proposal *proposal_create(const struct layout_evidence *evidence,
                                 const struct type_usage *usage)
{
    struct proposal *proposal = g_new(struct proposal, 1);
    *proposal = (struct proposal){
        usage, constraints_of(usage), arrangement_present(usage->layout),
        .separated = g_array_new(false, false, sizeof(struct member_conflict)), .likely_gain = NAN};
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
    g_array_unref(proposal->separated);
    g_free(proposal);
}
