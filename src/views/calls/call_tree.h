// Call paths by the names of their frames, inlined ones too.
#pragma once

#include "query/column.h"
#include "views/diff/identity.h"
#include "views/diff/statistics.h"

#define FLAME_FLOOR 0.0002 // A quarter of a pixel.

enum direction {
    DIRECTION_NONE,
    CALLEES, // The outermost frames are at the top.
    CALLERS, // The sampled functions are.
};

struct call_tree_request {
    enum direction direction;
    struct column metric; // One that adds up.
    unsigned top;         // Of CALLERS: how many sampled functions. 0 for all.
    bool no_inlines;
    double floor;       // A sampled function with less than this share shows no inlined frames.
    double work[SIDES]; // Of a comparison.
    bool call_lines;    // Find the `calls` of each node.
};

// A source line that makes a call.
struct call_line {
    const char *file;
    uint32_t line;
    double total;
};

struct call_node {
    const char *name, *image;
    bool inlined;
    double self[SIDES], total[SIDES]; // Without a comparison, all is AFTER.
    double latency;                   // The weighted sum over the samples in `total`.
    uint64_t latencies;               // The sum of their weights.
    struct tally *timed; // A row with only the timed loads of those paths, or NULL if it has none.
    GPtrArray *children; // The largest first, or NULL.
    // Of struct call_line, the largest first, or NULL: where the call between it and its parent is
    // made. That is in the parent for CALLEES, and in the node itself for CALLERS.
    GArray *calls;
};

struct call_tree {
    struct call_tree_request request;
    const struct profile *profile; // Of the last run.
    bool compares, synthetic;
    bool has_timed_loads; // The recording has them, with their call chains.
    struct call_node *root;
    GPtrArray *nodes;
    GStringChunk *strings;
};

// Of one run, or of one before and one after. Their sessions keep paths.
struct call_tree *call_tree_create(const struct view_input *runs, size_t count,
                                   const struct call_tree_request *request);
void call_tree_destroy(struct call_tree *tree);
DEFINE_CLEANUP(call_tree)

// Without a name it is the cost, or where nothing has one the samples. A latency stands for its
// sum.
bool call_tree_choose_metric(const char *name, const struct profile *profile, struct column *metric,
                             GError **error);

// Whether an amount of the tree's metric is under 0.5% of the whole.
bool call_tree_is_small(const struct call_tree *tree, double amount);

// With a `top`, small branches are left out. Without, only small ones that hold no sample's path.
bool call_tree_shows(const struct call_tree *tree, const struct call_node *node);
