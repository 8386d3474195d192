#include "query/column.h"

#include "memlens/error.h"

#include <math.h>
#include <string.h>

#define PAGE_WALK_LOADS_MIN 25 // Of each of the two kinds whose means it compares.

const struct metric_names metric_names[METRIC_COUNT] = {
    [METRIC_LOAD_LATENCY] = {"load_latency", "cycles", "Load\nLatency", "Load\nLat.",
                             "Load Latency", "Latency (cycles)"},
    [METRIC_TLB_REFILL] = {"tlb_refill", "cycles", "L1 TLB\nLatency", "TLB\nLat.",
                           "TLB Refill Latency", "Latency (cycles)"},
    [METRIC_DC_MISS] = {"dc_miss", "cycles", "DC Miss\nLatency", "Miss\nLat.", "DC Miss Latency",
                        "Latency (cycles)"},
    [METRIC_OPEN_REQUESTS] = {"open_requests", "requests", "Outstanding\nReqs.", "Open\nReqs",
                              "Open Memory Requests", "Open requests"},
    [METRIC_INSTR_LATENCY] = {"instr_latency", "cycles", "Instr.\nLatency", "Instr\nLat.",
                              "Instruction Latency", "Latency (cycles)"},
    [METRIC_STORE_LATENCY] = {"store_latency", "cycles", "Store\nLatency", "Store\nLat.",
                              "Store Latency", "Latency (cycles)", .optional = true},
};

static const struct metric_names timed_names[METRIC_COUNT] = {
    [METRIC_LOAD_LATENCY] = {"load_latency", "ns", "Latency\n(ns)", "Lat.\n(ns)",
                             "Latency of Hot Loads", "Latency beyond an L1 hit (ns)"},
    [METRIC_DC_MISS] = {"dc_miss", "ns", "Miss Latency\n(ns)", "Miss\n(ns)",
                        "Miss Latency of Hot Loads", "Latency beyond an L1 hit (ns)"},
    [METRIC_OPEN_REQUESTS] = {"open_requests", "requests", "Open Reqs.\n(est.)", "Reqs\n(est.)",
                              "Open Memory Requests (Estimate)",
                              "Open requests at a miss (estimate)", .estimate = true},
};

static const struct metric_names converted_names[METRIC_COUNT] = {
    [METRIC_LOAD_LATENCY] = {"load_latency", "ns", "Load\nLatency (ns)", "Load\n(ns)",
                             "Load Latency", "Latency (ns)"},
    [METRIC_TLB_REFILL] = {"tlb_refill", "ns", "L1 TLB\nLatency (ns)", "TLB\n(ns)",
                           "TLB Refill Latency", "Latency (ns)"},
    [METRIC_DC_MISS] = {"dc_miss", "ns", "DC Miss\nLatency (ns)", "Miss\n(ns)", "DC Miss Latency",
                        "Latency (ns)"},
    [METRIC_INSTR_LATENCY] = {"instr_latency", "ns", "Instr.\nLatency (ns)", "Instr\n(ns)",
                              "Instruction Latency", "Latency (ns)"},
    [METRIC_STORE_LATENCY] = {"store_latency", "ns", "Store\nLatency (ns)", "Store\n(ns)",
                              "Store Latency", "Latency (ns)"},
};

const struct metric_names *metric_names_for(enum metric metric, const struct profile *profile)
{
    if (traits_are_converted(&profile->traits) && metric_is_latency(metric))
        return &converted_names[metric];
    return profile_timed(profile) && timed_names[metric].key ? &timed_names[metric]
                                                             : &metric_names[metric];
}

// Begins a measure's value().
#define VALUE(name)                                                                                \
    static double name(G_GNUC_UNUSED struct column column,                                         \
                       G_GNUC_UNUSED const struct profile *profile,                                \
                       G_GNUC_UNUSED const struct tally *row, const struct tally *tally)

VALUE(stores)
{
    return tally->counts[COUNT_STORES];
}

VALUE(samples)
{
    return tally->sums.samples;
}

VALUE(cost)
{
    return tally->sums.costly ? (double)tally->sums.cost : NAN;
}

VALUE(exposed)
{
    return tally->sums.costly ? (double)tally->sums.exposed / EXPOSED_SCALE : NAN;
}

VALUE(cpu_time)
{
    return tally->sums.cpu_time ? (double)tally->sums.cpu_time : NAN;
}

VALUE(share)
{
    if (profile->traits.can_have & HAS_CPU_TIME && !profile->total.sums.cost)
        return 0; // There is only CPU time.
    return profile_share(profile, &tally->sums);
}

VALUE(gain)
{
    return tally->sums.gain ? (double)tally->sums.gain / GAIN_SCALE : NAN;
}

VALUE(loads)
{
    return tally->counts[COUNT_LOADS];
}

// Only some loads are timed, so a row in which none was has no count of misses.
static double count_of_misses(const struct profile *profile, const struct tally *tally,
                              uint32_t count)
{
    return profile->traits.kind == PROFILE_SAMPLED || tally->sums.samples ? (double)count : NAN;
}

VALUE(misses)
{
    return count_of_misses(profile, tally, tally->sums.misses);
}

VALUE(load_misses)
{
    return count_of_misses(profile, tally, tally->counts[COUNT_LOAD_MISSES]);
}

// Stores are never timed.
VALUE(store_misses)
{
    return profile->traits.kind == PROFILE_SAMPLED ? (double)tally->counts[COUNT_STORE_MISSES]
                                                   : NAN;
}

static double count_bursts(const struct tally *tally)
{
    const struct bursts *bursts = tally_bursts(tally);
    return bursts ? (double)bursts_count(bursts) : NAN;
}

VALUE(burst_count)
{
    return count_bursts(tally);
}

VALUE(miss_rate)
{
    return count_bursts(tally) < BURSTS_MIN
               ? NAN
               : tally_miss_rate(tally, CACHE_L1, profile->traits.op != OP_UNKNOWN);
}

VALUE(miss_rate_low)
{
    return tally_bursts(tally) ? bursts_interval(tally->bursts).low : NAN;
}

VALUE(miss_rate_high)
{
    return tally_bursts(tally) ? bursts_interval(tally->bursts).high : NAN;
}

static double firm_mean_latency(const struct tally *tally)
{
    return tally->sums.samples >= PAGE_WALK_LOADS_MIN && count_bursts(tally) >= BURSTS_MIN
               ? distribution_mean(&tally->metrics[METRIC_LOAD_LATENCY])
               : NAN;
}

VALUE(page_walk)
{
    const double walk =
        firm_mean_latency(tally) - firm_mean_latency(tally_joined(row, PROFILE_TIMED));
    return walk < 0 ? 0 : walk;
}

VALUE(tlb_misses)
{
    return tally->counts[COUNT_TLB_KNOWN] || !tally->sums.samples
               ? (double)tally->counts[COUNT_TLB_MISSES]
               : NAN;
}

VALUE(tlb_miss_rate)
{
    return tally_miss_rate(tally, CACHE_TLB, profile->traits.op != OP_UNKNOWN);
}

VALUE(metric_count)
{
    return tally->metrics[column.metric].count;
}

VALUE(metric_sum)
{
    return tally->metrics[column.metric].count ? (double)tally->metrics[column.metric].sum : NAN;
}

VALUE(metric_mean)
{
    return distribution_mean(&tally->metrics[column.metric]);
}

VALUE(metric_percentile)
{
    const struct distribution *values = &tally->metrics[column.metric];
    const unsigned percent = column.measure->argument;
    const unsigned least = percent == 99 ? 100 : percent == 90 ? 10 : 1;
    return values->count >= least ? (double)distribution_percentile(values, percent) : NAN;
}

#define STATISTIC(name, kind, additive, argument, value)                                           \
    {                                                                                              \
        name, NULL, kind, 0, true, additive, argument, value, PROFILE_TIMED                        \
    }

const struct measure measures[] = {
    {"samples", "Samples", FIGURE_COUNT, 0, false, true, 0, samples, .of_sums = true},
    {"cost", "Total\nCycles", FIGURE_COST, HAS_COST, false, true, 0, cost, .of_sums = true},
    {"share", "Share", FIGURE_FRACTION, 0, false, true, 0, share, .of_sums = true},
    {"exposed", "Exposed\nCycles", FIGURE_COST, HAS_EXPOSED, false, true, 0, exposed,
     .of_sums = true},
    {"loads", "Loads", FIGURE_COUNT, HAS_OP, false, true, 0, loads, PROFILE_TIMED},
    {"stores", "Stores", FIGURE_COUNT, HAS_OP, false, true, 0, stores},
    {"load_misses", "Load\nMisses", FIGURE_COUNT, HAS_L1_MISS, false, true, 0, load_misses,
     PROFILE_TIMED},
    {"store_misses", "Store\nMisses", FIGURE_COUNT, HAS_L1_MISS, false, true, 0, store_misses,
     PROFILE_TIMED},
    {"tlb_misses", "TLB\nMisses", FIGURE_COUNT, HAS_TLB_MISS, false, true, 0, tlb_misses},
    {"misses", "Misses", FIGURE_COUNT, HAS_L1_MISS, false, true, 0, misses, PROFILE_TIMED,
     .of_sums = true},
    {"miss_rate", "Miss\n%", FIGURE_FRACTION, HAS_L1_MISS, false, false, 0, miss_rate,
     PROFILE_TIMED},
    {"miss_rate_low", "Miss %\nLow", FIGURE_FRACTION, HAS_BURST, false, false, 0, miss_rate_low,
     PROFILE_TIMED},
    {"miss_rate_high", "Miss %\nHigh", FIGURE_FRACTION, HAS_BURST, false, false, 0, miss_rate_high,
     PROFILE_TIMED},
    {"bursts", "Bursts", FIGURE_COUNT, HAS_BURST, false, false, 0, burst_count, PROFILE_TIMED},
    {"page_walk", "Page Walk\n(ns)", FIGURE_MEAN, HAS_BURST, false, false, 0, page_walk,
     PROFILE_TIMED_WITH_WALK},
    {"tlb_miss_rate", "TLB\nMiss %", FIGURE_FRACTION, HAS_TLB_MISS, false, false, 0, tlb_miss_rate},
    {"cpu_time", "CPU\nTime", FIGURE_COST, HAS_CPU_TIME, false, true, 0, cpu_time, .of_sums = true,
     .optional = true},
    {"gain", "Gain", FIGURE_FRACTION, HAS_GAIN, false, true, 0, gain, .of_sums = true,
     .optional = true},
    STATISTIC("count", FIGURE_COUNT, true, 0, metric_count),
    STATISTIC("sum", FIGURE_COUNT, true, 0, metric_sum),
    STATISTIC("mean", FIGURE_MEAN, false, 0, metric_mean),
    STATISTIC("p50", FIGURE_COUNT, false, 50, metric_percentile),
    STATISTIC("p90", FIGURE_COUNT, false, 90, metric_percentile),
    STATISTIC("p99", FIGURE_COUNT, false, 99, metric_percentile),
    STATISTIC("max", FIGURE_COUNT, false, 100, metric_percentile),
    {0},
};

static void add_columns(GArray *columns, bool of_metric, enum metric metric)
{
    for (const struct measure *measure = measures; measure->name; measure++) {
        const struct column column = {measure, metric};
        if (measure->of_metric == of_metric)
            g_array_append_val(columns, column);
    }
}

GArray *columns_all(void)
{
    GArray *columns = g_array_new(false, false, sizeof(struct column));
    add_columns(columns, false, 0);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        add_columns(columns, true, metric);
    return columns;
}

bool column_needs_all_values(struct column column)
{
    return column.measure &&
           (column.measure->value == metric_percentile || column.measure->value == metric_sum);
}

char *column_name(struct column column)
{
    if (!column.measure->of_metric)
        return g_strdup(column.measure->name);
    return g_strconcat(metric_names[column.metric].key, "_", column.measure->name, NULL);
}

bool column_parse(const char *name, struct column *column, GError **error)
{
    g_autofree char *plain = g_strdelimit(g_ascii_strdown(name, -1), ".-:", '_');
    g_autofree char *as_metric = g_strconcat(plain, "_mean", NULL);
    g_autofree char *as_statistic = g_strconcat("dc_miss_", plain, NULL);
    const char *const spellings[] = {plain, as_metric, as_statistic, NULL};
    g_autoptr(GArray) columns = columns_all();
    g_autoptr(GString) known = g_string_new(NULL);
    for (guint i = 0; i < columns->len; i++) {
        *column = g_array_index(columns, struct column, i);
        g_autofree char *own = column_name(*column);
        if (g_strv_contains(spellings, own))
            return true;
        if (!column->measure->of_metric)
            g_string_append_printf(known, " %s", own);
        else if (column->measure->value == metric_mean)
            g_string_append_printf(known, " %s", metric_names[column->metric].key);
    }
    return FAIL(error, ERROR_USAGE,
                "there is no column '%s'\n  choose from:%s\n"
                "  a metric may end in .mean .p50 .p90 .p99 .max .sum or .count",
                name, known->str);
}

struct column column_of(enum metric metric, const char *statistic)
{
    const struct measure *measure = measures;
    while (!g_str_equal(measure->name, statistic))
        measure++;
    return (struct column){measure, metric};
}

struct column column_named(const char *name)
{
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (g_str_equal(metric_names[metric].key, name))
            return column_of(metric, "mean");
    }
    return column_of(0, name);
}

bool column_equal(struct column a, struct column b)
{
    return a.measure == b.measure && a.metric == b.metric;
}

const struct profile *column_profile(struct column column, const struct profile *profile)
{
    return profile_joined(profile, column.measure->reads) ?: profile;
}

bool column_is_biased(struct column column, const struct profile *profile)
{
    return column.measure->kind == FIGURE_FRACTION &&
           traits_bias_rate(&column_profile(column, profile)->traits, column.measure->needs);
}

bool column_possible(struct column column, const struct profile *profile)
{
    const uint32_t needs =
        column.measure->of_metric ? HAS_METRIC(column.metric) : column.measure->needs;
    return (column_profile(column, profile)->traits.can_have & needs) == needs &&
           !column_is_biased(column, profile);
}

char *column_heading(struct column column, const struct profile *profile, bool brief)
{
    const struct measure *measure = column.measure;
    const struct traits *traits = &profile->traits;
    if (measure->value == cost && traits->cost_heading)
        return g_strdup(traits->cost_heading);
    if ((measure->value == cost || measure->value == exposed) && traits_are_converted(traits))
        return g_strdup(measure->value == cost ? "Total\n(ns)" : "Exposed\n(ns)");
    if (measure->value == loads && column_is_of_timed_loads(column, profile))
        return g_strdup("Timed\nLoads");
    if (measure->value == page_walk && brief)
        return g_strdup("Walk\n(ns)");
    if (!measure->of_metric)
        return g_strdup(measure->heading);
    const struct metric_names *names = metric_names_for(column.metric, profile);
    const char *heading = brief ? names->brief : names->heading;
    return measure->value == metric_mean ? g_strdup(heading)
                                         : g_strconcat(heading, " ", measure->name, NULL);
}

double column_value(struct column column, const struct profile *profile, const struct tally *row)
{
    if (!column_possible(column, profile))
        return NAN;
    const struct profile *measured = column_profile(column, profile);
    return column.measure->value(column, measured, row, tally_joined(row, measured->traits.kind));
}

double column_of_cell(struct column column, const struct profile *profile, const struct cell *cell)
{
    if (cell->kind != column_profile(column, profile)->traits.kind)
        return NAN;
    struct tally tally;
    tally.sums = cell->tally.sums;
    if (column.measure->of_sums && cell->kind == PROFILE_SAMPLED)
        return column_value(column, profile, &tally);
    tally = (struct tally){0};
    tally_add_cell(&tally, cell);
    const double value = column_value(column, profile, &tally);
    tally_clear(&tally);
    return value;
}
