// All that `memlens diff` shows of one PMU's samples, whatever the format.
#pragma once

#include "query/column.h"
#include "views/diff/match.h"
#include "views/diff/statistics.h"

enum row_order {
    ORDER_VERDICT,
    ORDER_DIFFERENCE, // After minus before.
    ORDER_CHANGE,     // After over before.
    ORDER_BEFORE,
    ORDER_AFTER,
    ORDER_NAME,
    ORDER_SIZE, // The rows that certainly changed, in either direction, and then the others.
};

struct comparison_request {
    struct design design;
    double work[SIDES]; // Units of work in one run. Both 1 without --work.
    double least_effect;
    double limit; // From --fail-above, or NAN.
    unsigned top;
    bool per_second;        // The work is the length of each side's span of time.
    bool gates_total_only;  // No single row trips the gate.
    struct column quantity; // What is compared. All zeros for the cost.
    enum row_order order;
    bool hides_slight_rows; // Small rows without a verdict are left out.
    bool hides_histograms;

    // The rest is for the runs of `memlens compare`, and otherwise all zeros.
    const GArray *elapsed[SIDES]; // Of uint64_t: each run's, in ns.
    const char *names[SIDES];     // The commands, or the kernels.
    bool can_add_runs;            // So the gate must not pass until the runs are enough.
    bool omits_run_warnings;      // Each run's own warnings were given when it was made.
    bool has_temporary_files;     // Their paths are of no use to the reader.
    bool of_all_time;             // With the timer, rows compare all their CPU time.
};

enum gate {
    GATE_NONE,
    GATE_PASSED,
    GATE_UNDECIDED,
    GATE_TRIPPED,
};

// Whether more runs are needed, from the most to the least.
enum progress_of_runs {
    RUNS_UNDECIDED,
    RUNS_UNEXPLAINED, // The time has changed, but no rows are known to account for that.
    RUNS_DECIDED,
};

// The samples with a cost that one memory level served.
struct level_change {
    double shares[SIDES]; // Of all samples with a cost.
    double costs[SIDES];  // The mean, or NAN.
};

// The figures of timed loads that get a verdict.
enum timed_figure {
    TIMED_MISS_RATE,
    TIMED_MISS_LATENCY, // The mean, in ns.
    TIMED_PAGE_WALK,    // The mean for each load, in ns.
    TIMED_FIGURES,
};

// A figure beside the one that is compared.
struct cross_check {
    bool known, trips;
    struct judgement judgement;
};

struct difference {
    const struct match *match; // NULL for the total.
    struct judgement judgement;
    struct part sides[SIDES];
    bool trips;
    bool is_minor; // It changed, but by little beside the total or other rows.
    struct cross_check timed[TIMED_FIGURES];

    // Each is NAN where it is not known.
    double count_change, latency_change; // Cost is count times latency.
    // For a row of all CPU time: by how many ns that changed at memory accesses, and elsewhere.
    double access_change, other_work_change;
    double p50[SIDES], p99[SIDES]; // Of the DC miss latency.
    double miss_rates[SIDES];      // Of timed loads, or NAN.
    struct level_change levels[LEVEL_UNKNOWN];
    enum level level;  // The level whose share grew most, or LEVEL_UNKNOWN.
    const char *cause; // Such as "slower misses", or NULL.
};

struct comparison {
    struct comparison_request request;
    struct view_input *runs;
    const struct profile *model; // Of a run with no more figures of timed loads than any other.
    GPtrArray *matches;
    GPtrArray *rows; // Of struct difference, in the order to show.
    bool cut;
    unsigned verdicts[CHANGE_UNCHANGED + 1]; // Rows with each verdict, before --top.
    uint64_t recorder_samples[SIDES];        // Of memlens itself, which were left out.
    struct difference total;
    bool of_means;    // Compare the mean cost, since a hardware filter makes totals wrong.
    bool of_all_time; // The total and the rows are of all sampled CPU time.
    bool of_cpu_time; // That, or the total is of undecoded time, since there is more of it than
                      // cost.
    bool total_repeats_cpu_time; // It is a noisier estimate of the time that was counted.
    bool reliable;               // The samples of the recordings can be compared.
    double deviation;            // The relative standard deviation between runs, or NAN.
    struct cross_check elapsed;  // In ns.
    struct cross_check cpu_time; // Of all the work, in ns.
    struct cross_check control;  // The cost of the images that have one build id in all runs.
    char *control_images;        // Their names, or NULL.
    char *moved;                 // A sentence if cost has moved between rows, or NULL.
    enum progress_of_runs progress;
    enum gate gate;
    char *gate_reason; // A sentence, or NULL.
    GPtrArray *notes;  // What was assumed, what the intervals cover, and maybe what is CPU time.
    GPtrArray *warnings;
};

static inline size_t comparison_run_count(const struct comparison *comparison)
{
    return design_run_count(&comparison->request.design);
}

// Whether `memlens compare` made the runs.
static inline bool comparison_has_own_runs(const struct comparison *comparison)
{
    return comparison->request.elapsed[BEFORE] != NULL;
}

// The advice for one run of a side is to use `memlens compare`, which is no help to its own user.
static inline const char *comparison_reason_text(const struct comparison *comparison,
                                                 enum reason reason)
{
    const bool needs_runs = reason == REASON_ONE_RUN && comparison_has_own_runs(comparison);
    return inconclusive_reasons[needs_runs ? REASON_FEW_RUNS : reason].text;
}

// For a message about one run. The caller frees it.
static inline char *comparison_run_name(const struct comparison *comparison, size_t run)
{
    const size_t before = comparison->request.design.runs[BEFORE];
    return comparison->request.has_temporary_files
               ? g_strdup_printf("run %zu %s", 1 + (run < before ? run : run - before),
                                 run < before ? "before" : "after")
               : g_strdup(comparison->runs[run].recording->path);
}
