#include "views/report/findings.h"

#include "aggregate/access_pattern.h"
#include "aggregate/contention.h"
#include "aggregate/footprint.h"
#include "aggregate/vma_uses.h"
#include "base/order.h"
#include "views/report/findings_search.h"

#define MISALIGNED_MIN 0.75 // Half of the 32-byte loads of memcmp() cross a line by chance.

static void finding_clear(void *finding)
{
    g_free(((struct finding *)finding)->title);
    g_free(((struct finding *)finding)->evidence);
}

// `footprints` is NULL where access patterns are not to be judged.
static void judge_line(const struct findings_search *search, const struct ranking *lines,
                       const struct row *row, const GArray *footprints)
{
    const uint32_t *counts = row->tally.counts, samples = row->tally.sums.samples;
    if (samples < FINDING_SAMPLES_MIN || row->share < SHARE_MIN)
        return;
    g_autofree char *where = ranking_place(lines, row);
    // Where stores are an event of their own, it may not tell of locks, and has any number of
    // samples.
    const uint32_t telling = search->profile->traits.op ? counts[COUNT_LOADS] : samples;
    if (telling >= FINDING_SAMPLES_MIN && counts[COUNT_LOCKED] >= telling / 2)
        findings_add_inferred(
            search, "locked", row->share, "locked accesses at ", where,
            g_strdup_printf("%u of its %u samples are atomic operations.", counts[COUNT_LOCKED],
                            samples),
            "Do fewer of them: count in each thread and add up later, or batch the updates.");
    else if (counts[COUNT_MISALIGNED] >= MISALIGNED_MIN * samples)
        findings_add_inferred(search, "misaligned", row->share, "misaligned accesses at ", where,
                              g_strdup_printf("%u of its %u samples cross an alignment boundary.",
                                              counts[COUNT_MISALIGNED], samples),
                              "Align the data to its size, and avoid packed structs in this path.");
    else if (!search->profile->traits.infers_access)
        judge_line_by_hardware(search, lines, row, where);
    else if (footprints)
        judge_line_by_pattern(search, footprints, row, where);
}

static int larger_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    return ORDER(b->share, a->share) ?: strcmp(a->title, b->title);
}

void findings_prepare(struct session_request *request)
{
    static const bool all_samples = false;
    collections_add(&request->collections, &contention_collector, &all_samples);
    collections_add(&request->collections, &vma_uses_collector, &all_samples);
    collections_add(&request->collections, &footprint_collector, NULL);
    collections_add(&request->collections, &access_pattern_collector, NULL);
    request->shows_lines = true;
}

GArray *findings_create(const struct session *session, const struct profile *profile)
{
    g_autoptr(GArray) falsely_shared = g_array_new(false, false, sizeof(struct site));
    g_autoptr(GArray) footprints = NULL;
    const struct findings_search search = {
        session, profile, g_array_new(false, false, sizeof(struct finding)), falsely_shared};
    g_array_set_clear_func(search.findings, finding_clear);
    if (!profile->traits.infers_access && profile->traits.latency == METRIC_LOAD_LATENCY &&
        profile->total.counts[COUNT_PLAIN_HITS])
        find_slow_hits(&search);
    if (!profile->total.sums.cost || !(profile->traits.can_have & HAS_OP))
        return search.findings;
    // These collectors saw samples before names and levels were filtered, and those of every PMU.
    const struct filter *filter = &session->request->filter;
    if (!filter_tests_names(filter) && profile == session->profiles->pdata[0]) {
        find_false_sharing(&search);
        footprints =
            footprints_estimate(collections_result(&profile->collections, &footprint_collector));
        if (session->profiles->len == 1)
            find_small_pages(&search);
    }
    if (!filter->levels)
        find_remote_memory(&search);
    struct ranking_request request = {.sort = column_named("share"),
                                      .top = 2 * FINDINGS_MAX,
                                      .floor = SHARE_MIN,
                                      .names_members = true};
    keys_add(&request.keys, "line", NULL);
    g_autoptr(ranking_t) lines = ranking_create(&session->catalog, profile, &request);
    for (guint i = 0; i < lines->rows->len; i++)
        judge_line(&search, lines, lines->rows->pdata[i], footprints);
    if (footprints) // No filter hides members.
        find_layouts(&search, lines, footprints);
    g_array_sort(search.findings, larger_first);
    return g_array_set_size(search.findings, MIN(search.findings->len, FINDINGS_MAX));
}
