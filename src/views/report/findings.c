#include "views/report/findings.h"

#include "aggregate/vma_uses.h"
#include "base/order.h"
#include "query/accesses.h"
#include "query/ranking.h"
#include "views/layout/proposal.h"
#include "views/report/verdict.h"
#include "views/sharing/sharing.h"

#include <inttypes.h>
#include <math.h>

#define FINDINGS_MAX 5
#define SAMPLES_MIN 20
#define SHARE_MIN 0.05
#define SHARING_SHARE_MIN 0.02
#define GUESS_SHARE_MIN 0.10
// Finding a site's type takes the analysis of its whole function, so a report leaves out the sites
// with less than this part of the cost and of the samples.
#define SITE_FLOOR 0.002
#define MISALIGNED_MIN 0.75 // Half of the 32-byte loads of memcmp() cross a line by chance.
#define BEYOND_L2_CYCLES 60
#define ONE_REQUEST 1.5
#define MANY_REQUESTS 8
#define SLOW_HIT_LINES_MAX 8
#define HIT_CYCLES 5
#define SLOW_HIT_CYCLES 20
#define SLOW_HIT_LINE_SHARE_MIN 0.03

// What must hold for a rule to be tried.
enum condition {
    IF_COST = 1 << 0,     // The samples have a cost, and tell loads from stores.
    IF_HARDWARE = 1 << 1, // The back end measures accesses.
    IF_TIMER = 1 << 2,    // It only infers them.
    // There is a cost, no filter on names or levels, and no larger profile. The collectors for
    // findings see samples before those filters, and from every PMU.
    IF_UNFILTERED = 1 << 3,
    IF_ONE_PROFILE = 1 << 4,
    IF_ALL_LEVELS = 1 << 5, // There is no --level.
};

struct search {
    const struct catalog *catalog;
    const struct profile *profile;
    const struct collections *collections; // Those that span profiles.
    const struct ranking *lines;           // The costliest, with IF_COST.
    const GArray *contended, *footprints;  // With IF_UNFILTERED.
    GArray *falsely_shared; // Of struct site: the instructions that a finding of that explains.
    GArray *findings;
};

// To add a rule, add an entry to `rules`, with one of the two functions.
struct rule {
    const char *kind;
    const char *title; // The place follows it.
    const char *advice;
    unsigned conditions;
    void (*find)(const struct search *search, const struct rule *rule); // Adds any number.
    // Adds one about a costly line, or returns false. A line gets only the first that applies.
    bool (*judge)(const struct search *search, const struct rule *rule, const struct row *line);
    const char *share_of; // NULL for the cost.
};

// It takes `evidence`. A finding of the timer is only "likely", unless it is `certain`.
static void add_finding(const struct search *search, const struct rule *rule, bool certain,
                        double share, const char *place, char *evidence)
{
    const char *hedge = search->profile->traits.infers_access && !certain ? "likely " : "";
    struct finding finding = {rule->kind, g_strconcat(hedge, rule->title, place, NULL),
                              NULL,       rule->advice,
                              share,      rule->share_of ?: "cost"};
    finding.evidence = evidence;
    g_array_append_val(search->findings, finding);
}

// The same for a line. It returns true.
static bool add_at_line(const struct search *search, const struct rule *rule, bool certain,
                        const struct row *line, char *evidence)
{
    g_autofree char *place = ranking_place(search->lines, line);
    add_finding(search, rule, certain, line->share, place, evidence);
    return true;
}

static void find_false_sharing(const struct search *search, const struct rule *rule)
{
    const GArray *lines = search->contended;
    for (guint i = 0; i < lines->len; i++) {
        const struct contended_line *line = &g_array_index(lines, struct contended_line, i);
        if (line->truly || line->share < SHARING_SHARE_MIN || line->samples < SAMPLES_MIN)
            continue;
        for (guint k = 0; k < line->line_accesses->len; k++)
            g_array_append_val(search->falsely_shared,
                               ((const struct line_access *)line->line_accesses->pdata[k])->site);
        g_autofree char *members = sharing_members(search->catalog, line);
        g_autofree char *hitm =
            g_strdup_printf(", and %u loads found it modified in another cache", line->hitm);
        add_finding(
            search, rule, false, line->share, members,
            g_strdup_printf("%u threads on different CPUs use different bytes of one cache line, "
                            "which is written%s.",
                            line->threads, line->hitm ? hitm : ""));
    }
}

static void find_small_pages(const struct search *search, const struct rule *rule)
{
    const struct vma_uses *uses = search->catalog->vma_uses;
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
        if (share < SHARE_MIN || sum->tlb_misses < SAMPLES_MIN || vma->pid == KERNEL_PID)
            continue;
        const struct pages pages =
            vma_uses_pages(uses, search->catalog->memory, vma->name, anonymous ? vma : NULL, true);
        g_autofree char *name =
            anonymous ? g_strdup_printf("[anon] 0x%" PRIx64, vma->start) : g_strdup(vma->name);
        if (pages.huge_share < 0.5)
            add_finding(
                search, rule, false, share, name,
                g_strdup_printf(
                    "%u sampled accesses missed the TLB there, and %.0f%% of it is in huge pages.",
                    sum->tlb_misses, 100 * pages.huge_share));
    }
}

static void find_remote_memory(const struct search *search, const struct rule *rule)
{
    const struct profile *profile = search->profile;
    const struct tally *memory = &profile->levels[LEVEL_REMOTE_DRAM],
                       *caches = &profile->levels[LEVEL_REMOTE_CACHE];
    const double share = sums_share(&memory->sums, &profile->total.sums) +
                         sums_share(&caches->sums, &profile->total.sums);
    const uint32_t loads = memory->counts[COUNT_LOADS] + caches->counts[COUNT_LOADS];
    if (share >= 2 * SHARE_MIN && loads >= SAMPLES_MIN)
        add_finding(search, rule, false, share, "",
                    g_strdup_printf(
                        "%u sampled loads were served from another node, and %u from local DRAM.",
                        loads, profile->levels[LEVEL_LOCAL_DRAM].counts[COUNT_LOADS]));
}

// The set of structs longer than a cache line that the costliest rows access.
static GHashTable *large_structs(struct resolver *resolver, const struct ranking *lines)
{
    g_autoptr(GPtrArray) cells = g_ptr_array_new();
    for (guint i = 0; i < lines->rows->len; i++) {
        const struct row *row = lines->rows->pdata[i];
        if (row->share >= SHARE_MIN && row->tally.sums.samples >= SAMPLES_MIN &&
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

static void find_layouts(const struct search *search, const struct rule *rule)
{
    const struct catalog *catalog = search->catalog;
    g_autoptr(GHashTable) large = large_structs(catalog->resolver, search->lines);
    if (!g_hash_table_size(large))
        return;
    g_autoptr(GPtrArray) usages = type_usages_create(catalog, search->profile, SITE_FLOOR);
    const struct layout_evidence evidence = {catalog->resolver, search->profile, search->contended,
                                             search->footprints};
    for (guint i = 0; i < usages->len; i++) {
        const struct type_usage *usage = usages->pdata[i];
        g_autoptr(proposal_t) proposal =
            g_hash_table_contains(large, usage->layout) ? proposal_create(&evidence, usage) : NULL;
        if (proposal && !proposal->no_proposal_reason && proposal->share >= SHARE_MIN)
            add_finding(search, rule, false, proposal->share, usage->layout->name,
                        proposal_describe(proposal));
    }
}

static double hit_latency_share(G_GNUC_UNUSED struct column column, const struct profile *profile,
                                G_GNUC_UNUSED const struct tally *row, const struct tally *tally)
{
    return tally_hit_latency_share(tally, &profile->total);
}

static bool is_load_in_l1(const struct cell *cell)
{
    return cell->op == OP_LOAD && cell->level == LEVEL_L1;
}

// One finding names all lines whose L1 hits are slow, since they have the same few causes.
static void find_slow_hits(const struct search *search, const struct rule *rule)
{
    const struct traits *traits = &search->profile->traits;
    if (traits->latency != METRIC_LOAD_LATENCY || !search->profile->total.counts[COUNT_PLAIN_HITS])
        return;
    static const struct measure measure = {.additive = true, .value = hit_latency_share};
    struct ranking_request request = {.sort = {&measure},
                                      .top = SLOW_HIT_LINES_MAX,
                                      .wants = is_load_in_l1,
                                      .floor = SLOW_HIT_LINE_SHARE_MIN,
                                      .names_members = true};
    keys_add(&request.keys, "line", NULL);
    g_autoptr(ranking_t) lines = ranking_create(search->catalog, search->profile, &request);
    g_autoptr(GString) places = g_string_new(NULL);
    double share = 0, latency = 0, weight = 0;
    uint32_t hits = 0;
    for (guint i = 0; i < lines->rows->len; i++) {
        const struct row *row = lines->rows->pdata[i];
        const double own_weight = (double)(row->tally.sums.weight - row->tally.sums.costly_weight);
        if (row->rank < SLOW_HIT_LINE_SHARE_MIN ||
            wide_value(row->tally.hit_latency) <
                traits_from_cycles(traits, SLOW_HIT_CYCLES) * own_weight)
            continue;
        g_autofree char *place = ranking_place(lines, row);
        g_string_append_printf(places, "%s%s (%.0f%%)", places->len ? ", " : "", place,
                               100 * row->rank);
        share += row->rank;
        latency += wide_value(row->tally.hit_latency);
        weight += own_weight;
        hits += row->tally.counts[COUNT_PLAIN_HITS];
    }
    if (share < 2 * SHARE_MIN || hits < SAMPLES_MIN)
        return;
    add_finding(
        search, rule, true, share, places->str,
        g_strdup_printf("These %u sampled loads hit L1, and so are no part of the cost. Yet they "
                        "took %.0f %s on average, where a hit needs about %.2g.%s",
                        hits, latency / weight, traits_latency_unit(traits),
                        traits_from_cycles(traits, HIT_CYCLES),
                        traits_bias_rate(traits, HAS_L1_MISS)
                            ? " The share and the average cover only the loads that passed the "
                              "threshold and the filters."
                            : ""));
}

static bool judge_locks(const struct search *search, const struct rule *rule,
                        const struct row *line)
{
    const uint32_t *counts = line->tally.counts, samples = line->tally.sums.samples;
    // Where stores are an event of their own, it may not tell of locks, and has any number of
    // samples.
    const uint32_t telling = search->profile->traits.op ? counts[COUNT_LOADS] : samples;
    return telling >= SAMPLES_MIN && counts[COUNT_LOCKED] >= telling / 2 &&
           add_at_line(search, rule, false, line,
                       g_strdup_printf("%u of its %u samples are atomic operations.",
                                       counts[COUNT_LOCKED], samples));
}

static bool judge_alignment(const struct search *search, const struct rule *rule,
                            const struct row *line)
{
    const uint32_t crossing = line->tally.counts[COUNT_MISALIGNED],
                   samples = line->tally.sums.samples;
    return crossing >= MISALIGNED_MIN * samples &&
           add_at_line(search, rule, false, line,
                       g_strdup_printf("%u of its %u samples cross an alignment boundary.",
                                       crossing, samples));
}

static double miss_latency(const struct profile *profile, const struct row *line)
{
    return column_value(column_named("dc_miss"), profile, &line->tally);
}

// The mean number of requests that are open at a line's misses. NAN unless they go beyond L2.
static double requests_at_slow_misses(const struct profile *profile, const struct row *line)
{
    const bool slow =
        line->tally.metrics[METRIC_DC_MISS].count >= SAMPLES_MIN &&
        miss_latency(profile, line) >= traits_from_cycles(&profile->traits, BEYOND_L2_CYCLES);
    return slow ? column_value(column_named("open_requests"), profile, &line->tally) : NAN;
}

static char *describe_requests(const struct profile *profile, const struct row *line, int decimals,
                               const char *conclusion)
{
    return g_strdup_printf("Its misses take %.0f %s, with %.*f requests outstanding, so %s.",
                           miss_latency(profile, line), traits_latency_unit(&profile->traits),
                           decimals, requests_at_slow_misses(profile, line), conclusion);
}

static bool judge_chain(const struct search *search, const struct rule *rule,
                        const struct row *line)
{
    return requests_at_slow_misses(search->profile, line) <= ONE_REQUEST &&
           add_at_line(search, rule, true, line,
                       describe_requests(search->profile, line, 1, "each is waited for alone"));
}

static bool judge_bandwidth(const struct search *search, const struct rule *rule,
                            const struct row *line)
{
    return requests_at_slow_misses(search->profile, line) >= MANY_REQUESTS &&
           add_at_line(search, rule, true, line,
                       describe_requests(search->profile, line, 0, "they overlap already"));
}

#define CHAIN_ADVICE                                                                               \
    "Follow several chains at once, prefetch the next node, or pack the nodes into an array."
#define SCATTER_ADVICE                                                                             \
    "Visit memory in order or in blocks, shrink the data, or try huge pages. --by object shows "   \
    "which data."
// The wording for each verdict on the timer's samples.
static const struct rule causes[] = {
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
                            "Put what this loop uses side by side: give the member an array of its "
                            "own, or swap the loops over a matrix."},
    [CAUSE_STREAM] = {"streaming", "a stream bound by memory bandwidth at ",
                      "Prefetching will not help. Move less data: smaller elements, fewer copies, "
                      "or more work in each pass."},
};

static bool is_falsely_shared(const struct search *search, struct site site)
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

// Judges by the access pattern and the timed loads of the line's costliest instruction.
static bool judge_pattern(const struct search *search, G_GNUC_UNUSED const struct rule *rule,
                          const struct row *line)
{
    const struct site site = line->cell->site;
    if (is_falsely_shared(search, site))
        return false;
    const struct access_pattern pattern =
        access_pattern_of(collections_result(search->collections, &access_pattern_collector), site);
    const struct footprint footprint = footprint_at(search->footprints, site);
    const struct verdict verdict =
        line->cell->op ? verdict_of(&pattern, &footprint) : (struct verdict){CAUSE_UNKNOWN};
    // Where loads were timed, every costly line gets a verdict.
    if (!profile_timed(search->profile) && (!verdict.cause || line->share < GUESS_SHARE_MIN))
        return false;
    const struct tally *timed = tally_joined(&line->tally, PROFILE_TIMED);
    const struct sums *sums = &timed->sums;
    const struct bursts *bursts = tally_bursts(timed);
    // Other loads of the line may have been timed. If they hit, that says nothing of this one.
    if ((!verdict.cause || verdict.cause == CAUSE_FOOTPRINT) &&
        verdict_shows_misses(sums->misses, sums->samples, bursts ? bursts_count(bursts) : 0))
        return add_at_line(search, &causes[CAUSE_MISSES], true, line,
                           verdict_describe_misses(sums->misses, sums->samples, "this line", ""));
    return add_at_line(search, &causes[verdict.cause], verdict.measured || !verdict.cause, line,
                       verdict_describe(verdict, &pattern, line->cell, search->profile));
}

static const struct rule rules[] = {
    {"slow_l1_hits", "slow L1 hits at ",
     "Likely causes: the load reads what a narrower or unfinished store has just written (failed "
     "store forwarding), lies a multiple of 4 KB from a recent store (4K aliasing), or crosses a "
     "cache line. memlens annotate shows the stores before it.",
     IF_HARDWARE, find_slow_hits, .share_of = "load latency"},
    {"false_sharing", "false sharing between ",
     "Give each its own cache line, with alignas(64), or a copy for each thread. memlens sharing "
     "shows who touches what.",
     IF_UNFILTERED, find_false_sharing},
    {"small_pages", "TLB misses on the small pages of ",
     "Back it with huge pages: madvise(MADV_HUGEPAGE), hugetlbfs, or for malloc "
     "GLIBC_TUNABLES=glibc.malloc.hugetlb=1.",
     IF_UNFILTERED | IF_ONE_PROFILE, find_small_pages},
    {"remote_memory", "memory of another NUMA node",
     "Keep threads and their memory on one node, with numactl or by first touch. --level remote "
     "--by object shows which data.",
     IF_COST | IF_ALL_LEVELS, find_remote_memory},
    {"struct_layout", "a costly order of members in ",
     "memlens layout, with the struct's name, shows that order.", IF_UNFILTERED, find_layouts},
    {"locked", "locked accesses at ",
     "Do fewer of them: count in each thread and add up later, or batch the updates.", IF_COST,
     .judge = judge_locks},
    {"misaligned", "misaligned accesses at ",
     "Align the data to its size, and avoid packed structs in this path.", IF_COST,
     .judge = judge_alignment},
    {"dependent_chain", "a chain of dependent misses at ", CHAIN_ADVICE, IF_COST | IF_HARDWARE,
     .judge = judge_chain},
    {"bandwidth", "a loop bound by memory bandwidth at ",
     "Prefetching will not help. Move less data: smaller elements, a denser layout, or blocking "
     "for the cache.",
     IF_COST | IF_HARDWARE, .judge = judge_bandwidth},
    {.conditions = IF_TIMER | IF_UNFILTERED, .judge = judge_pattern}, // See `causes`.
};

// Lines come last, since a finding of false sharing may explain them.
static void apply_rules(const struct search *search, unsigned met)
{
    const struct rule *const end = rules + G_N_ELEMENTS(rules);
    for (const struct rule *rule = rules; rule < end; rule++) {
        if (rule->find && !(rule->conditions & ~met))
            rule->find(search, rule);
    }
    for (guint i = 0; search->lines && i < search->lines->rows->len; i++) {
        const struct row *line = search->lines->rows->pdata[i];
        bool done = line->tally.sums.samples < SAMPLES_MIN || line->share < SHARE_MIN;
        for (const struct rule *rule = rules; !done && rule < end; rule++)
            done = rule->judge && !(rule->conditions & ~met) && rule->judge(search, rule, line);
    }
}

static unsigned conditions_met(const struct view_input *input, bool largest)
{
    const struct profile *profile = input->profile;
    const bool cost = profile->total.sums.cost && profile->traits.can_have & HAS_OP;
    return (cost ? IF_COST : 0) | (profile->traits.infers_access ? IF_TIMER : IF_HARDWARE) |
           (cost && largest && !filter_tests_names(input->filter) ? IF_UNFILTERED : 0) |
           (input->one_of_several ? 0 : IF_ONE_PROFILE) |
           (input->filter->levels ? 0 : IF_ALL_LEVELS);
}

static void finding_clear(void *finding)
{
    g_free(((struct finding *)finding)->title);
    g_free(((struct finding *)finding)->evidence);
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
    request->needs |= NEEDS_LINES;
}

GArray *findings_create(const struct session *session, const struct profile *profile)
{
    const struct view_input input = view_input_of(session, profile);
    const unsigned met = conditions_met(&input, profile == session_largest_profile(session));
    g_autoptr(GArray) falsely_shared = g_array_new(false, false, sizeof(struct site)),
                      contended = NULL, footprints = NULL;
    if (met & IF_UNFILTERED) {
        contended = sharing_find(session, BY_COST, 4 * FINDINGS_MAX, NULL);
        footprints =
            footprints_estimate(collections_result(&profile->collections, &footprint_collector));
    }
    struct ranking_request request = {.sort = column_named("share"),
                                      .top = 2 * FINDINGS_MAX,
                                      .floor = SHARE_MIN,
                                      .names_members = true};
    keys_add(&request.keys, "line", NULL);
    g_autoptr(ranking_t) lines =
        met & IF_COST ? ranking_create(input.catalog, profile, &request) : NULL;
    GArray *findings = g_array_new(false, false, sizeof(struct finding));
    g_array_set_clear_func(findings, finding_clear);
    apply_rules(&(struct search){input.catalog, profile, &session->collections, lines, contended,
                                 footprints, falsely_shared, findings},
                met);
    g_array_sort(findings, larger_first);
    return g_array_set_size(findings, MIN(findings->len, FINDINGS_MAX));
}
