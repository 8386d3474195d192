#include "doctor/expectations.h"

#include "doctor/planted.h"
#include "query/ranking.h"

// The least counts. With them, chance alone does not carry a right figure past its limit.
enum {
    FIRST_SAMPLES_MIN = 100,
    COST_SAMPLES_MIN = 50,
    LATENCY_SAMPLES_MIN = 100,
    ADDRESS_SAMPLES_MIN = 100, // So that one stray address is within NEARLY_ALL.
    PAGES_SAMPLES_MIN = 50,    // Of each of the two chases.
};

#define COST_RATIO_MIN 5
#define MISS_LATENCY_MIN 50 // Even the largest L3, which may hold the whole chase, is slower.
#define MISS_NS_MIN 30      // No memory is faster.
#define LATENCY_MAX 5000
#define TLB_MISS_SHARE_MIN 0.1
#define TLB_MISS_RATIO_MIN 1.5

#define MOST 0.8
// Only a miss of all caches counts for a timed load, and a large L3 holds part of the chase.
#define TIMED_MISS_RATE_MIN 0.5
#define NEARLY_ALL 0.98

// What one PMU sampled.
struct evidence {
    const struct profile *profile;
    const struct ranking *functions;
    const struct ranking *places; // By function, and by whether the address is in the buffer.
    bool huge_pages;
};

OF_SAMPLE(is_planted)
{
    return sample->address - PLANTED_START < PLANTED_SIZE;
}

static const struct key planted_key = {
    .name = "planted", .of_samples = {is_planted}, .of_cell = key_as_sampled};

struct keys expectations_keys(void)
{
    struct keys keys = {0};
    keys_add(&keys, "function", NULL);
    keys.list[keys.count++] = &planted_key;
    return keys;
}

static const char *function_of(const struct ranking *ranking, guint index)
{
    const struct row *row = ranking->rows->pdata[index];
    return resolver_function(ranking->catalog->resolver, row->cell->site)->name
               ?: "a nameless function";
}

static const struct tally *tally_of(const struct evidence *evidence, const char *function)
{
    static const struct tally none;
    for (guint i = 0; i < evidence->functions->rows->len; i++) {
        if (g_str_equal(function_of(evidence->functions, i), function))
            return &((const struct row *)evidence->functions->rows->pdata[i])->tally;
    }
    return &none;
}

// 0 where no sample measured it.
static double figure_of(const struct evidence *evidence, const struct tally *tally,
                        struct column column)
{
    const double value = column_value(column, evidence->profile, tally);
    return value > 0 ? value : 0;
}

// Stores tell nothing of a chase, and may be sampled far more often than loads.
static uint32_t loads_of(const struct tally *tally)
{
    return tally->sums.samples - tally->counts[COUNT_STORES];
}

// The loads that have a latency and a measured address.
static uint32_t measured_loads_of(const struct evidence *evidence, const struct tally *tally)
{
    return loads_of(tally_joined(tally, profile_of_metrics(evidence->profile)->traits.kind));
}

static bool too_few(uint32_t count, uint32_t least, const char *source, GString *detail)
{
    if (count < least)
        g_string_append_printf(detail, "%u load samples of %s, and this needs %u", count, source,
                               least);
    return count < least;
}

// It counts the loads of any function, so that samples at wrong places fail it.
static enum verdict check_first(const struct evidence *evidence, GString *detail)
{
    const struct tally *total = &evidence->profile->total;
    if (too_few(loads_of(total), FIRST_SAMPLES_MIN, "the workload", detail))
        return VERDICT_TOO_FEW_SAMPLES;
    const char *first = total->sums.cost ? function_of(evidence->functions, 0) : "no cost at all";
    g_string_append_printf(detail, "%s is first, and planted_dram should be", first);
    return verdict_of(g_str_equal(first, "planted_dram"));
}

// The L1-sized chase needs no samples of its own: a latency threshold rightly leaves it none.
static enum verdict check_cost(const struct evidence *evidence, GString *detail)
{
    const struct tally *near = tally_of(evidence, "planted_l1"),
                       *far = tally_of(evidence, "planted_dram");
    if (too_few(loads_of(near) + loads_of(far), COST_SAMPLES_MIN, "the two chases", detail))
        return VERDICT_TOO_FEW_SAMPLES;
    const struct column share = column_named("share"); // It is weighted by the period.
    const double near_share = near->sums.cost ? figure_of(evidence, near, share) : 0,
                 far_share = far->sums.cost ? figure_of(evidence, far, share) : 0;
    g_string_append_printf(detail,
                           "the DRAM-sized chase has %.1f%% of the cost and the L1-sized one "
                           "%.1f%%, which should be under a fifth of it",
                           100 * far_share, 100 * near_share);
    return verdict_of(far_share > COST_RATIO_MIN * near_share);
}

static enum verdict check_latency(const struct evidence *evidence, GString *detail)
{
    const struct tally *far = tally_of(evidence, "planted_dram");
    if (too_few(measured_loads_of(evidence, far), LATENCY_SAMPLES_MIN, "the DRAM-sized chase",
                detail))
        return VERDICT_TOO_FEW_SAMPLES;
    const double median = figure_of(evidence, far, column_of(METRIC_DC_MISS, "p50"));
    const struct profile *timed = profile_timed(evidence->profile);
    const struct bursts *bursts = tally_bursts(tally_joined(far, PROFILE_TIMED));
    if (bursts && bursts_count(bursts) < BURSTS_MIN) {
        g_string_append_printf(detail, "%u bursts timed the DRAM-sized chase, and this needs %d",
                               bursts_count(bursts), BURSTS_MIN);
        return VERDICT_TOO_FEW_SAMPLES;
    }
    if (timed) {
        const double rate = figure_of(evidence, far, column_named("miss_rate"));
        g_string_append_printf(detail,
                               "timed alone, %.0f%% of the DRAM-sized chase takes over %u ns, for "
                               "a median of %.0f ns; most should, for %d to %d",
                               100 * rate, timed->traits.miss_threshold, median, MISS_NS_MIN,
                               LATENCY_MAX);
        return verdict_of(rate >= TIMED_MISS_RATE_MIN && median >= MISS_NS_MIN &&
                          median <= LATENCY_MAX);
    }
    // Samples are counted, here and for the TLB, since a latency threshold leaves no miss rates.
    const uint32_t misses = far->counts[COUNT_LOAD_MISSES], loads = loads_of(far);
    g_string_append_printf(detail,
                           "%u of the DRAM-sized chase's %u sampled loads miss L1, for a median of "
                           "%.0f cycles; most should, for %d to %d",
                           misses, loads, median, MISS_LATENCY_MIN, LATENCY_MAX);
    return verdict_of(misses >= MOST * loads && median >= MISS_LATENCY_MIN &&
                      median <= LATENCY_MAX);
}

static enum verdict check_addresses(const struct evidence *evidence, GString *detail)
{
    const uint32_t loads = measured_loads_of(evidence, tally_of(evidence, "planted_dram"));
    if (too_few(loads, ADDRESS_SAMPLES_MIN, "the DRAM-sized chase", detail))
        return VERDICT_TOO_FEW_SAMPLES;
    const struct ranking *places = evidence->places;
    uint32_t inside = 0;
    for (guint i = 0; i < places->rows->len; i++) {
        const struct row *row = places->rows->pdata[i];
        if (g_str_equal(function_of(places, i), "planted_dram") &&
            row->values[places->request.keys.count - 1].first)
            inside += measured_loads_of(evidence, &row->tally);
    }
    g_string_append_printf(detail, "%u of the chase's %u loads lie in its buffer, and all should",
                           inside, loads);
    return verdict_of(inside > NEARLY_ALL * loads);
}

// False if the latency was measured, and is wrong.
static bool check_refill(const struct evidence *evidence, const struct tally *small,
                         GString *detail)
{
    if (!small->metrics[METRIC_TLB_REFILL].count) {
        g_string_append(detail, "; the samples hold no refill latency to check");
        return true;
    }
    const double median = figure_of(evidence, small, column_of(METRIC_TLB_REFILL, "p50"));
    g_string_append_printf(detail, "; a refill takes a median of %.0f cycles, and should 1 to %d",
                           median, LATENCY_MAX);
    return median >= 1 && median <= LATENCY_MAX;
}

static enum verdict check_pages(const struct evidence *evidence, GString *detail)
{
    const struct tally *small = tally_of(evidence, "planted_small_pages"),
                       *huge = tally_of(evidence, "planted_huge_pages");
    if (!evidence->huge_pages) {
        g_string_append(detail, "the kernel gave no transparent huge pages");
        return VERDICT_SKIPPED;
    }
    if (loads_of(small) >= PAGES_SAMPLES_MIN &&
        !(small->counts[COUNT_TLB_KNOWN] + huge->counts[COUNT_TLB_KNOWN])) {
        g_string_append(detail, "the samples' TLB fields are empty; where the kernel is known to "
                                "erase them, the back end's notes above give the fix");
        return VERDICT_SKIPPED;
    }
    if (too_few(small->counts[COUNT_TLB_KNOWN], PAGES_SAMPLES_MIN, "small pages", detail) ||
        too_few(huge->counts[COUNT_TLB_KNOWN], PAGES_SAMPLES_MIN, "huge pages", detail))
        return VERDICT_TOO_FEW_SAMPLES;
    const double small_share =
                     (double)small->counts[COUNT_TLB_MISSES] / small->counts[COUNT_TLB_KNOWN],
                 huge_share =
                     (double)huge->counts[COUNT_TLB_MISSES] / huge->counts[COUNT_TLB_KNOWN];
    g_string_append_printf(detail,
                           "%u of %u samples miss the TLB on small pages and %u of %u on huge "
                           "ones, which should be a far smaller part",
                           small->counts[COUNT_TLB_MISSES], small->counts[COUNT_TLB_KNOWN],
                           huge->counts[COUNT_TLB_MISSES], huge->counts[COUNT_TLB_KNOWN]);
    return verdict_of(check_refill(evidence, small, detail) && small_share > TLB_MISS_SHARE_MIN &&
                      small_share >= TLB_MISS_RATIO_MIN * huge_share);
}

static const struct expectation {
    const char *name;
    uint32_t needs;
    enum verdict (*check)(const struct evidence *evidence, GString *detail);
} expectations[] = {
    {"right function first", HAS_COST, check_first},
    {"L1 against DRAM", HAS_COST, check_cost},
    {"miss latency", HAS_METRIC(METRIC_DC_MISS), check_latency},
    {"data addresses", HAS_L1_MISS, check_addresses},
    {"small against huge pages", HAS_TLB_MISS, check_pages},
};

// NULL if the PMU gave no samples.
static const struct profile *profile_of(const struct session *session, const char *pmu)
{
    for (guint i = 0; i < session->profiles->len; i++) {
        const struct profile *profile = session->profiles->pdata[i];
        if (g_strcmp0(profile_event(profile)->pmu, pmu) == 0)
            return profile;
    }
    return NULL;
}

static enum verdict check_pmu(const struct expectation *expectation, const struct session *session,
                              const char *pmu, bool huge_pages, GString *detail)
{
    const struct profile *first = session->profiles->pdata[0];
    const struct profile none = {.traits = first->traits};
    const struct profile *found = profile_of(session, pmu), *profile = found ?: &none;
    if (!((profile->traits.can_have | profile_of_metrics(profile)->traits.can_have) &
          expectation->needs)) {
        g_string_append_printf(detail, "the %s back end does not measure this",
                               session->backend->name);
        return VERDICT_SKIPPED;
    }
    if (!found) {
        const struct ranking empty = {.rows = &(GPtrArray){0}};
        return expectation->check(&(struct evidence){profile, &empty, &empty, huge_pages}, detail);
    }
    struct ranking_request request = {session->request->keys, column_named("share")};
    g_autoptr(ranking_t) places = ranking_create(&session->catalog, profile, &request);
    request.keys.count--;
    g_autoptr(ranking_t) functions = ranking_create(&session->catalog, profile, &request);
    return expectation->check(&(struct evidence){profile, functions, places, huge_pages}, detail);
}

void expectations_check(const struct session *session, const char *const *pmus, bool huge_pages,
                        GArray *checks)
{
    for (size_t i = 0; i < G_N_ELEMENTS(expectations); i++) {
        g_autoptr(GString) detail = g_string_new(NULL);
        enum verdict worst = VERDICT_SKIPPED;
        for (const char *const *pmu = pmus; *pmu; pmu++) {
            if (pmus[1])
                g_string_append_printf(detail, "%s%s: ", pmu == pmus ? "" : ". ", *pmu);
            const enum verdict verdict =
                check_pmu(&expectations[i], session, *pmu, huge_pages, detail);
            worst = MAX(worst, verdict);
        }
        checks_add(checks, expectations[i].name, worst, "%s", detail->str);
    }
}

void expectations_skip(GArray *checks)
{
    for (size_t i = 0; i < G_N_ELEMENTS(expectations); i++)
        checks_add(checks, expectations[i].name, VERDICT_SKIPPED, "there are no samples to check");
}
