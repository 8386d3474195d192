#include "views/report/findings.h"

#include "aggregate/vma_uses.h"
#include "base/order.h"
#include "views/report/finding_search.h"
#include "views/sharing/sharing.h"

#define FINDINGS_MAX 5
#define LINES_MAX 20
#define LINE_GAIN_MIN 0.005 // Several such lines may make one finding.

static unsigned conditions_met(const struct view_input *input, bool largest)
{
    const struct profile *profile = input->profile;
    const bool cost = profile->total.sums.cost && profile->traits.can_have & HAS_OP;
    return (cost ? IF_COST : 0) | (profile->traits.infers_access ? IF_TIMER : IF_HARDWARE) |
           (cost && largest && !filter_tests_names(input->filter) ? IF_UNFILTERED : 0) |
           (input->one_of_several ? 0 : IF_ONE_PROFILE) |
           (input->filter->levels ? 0 : IF_ALL_LEVELS);
}

static int larger_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    return ORDER(b->rank, a->rank) ?: strcmp(a->title, b->title);
}

void findings_prepare(struct session_request *request)
{
    static const bool all_samples = false;
    collections_add(&request->collections, &contention_collector, &all_samples);
    collections_add(&request->collections, &vma_uses_collector, &all_samples);
    collections_add(&request->collections, &footprint_collector, NULL);
    gains_prepare(request);
    request->needs |= NEEDS_LINES;
}

static struct ranking *rank_lines(const struct view_input *input, const char *column, double floor)
{
    struct ranking_request request = {
        .sort = column_named(column), .top = LINES_MAX, .floor = floor, .names_members = true};
    keys_add(&request.keys, "line", NULL);
    return ranking_create(input->catalog, input->profile, &request);
}

// A finding that memory is not the cause is kept, though it has no gain.
static void keep_the_largest(GArray *findings)
{
    g_array_sort(findings, larger_first);
    for (guint i = findings->len; i-- > 0;) {
        const struct finding *each = &g_array_index(findings, struct finding, i);
        if (each->gain < FINDING_GAIN_MIN && !g_str_equal(each->kind, "not_memory"))
            g_array_remove_index(findings, i);
    }
    g_array_set_size(findings, MIN(findings->len, FINDINGS_MAX));
}

GArray *findings_create(const struct session *session, struct profile *profile,
                        struct time_split *split)
{
    const struct view_input input = view_input_of(session, profile);
    const unsigned met = conditions_met(&input, profile == session_largest_profile(session));
    g_autoptr(GArray) explained = g_array_new(false, false, sizeof(struct site)), contended = NULL,
                      footprints = NULL;
    if (met & IF_UNFILTERED) {
        contended = sharing_find(session, BY_COST, LINES_MAX, NULL);
        footprints =
            footprints_estimate(collections_result(&profile->collections, &footprint_collector));
    }
    g_autoptr(gains_t) gains = gains_create(session, profile, contended);
    *split = gains->split;
    g_autoptr(ranking_t) lines =
        met & IF_COST ? rank_lines(&input, "share", FINDING_SHARE_MIN) : NULL;
    g_autoptr(ranking_t) gainful = met & IF_COST && split->basis == BASIS_REPLAYS
                                       ? rank_lines(&input, "gain", LINE_GAIN_MIN)
                                       : NULL;
    GArray *findings = g_array_new(false, false, sizeof(struct finding));
    g_array_set_clear_func(findings, finding_clear);
    const struct search search = {input.catalog, profile,   input.recording, gains,
                                  met,           lines,     gainful,         contended,
                                  footprints,    explained, findings};
    profile_rules_apply(&search);
    line_rules_apply(&search);
    keep_the_largest(findings);
    return findings;
}
