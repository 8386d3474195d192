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
    size_t runs[SIDES];
    double work[SIDES]; // Units of work in one run. Both 1 without --work.
    double least_effect;
    double limit; // From --fail-above, or NAN.
    unsigned top;
    bool per_second;        // The work is the length of each side's span of time.
    bool gates_total_only;  // No single row trips the gate.
    struct column quantity; // What is compared. All zeros for the cost.
    enum row_order order;
};

enum gate {
    GATE_NONE,
    GATE_PASSED,
    GATE_UNDECIDED,
    GATE_TRIPPED,
};

// The samples with a cost that one memory level served.
struct level_change {
    double shares[SIDES]; // Of all samples with a cost.
    double costs[SIDES];  // The mean, or NAN.
};

struct difference {
    const struct match *match; // NULL for the total.
    struct judgement judgement;
    struct part sides[SIDES];
    bool trips;

    // Each is NAN where it is not known.
    double count_change, latency_change; // Cost is count times latency.
    double p50[SIDES], p99[SIDES];       // Of the DC miss latency.
    double miss_rates[SIDES];            // Of timed loads, or NAN.
    struct level_change levels[LEVEL_UNKNOWN];
    enum level level;  // The level whose share grew most, or LEVEL_UNKNOWN.
    const char *cause; // Such as "slower misses", or NULL.
};

// A figure beside the total, which tells whether the total can be taken at its word.
struct cross_check {
    bool known, trips;
    struct judgement judgement;
};

struct comparison {
    struct comparison_request request;
    struct view_input *runs;
    const struct profile *model; // Of a run with no more figures of timed loads than any other.
    GPtrArray *matches;
    GPtrArray *rows; // Of struct difference, in the order to show.
    bool cut;
    unsigned verdicts[CHANGE_UNCHANGED + 1]; // Rows with each verdict, before --top.
    struct difference total;
    bool of_means;    // Compare the mean cost, since a hardware filter makes totals wrong.
    bool of_cpu_time; // The total is of undecoded CPU time, since there is more of that than cost.
    double deviation; // The relative standard deviation between runs, or NAN.
    struct cross_check cpu_time; // Of all the work, in ns.
    struct cross_check control;  // The cost of the images that have one build id in all runs.
    char *control_images;        // Their names, or NULL.
    char *moved;                 // A sentence if cost has moved between rows, or NULL.
    enum gate gate;
    char *gate_reason; // A sentence, or NULL.
    GPtrArray *notes;  // What was assumed, what the intervals cover, and maybe what is CPU time.
    GPtrArray *warnings;
};

static inline size_t comparison_run_count(const struct comparison *comparison)
{
    return comparison->request.runs[BEFORE] + comparison->request.runs[AFTER];
}
