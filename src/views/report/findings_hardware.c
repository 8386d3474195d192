// Findings from the latencies that IBS and PEBS measure.
#include "views/report/findings_search.h"

#define BEYOND_L2_CYCLES 60
#define ONE_REQUEST 1.5
#define MANY_REQUESTS 8
#define SLOW_HIT_LINES_MAX 8
#define HIT_CYCLES 5
#define SLOW_HIT_CYCLES 20
#define SLOW_HIT_LINE_SHARE_MIN 0.03

void judge_line_by_hardware(const struct findings_search *search, const struct ranking *lines,
                            const struct row *row, const char *where)
{
    const struct traits *traits = &search->profile->traits;
    const double requests = ranking_value(lines, row, column_named("open_requests")),
                 latency = ranking_value(lines, row, column_named("dc_miss"));
    if (row->tally.metrics[METRIC_DC_MISS].count < FINDING_SAMPLES_MIN ||
        !(latency >= traits_from_cycles(traits, BEYOND_L2_CYCLES)))
        return;
    if (requests <= ONE_REQUEST)
        findings_add(
            search, "dependent_chain", row->share, "a chain of dependent misses at ", where,
            g_strdup_printf("Its misses take %.0f %s, with %.1f requests outstanding, so each "
                            "is waited for alone.",
                            latency, traits_latency_unit(traits), requests),
            CHAIN_ADVICE);
    else if (requests >= MANY_REQUESTS)
        findings_add(
            search, "bandwidth", row->share, "a loop bound by memory bandwidth at ", where,
            g_strdup_printf("Its misses take %.0f %s, with %.0f requests outstanding, so they "
                            "overlap already.",
                            latency, traits_latency_unit(traits), requests),
            "Prefetching will not help. Move less data: smaller elements, a denser layout, or "
            "blocking for the cache.");
}

static double hit_latency_share(G_GNUC_UNUSED struct column column, const struct profile *profile,
                                const struct tally *row)
{
    return tally_hit_latency_share(row, &profile->total);
}

static bool is_load_in_l1(const struct cell *cell)
{
    return cell->op == OP_LOAD && cell->level == LEVEL_L1;
}

// One finding names all lines whose L1 hits are slow, since they have the same few causes.
void find_slow_hits(const struct findings_search *search)
{
    const struct traits *traits = &search->profile->traits;
    static const struct measure measure = {.additive = true, .value = hit_latency_share};
    struct ranking_request request = {.sort = {&measure},
                                      .top = SLOW_HIT_LINES_MAX,
                                      .wants = is_load_in_l1,
                                      .floor = SLOW_HIT_LINE_SHARE_MIN,
                                      .names_members = true};
    keys_add(&request.keys, "line", NULL);
    g_autoptr(ranking_t) lines =
        ranking_create(&search->session->catalog, search->profile, &request);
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
    if (share < 2 * SHARE_MIN || hits < FINDING_SAMPLES_MIN)
        return;
    findings_add(
        search, "slow_l1_hits", share, "slow L1 hits at ", places->str,
        g_strdup_printf("These %u sampled loads hit L1, and so are no part of the cost. Yet they "
                        "took %.0f %s on average, where a hit needs about %.2g.%s",
                        hits, latency / weight, traits_latency_unit(traits),
                        traits_from_cycles(traits, HIT_CYCLES),
                        traits_bias_rate(traits, HAS_L1_MISS)
                            ? " The share and the average cover only the loads that passed the "
                              "threshold and the filters."
                            : ""),
        "Likely causes: the load reads what a narrower or unfinished store has just written "
        "(failed store "
        "forwarding), lies a multiple of 4 KB from a recent store (4K aliasing), or crosses a "
        "cache "
        "line. memlens annotate shows the stores before it.");
    g_array_index(search->findings, struct finding, search->findings->len - 1).share_of =
        "load latency";
}
