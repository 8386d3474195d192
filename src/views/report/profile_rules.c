// The findings that are about a profile as a whole: its data, its mappings and its threads.
#include "aggregate/page_faults.h"
#include "aggregate/vma_uses.h"
#include "base/names.h"
#include "base/order.h"
#include "query/accesses.h"
#include "views/layout/wording.h"
#include "views/report/advice.h"
#include "views/report/finding_search.h"
#include "views/sharing/sharing.h"

#include <inttypes.h>
#include <math.h>

#define SHARING_SHARE_MIN 0.02
#define HUGE_SHARE_ENOUGH 0.5
#define FAULT_SHARE_MIN 0.005 // Of the CPU time, at one instruction. Several may make one finding.
#define FAULT_NS_MAX 5000     // Few page faults take longer, even in a virtual machine.
#define SMALL_PAGE 4096
// Finding a site's type takes the analysis of its whole function, so a report leaves out the sites
// with less than this part of the cost and of the samples.
#define SITE_FLOOR 0.002
#define SLOW_HIT_LINES_MAX 8
#define HIT_CYCLES 5
#define SLOW_HIT_CYCLES 20
#define SLOW_HIT_LINE_SHARE_MIN 0.03

// The gain of the cost on one cache line. Its instructions may use other lines too.
static double gain_of_line(const struct search *search, const struct contended_line *line)
{
    if (!(search->profile->traits.can_have & HAS_GAIN))
        return NAN;
    double cost = 0, gain = 0;
    g_autoptr(intern_table_t) sites = intern_table_create(2);
    for (guint i = 0; i < line->line_accesses->len; i++) {
        const struct site site = ((const struct line_access *)line->line_accesses->pdata[i])->site;
        intern_table_add(sites, (uint64_t[]){(uintptr_t)site.image, site.offset});
    }
    FOR_EACH_CELL (cell, search->profile->cells) {
        const struct sums *sums = &cell->tally.sums;
        const uint64_t key[] = {(uintptr_t)cell->site.image, cell->site.offset};
        if (sums->gain && intern_table_find(sites, key) != INTERN_NONE) {
            cost += profile_share(search->profile, sums);
            gain += (double)sums->gain / GAIN_SCALE;
        }
    }
    return cost > 0 ? gain * fmin(line->share / cost, 1) : NAN;
}

static void find_sharing(const struct search *search)
{
    const GArray *lines = search->contended;
    for (guint i = 0; i < lines->len; i++) {
        const struct contended_line *line = &g_array_index(lines, struct contended_line, i);
        if (line->share < SHARING_SHARE_MIN || line->samples < FINDING_SAMPLES_MIN)
            continue;
        const struct line_access *costliest = line->line_accesses->pdata[0];
        for (guint k = 0; k < line->line_accesses->len; k++) {
            const struct line_access *access = line->line_accesses->pdata[k];
            g_array_append_val(search->explained, access->site);
            costliest = access->samples > costliest->samples ? access : costliest;
        }
        g_autofree char *members = sharing_members(search->catalog, line);
        g_autofree char *hitm =
            g_strdup_printf(", and %u loads found it modified in another cache", line->hitm);
        const struct finding finding = {
            .kind = line->is_true_sharing ? "true_sharing" : "false_sharing",
            .subject = line->is_true_sharing ? "contention for " : "false sharing between ",
            .evidence = g_strdup_printf(
                "%u threads on different CPUs use %s bytes of one cache line, which is written%s.",
                line->threads, line->is_true_sharing ? "the same" : "different",
                line->hitm ? hitm : ""),
            .advice = advice_fix(&(struct judged_access){
                search->catalog, .site = costliest->site,
                .verdict.cause = line->is_true_sharing ? CAUSE_TRUE_SHARING : CAUSE_FALSE_SHARING}),
            .gain = gain_of_line(search, line),
            .share = line->share,
            .site = costliest->site};
        search_add(search, finding, members, finding.gain > 0);
    }
}

// The command changes only malloc(), so an instruction that uses a global variable gets none.
static char *huge_pages_command(const struct search *search, struct site site)
{
    const struct access_pattern pattern = access_pattern_of(search->gains->patterns, site);
    struct variable variables[G_N_ELEMENTS(pattern.variables)];
    resolver_variables(search->catalog->resolver, pattern.variables, G_N_ELEMENTS(variables),
                       variables);
    if (variables[0].name || variables[1].name)
        return NULL;
    return advice_huge_pages_command(search->recording, language_at(search->catalog, site));
}

static void add_small_pages(const struct search *search, struct finding finding, const char *place)
{
    const struct language *language = language_at(search->catalog, finding.site);
    finding.kind = "small_pages";
    finding.advice = g_strdup_printf("Put the data in huge pages: %s.", language->huge_pages);
    finding.command = huge_pages_command(search, finding.site);
    search_add(search, finding, place, true);
}

// The share of the large mappings' memory that is in huge pages. NAN if there are none.
static double huge_share_of(const struct memory_map *memory)
{
    double resident = 0, huge = 0;
    for (guint i = 0; i < memory->pages->len; i++) {
        const struct paged_mapping *mapping =
            &g_array_index(memory->pages, struct paged_mapping, i);
        resident += (double)mapping->resident;
        huge += (double)mapping->huge;
    }
    return resident > 0 ? huge / resident : NAN;
}

static void find_page_walks(const struct search *search)
{
    const struct gains *gains = search->gains;
    const double walks = gains->split.parts[PART_PAGE_WALKS],
                 gain = walks * gains->huge_page_saving;
    if (!(gain >= FINDING_GAIN_MIN) || gains->most_walks.image->kernel ||
        huge_share_of(search->catalog->memory) >= HUGE_SHARE_ENOUGH)
        return;
    g_autofree char *place = advice_place(search->catalog, gains->most_walks);
    add_small_pages(search,
                    (struct finding){.subject = "page walks, most of all at ",
                                     .evidence = g_strdup_printf(
                                         "They take %.0f%% of the time, and on this machine huge "
                                         "pages remove about %.0f%% of that.",
                                         100 * walks, 100 * gains->huge_page_saving),
                                     .gain = gain,
                                     .share = walks,
                                     .share_of = "CPU time",
                                     .site = gains->most_walks},
                    place);
}

static void find_small_pages(const struct search *search)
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
        if (share < FINDING_SHARE_MIN || sum->tlb_misses < FINDING_SAMPLES_MIN ||
            vma->pid == KERNEL_PID)
            continue;
        const struct pages pages =
            vma_uses_pages(uses, search->catalog->memory, vma->name, anonymous ? vma : NULL, true);
        g_autofree char *name =
            anonymous ? g_strdup_printf("[anon] 0x%" PRIx64, vma->start) : g_strdup(vma->name);
        if (!(pages.huge_share < HUGE_SHARE_ENOUGH))
            continue;
        const struct finding finding = {
            .subject = "TLB misses on the small pages of ",
            .evidence = g_strdup_printf(
                "%u sampled accesses missed the TLB there, and %.0f%% of it is in huge pages.",
                sum->tlb_misses, 100 * pages.huge_share),
            .gain =
                search->gains->split.basis == BASIS_LATENCIES
                    ? search->gains->split.parts[PART_PAGE_WALKS] * wide_value(sum->tlb_cost) /
                          wide_value(search->profile->total.metrics[METRIC_TLB_REFILL].weighted_sum)
                    : NAN,
            .share = share};
        add_small_pages(search, finding, name);
    }
}

// Whether the faults took too long to be one for each page that the instruction used.
static bool faults_repeat(const struct search *search, struct site site, uint64_t ns)
{
    const struct access_pattern pattern = access_pattern_of(search->gains->patterns, site);
    return pattern.pairs >= FINDING_SAMPLES_MIN &&
           ns / FAULT_NS_MAX > 2 * (pattern.highest - pattern.lowest) / SMALL_PAGE;
}

static int longer_fault_time_first(const void *left, const void *right, void *context)
{
    const struct intern_table *faults = context;
    const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return ORDER(((const struct fault_time *)intern_table_value(faults, b))->caused,
                 ((const struct fault_time *)intern_table_value(faults, a))->caused)
               ?: ORDER(intern_table_get(faults, a)[1], intern_table_get(faults, b)[1]);
}

static void find_page_faults(const struct search *search)
{
    const struct intern_table *faults = search->gains->faults;
    const double cpu_time = search->gains->split.cpu_time;
    g_autoptr(GArray) indices = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t i = 0; i < faults->count; i++) {
        const struct fault_time *time = intern_table_value(faults, i);
        if ((double)time->caused >= FAULT_SHARE_MIN * cpu_time &&
            time->samples >= FINDING_SAMPLES_MIN / 2)
            g_array_append_val(indices, i);
    }
    g_array_sort_with_data(indices, longer_fault_time_first, UNCONST(faults));
    for (guint i = 0; i < indices->len; i++) {
        const struct site site =
            site_of_key(intern_table_get(faults, g_array_index(indices, uint32_t, i)));
        const uint64_t ns = gains_faults(search->gains, site).caused;
        const bool repeats = faults_repeat(search, site, ns);
        const struct language *language = language_at(search->catalog, site);
        g_autofree char *place = advice_place(search->catalog, site);
        const struct finding finding = {
            .kind = "page_faults",
            .subject = "page faults at ",
            .evidence =
                g_strdup(repeats ? "The kernel maps and clears the same memory again and "
                                   "again, since it is given back in between."
                                 : "The kernel maps each new page when it is first touched."),
            .advice = repeats
                          ? g_strdup(language->keep_buffer)
                          : g_strdup("Take the memory in huge pages, which need one fault in 512."),
            .command = repeats ? NULL : huge_pages_command(search, site),
            .gain = (double)ns / cpu_time,
            .share = (double)ns / cpu_time,
            .share_of = "CPU time",
            .site = site};
        search_add(search, finding, place, true);
    }
}

static void find_remote_memory(const struct search *search)
{
    const struct profile *profile = search->profile;
    const struct tally *memory = &profile->levels[LEVEL_REMOTE_DRAM],
                       *caches = &profile->levels[LEVEL_REMOTE_CACHE];
    const double share = sums_share(&memory->sums, &profile->total.sums) +
                         sums_share(&caches->sums, &profile->total.sums);
    const uint32_t loads = memory->counts[COUNT_LOADS] + caches->counts[COUNT_LOADS];
    if (share < 2 * FINDING_SHARE_MIN || loads < FINDING_SAMPLES_MIN)
        return;
    const struct tally both = {.sums.gain = memory->sums.gain + caches->sums.gain};
    const struct finding finding = {
        .kind = "remote_memory",
        .subject = "memory of another NUMA node",
        .evidence = g_strdup_printf(
            "%u sampled loads were served from another node, and %u from local DRAM.", loads,
            profile->levels[LEVEL_LOCAL_DRAM].counts[COUNT_LOADS]),
        .advice = g_strdup("Keep threads and their memory on one node, as with numactl -N 0 -m 0."),
        .gain = column_value(column_named("gain"), profile, &both),
        .share = share};
    search_add(search, finding, "", false);
}

// The set of structs longer than a cache line that the costliest rows access.
static GHashTable *large_structs(struct resolver *resolver, const struct ranking *lines)
{
    g_autoptr(GPtrArray) cells = g_ptr_array_new();
    for (guint i = 0; i < lines->rows->len; i++) {
        const struct row *row = lines->rows->pdata[i];
        if (row->share >= FINDING_SHARE_MIN && row->tally.sums.samples >= FINDING_SAMPLES_MIN &&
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

static void find_layouts(const struct search *search)
{
    const struct catalog *catalog = search->catalog;
    g_autoptr(GHashTable) large = large_structs(catalog->resolver, search->lines);
    if (!g_hash_table_size(large))
        return;
    g_autoptr(GPtrArray) usages = type_usages_create(catalog, search->profile, SITE_FLOOR);
    const struct layout_evidence evidence = {catalog->resolver, search->profile,
                                             search->gains->replays, search->contended,
                                             search->footprints};
    for (guint i = 0; i < usages->len; i++) {
        const struct type_usage *usage = usages->pdata[i];
        g_autoptr(proposal_t) proposal =
            g_hash_table_contains(large, usage->layout) ? proposal_create(&evidence, usage) : NULL;
        // Objects that share a line have a finding of false sharing already.
        if (!proposal || proposal->no_proposal_reason || !proposal->is_worthwhile ||
            proposal->kind == PROPOSAL_SEPARATE_OBJECTS)
            continue;
        const struct finding finding = {.kind = "struct_layout",
                                        .subject = proposal_kind_names[proposal->kind].subject,
                                        .evidence = proposal_describe(proposal),
                                        .advice =
                                            g_strdup("memlens layout, with the type's name, prints "
                                                     "the new declaration and its likely gain."),
                                        .gain = proposal->gain,
                                        .share = proposal->share};
        g_autofree char *name = name_fold(usage->layout->name);
        search_add(search, finding, name, false);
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
static void find_slow_hits(const struct search *search)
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
    if (share < 2 * FINDING_SHARE_MIN || hits < FINDING_SAMPLES_MIN)
        return;
    const struct finding finding = {
        .kind = "slow_l1_hits",
        .subject = "slow L1 hits at ",
        .evidence = g_strdup_printf(
            "These %u sampled loads hit L1, and so are no part of the cost. Yet they "
            "took %.0f %s on average, where a hit needs about %.2g.%s",
            hits, latency / weight, traits_latency_unit(traits),
            traits_from_cycles(traits, HIT_CYCLES),
            traits_bias_rate(traits, HAS_L1_MISS)
                ? " The share and the average cover only the loads that passed the "
                  "threshold and the filters."
                : ""),
        .advice =
            g_strdup("Look in memlens annotate for a store just before the load that is narrower, "
                     "or lies a multiple of 4 KB away, and for a load that crosses a cache line."),
        .gain = NAN,
        .share = share,
        .share_of = "load latency",
        .site = ((const struct row *)lines->rows->pdata[0])->cell->site};
    search_add(search, finding, places->str, true);
}

void profile_rules_apply(const struct search *search)
{
    static const struct {
        unsigned conditions;
        void (*find)(const struct search *search);
    } rules[] = {
        {IF_HARDWARE, find_slow_hits},
        {IF_UNFILTERED, find_sharing},
        {IF_UNFILTERED | IF_ONE_PROFILE, find_small_pages},
        {IF_UNFILTERED | IF_TIMER, find_page_walks},
        {IF_UNFILTERED | IF_TIMER, find_page_faults},
        {IF_COST | IF_ALL_LEVELS, find_remote_memory},
        {IF_UNFILTERED, find_layouts},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++) {
        if (!(rules[i].conditions & ~search->conditions))
            rules[i].find(search);
    }
}
