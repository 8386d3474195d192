// The findings that are about one source line.
#include "aggregate/bursts.h"
#include "aggregate/replays.h"
#include "views/report/advice.h"
#include "views/report/finding_search.h"

#include <math.h>

#define GUESS_SHARE_MIN 0.10
#define NOT_MEMORY_SHARE_MIN 0.10
#define MISALIGNED_MIN 0.75 // Half of the 32-byte loads of memcmp() cross a line by chance.
#define BEYOND_L2_CYCLES 60
#define ONE_REQUEST 1.5
#define MANY_REQUESTS 8

// A cause without a kind is no finding of a line.
static const struct {
    const char *kind, *subject;
} causes[CAUSE_COUNT] = {
    [CAUSE_UNKNOWN] = {"not_timed", "too few timed loads to judge "},
    [CAUSE_NOT_MEMORY] = {"not_memory", "time that is no wait for memory at "},
    [CAUSE_MISSES] = {"cache_misses", "cache misses at "},
    [CAUSE_FOOTPRINT] = {"large_footprint", "cache misses at "},
    [CAUSE_CHAIN] = {"dependent_chain", "a chain of dependent misses at "},
    [CAUSE_CONFLICT] = {"conflict_misses", "conflict misses at "},
    [CAUSE_WASTED_LINES] = {"wasted_lines", "wasted cache lines at "},
    [CAUSE_STREAM] = {"streaming", "a stream through memory at "},
    [CAUSE_BANDWIDTH] = {"bandwidth", "a loop bound by memory bandwidth at "},
    [CAUSE_FORWARDING] = {"store_forwarding", "failed store forwarding at "},
    [CAUSE_FALSE_SHARING] = {"false_sharing", "false sharing at "},
    [CAUSE_TRUE_SHARING] = {"true_sharing", "contention at "},
};

// Completes a finding that has its kind, subject, evidence and advice. It gets the line's gain,
// unless its own is NAN. Returns true.
static bool add_at_line(const struct search *search, const struct row *line, struct finding finding,
                        const char *place, bool certain)
{
    g_autofree char *own_place = ranking_place(search->lines, line);
    finding.site = line->cell->site;
    finding.share = line->share;
    finding.gain += column_value(column_named("gain"), search->profile, &line->tally);
    // The time of page faults is part of a line's gain, but has a finding of its own.
    const double faults = (double)gains_faults(search->gains, finding.site).caused;
    if (faults > 0 && !isnan(finding.gain))
        finding.gain = fmax(finding.gain - faults / search->gains->split.cpu_time, 0);
    search_add(search, finding, place ?: own_place, certain);
    return true;
}

// `evidence` is NULL for that of the verdict.
static bool add_verdict(const struct search *search, const struct row *line,
                        struct judged_access access, const char *evidence)
{
    const enum cause cause = access.verdict.cause;
    if (!causes[cause].kind)
        return false;
    const bool is_own = site_equal(access.site, line->cell->site);
    g_autofree char *culprit = is_own ? NULL : advice_place(search->catalog, access.site),
                    *suffix = row_member_suffix(line);
    access.member = is_own && *suffix ? suffix + strlen(" on ") : NULL;
    const struct finding finding = {causes[cause].kind, .subject = causes[cause].subject,
                                    .evidence = g_strdup(evidence) ?: advice_evidence(&access),
                                    .advice = advice_fix(&access)};
    return add_at_line(search, line, finding, culprit, access.verdict.measured || !cause);
}

static bool is_mostly_locked(const struct profile *profile, const struct row *line)
{
    // Where stores are an event of their own, it may not tell of locks, and has any number of
    // samples.
    const uint32_t *counts = line->tally.counts;
    const uint32_t telling = profile->traits.op ? counts[COUNT_LOADS] : line->tally.sums.samples;
    return telling >= FINDING_SAMPLES_MIN && counts[COUNT_LOCKED] >= telling / 2;
}

static bool is_explained(const struct search *search, struct site site)
{
    for (guint i = 0; i < search->explained->len; i++) {
        if (site_equal(g_array_index(search->explained, struct site, i), site))
            return true;
    }
    return false;
}

// Whether it is the kernel's, and mostly works on page faults.
static bool serves_faults(const struct search *search, const struct row *line)
{
    return 2 * gains_faults(search->gains, line->cell->site).served > line->cell->tally.sums.cost;
}

// NULL unless the line's instruction was replayed in enough bursts.
static const struct replay *replay_of(const struct search *search, const struct row *line)
{
    const struct replay *replay = replays_at(search->gains->replays, line->cell->site);
    return search->gains->split.basis == BASIS_REPLAYS && replay && line->cell->op &&
                   replay->sums[REPLAY_BURSTS] >= BURSTS_MIN
               ? replay
               : NULL;
}

// Adds a finding if the line waits for memory, or with `of_other_work`, if it does not.
static bool judge_replay(const struct search *search, const struct row *line, bool of_other_work)
{
    const struct replay *replay = replay_of(search, line);
    if (!replay)
        return false;
    struct site site = line->cell->site;
    const struct access_pattern pattern = access_pattern_of(search->gains->patterns, site);
    const struct verdict verdict =
        verdict_of_replay(replay, &pattern, search->gains->peak_gb_per_s);
    if (!of_other_work && verdict.gb_per_s == 0)
        site = replay_voted_site(replay, REPLAY_CULPRIT, site);
    const struct judged_access access = {search->catalog,
                                         line->cell,
                                         site,
                                         verdict,
                                         &pattern,
                                         replay,
                                         search->gains->peak_gb_per_s,
                                         .is_locked = is_mostly_locked(search->profile, line)};
    return (verdict.cause == CAUSE_NOT_MEMORY) == of_other_work &&
           add_verdict(search, line, access, NULL);
}

static bool judge_other_work(const struct search *search, const struct row *line)
{
    return line->share >= NOT_MEMORY_SHARE_MIN && judge_replay(search, line, true);
}

static bool judge_locks(const struct search *search, const struct row *line)
{
    if (replay_of(search, line) || !is_mostly_locked(search->profile, line))
        return false;
    const struct finding finding = {
        "locked", .subject = "locked accesses at ",
        .evidence = g_strdup_printf("%u of its %u samples are atomic operations.",
                                    line->tally.counts[COUNT_LOCKED], line->tally.sums.samples),
        .advice = g_strdup("Do fewer of them: count in each thread, and add up later.")};
    return add_at_line(search, line, finding, NULL, false);
}

// The CPU model does not know what crossing a line costs, so there is no gain.
static bool judge_alignment(const struct search *search, const struct row *line)
{
    const uint32_t crossing = line->tally.counts[COUNT_MISALIGNED],
                   samples = line->tally.sums.samples;
    if (crossing < MISALIGNED_MIN * samples)
        return false;
    const struct finding finding = {
        "misaligned", .subject = "misaligned accesses at ",
        .evidence =
            g_strdup_printf("%u of its %u samples cross an alignment boundary.", crossing, samples),
        .advice = g_strdup("Align the data to its size."), .gain = NAN};
    return add_at_line(search, line, finding, NULL, false);
}

// IBS tells how many requests are open at a miss, and so whether misses overlap.
static bool judge_requests(const struct search *search, const struct row *line)
{
    const struct profile *profile = search->profile;
    const double latency = column_value(column_named("dc_miss"), profile, &line->tally),
                 requests = column_value(column_named("open_requests"), profile, &line->tally);
    const bool is_alone = requests <= ONE_REQUEST;
    if (line->tally.metrics[METRIC_DC_MISS].count < FINDING_SAMPLES_MIN ||
        latency < traits_from_cycles(&profile->traits, BEYOND_L2_CYCLES))
        return false;
    g_autofree char *overlap =
        isnan(requests) ? g_strdup("")
                        : g_strdup_printf(", with %.1f requests outstanding%s", requests,
                                          is_alone ? ", so each is waited for alone"
                                          : requests >= MANY_REQUESTS ? ", so they overlap already"
                                                                      : "");
    const struct judged_access access = {search->catalog,
                                         line->cell,
                                         line->cell->site,
                                         {is_alone ? CAUSE_CHAIN : CAUSE_MISSES, true}};
    g_autofree char *evidence = g_strdup_printf("Its misses take %.0f %s%s.", latency,
                                                traits_latency_unit(&profile->traits), overlap);
    return add_verdict(search, line, access, evidence);
}

static struct footprint footprint_at(const GArray *footprints, struct site site)
{
    for (guint i = 0; i < footprints->len; i++) {
        if (site_equal(g_array_index(footprints, struct footprint, i).site, site))
            return g_array_index(footprints, struct footprint, i);
    }
    return (struct footprint){site};
}

// Judges by the access pattern and the timed loads of the line's costliest instruction.
static bool judge_pattern(const struct search *search, const struct row *line)
{
    const struct site site = line->cell->site;
    if (replay_of(search, line))
        return false;
    const struct access_pattern pattern = access_pattern_of(search->gains->patterns, site);
    const struct footprint footprint = footprint_at(search->footprints, site);
    struct judged_access access = {search->catalog, line->cell, site, .pattern = &pattern,
                                   .has_bursts = profile_has_bursts(search->profile)};
    if (line->cell->op)
        access.verdict = verdict_of(&pattern, &footprint);
    const enum cause cause = access.verdict.cause;
    // Where loads were timed, every costly line gets a verdict.
    if (!profile_timed(search->profile) && (!cause || line->share < GUESS_SHARE_MIN))
        return false;
    const struct tally *timed = tally_joined(&line->tally, PROFILE_TIMED);
    const struct sums *sums = &timed->sums;
    const struct bursts *bursts = tally_bursts(timed);
    // Other loads of the line may have been timed. If they hit, that says nothing of this one.
    if ((!cause || cause == CAUSE_FOOTPRINT) &&
        verdict_shows_misses(sums->misses, sums->samples, bursts ? bursts_count(bursts) : 0)) {
        access.verdict = (struct verdict){CAUSE_MISSES, true};
        g_autofree char *evidence =
            advice_describe_misses(sums->misses, sums->samples, "this line");
        return add_verdict(search, line, access, evidence);
    }
    // Beside replays, a guess would outrank what was measured.
    return search->gains->split.basis != BASIS_REPLAYS && add_verdict(search, line, access, NULL);
}

void line_rules_apply(const struct search *search)
{
    // A line gets only the first that applies.
    static const struct {
        unsigned conditions;
        bool (*judge)(const struct search *search, const struct row *line);
    } rules[] = {
        {IF_COST, judge_locks},
        {IF_COST, judge_alignment},
        {IF_HARDWARE, judge_requests},
        {IF_TIMER, judge_other_work},
        {IF_TIMER | IF_UNFILTERED, judge_pattern},
    };
    for (guint i = 0; search->gainful_lines && i < search->gainful_lines->rows->len; i++) {
        const struct row *line = search->gainful_lines->rows->pdata[i];
        if (line->rank >= search->gainful_lines->request.floor &&
            !is_explained(search, line->cell->site) && judge_replay(search, line, false))
            g_array_append_val(search->explained, line->cell->site);
    }
    for (guint i = 0; search->lines && i < search->lines->rows->len; i++) {
        const struct row *line = search->lines->rows->pdata[i];
        bool done = line->tally.sums.samples < FINDING_SAMPLES_MIN ||
                    line->share < FINDING_SHARE_MIN || is_explained(search, line->cell->site) ||
                    serves_faults(search, line);
        for (size_t k = 0; !done && k < G_N_ELEMENTS(rules); k++)
            done = !(rules[k].conditions & ~search->conditions) && rules[k].judge(search, line);
    }
}
