#include "views/calls/output.h"

#include "base/text.h"
#include "views/summary.h"
#include "views/values.h"

#include <math.h>

#define JSON_DEPTH_MAX 400 // Parsers refuse much more.
#define CALL_LINES_SHOWN 3
#define CHAIN_END_ROWS 16 // What a table keeps of each end of a long chain of calls.

// The figures of the timed loads on a node's paths. A table has room for the first few.
static const char *const timed_columns[] = {"miss_rate",     "load_latency",   "page_walk", "loads",
                                            "miss_rate_low", "miss_rate_high", "bursts"};
#define TIMED_COLUMNS_SHOWN 2

static const struct tally *timed_row(const struct call_node *node)
{
    static const struct tally none;
    return node->timed ?: &none;
}

static double timed_value(const struct call_tree *tree, const struct call_node *node,
                          const char *name)
{
    return column_value(column_named(name), tree->profile, timed_row(node));
}

// Such as "book.c:57, 60, hash.h:9".
static char *lines_of_calls(const struct call_node *node)
{
    GString *text = g_string_new(NULL);
    const guint count = node->calls ? node->calls->len : 0;
    for (guint i = 0; i < MIN(count, CALL_LINES_SHOWN); i++) {
        const struct call_line *call = &g_array_index(node->calls, struct call_line, i);
        g_autofree char *file = g_path_get_basename(call->file);
        g_string_append(text, i ? ", " : "");
        if (!i || call->file != call[-1].file)
            g_string_append_printf(text, "%s:", file);
        g_string_append_printf(text, "%u", call->line);
    }
    if (count > CALL_LINES_SHOWN)
        g_string_append_printf(text, " and %u more", count - CALL_LINES_SHOWN);
    return g_string_free(text, false);
}

static GPtrArray *shown_children(const struct call_tree *tree, const struct call_node *node)
{
    GPtrArray *shown = g_ptr_array_new();
    for (guint i = 0; node->children && i < node->children->len; i++) {
        if (call_tree_shows(tree, node->children->pdata[i]))
            g_ptr_array_add(shown, node->children->pdata[i]);
    }
    return shown;
}

// The next link of a chain: the only child that shows, if it has about the node's cost. Else NULL.
static const struct call_node *next_in_chain(const struct call_tree *tree,
                                             const struct call_node *node)
{
    g_autoptr(GPtrArray) shown = shown_children(tree, node);
    const struct call_node *next = shown->len == 1 ? shown->pdata[0] : NULL;
    return next && call_tree_is_small(tree, node->total[AFTER] - next->total[AFTER]) ? next : NULL;
}

// If a long chain goes on below `node`, as in deep recursion, one row stands for all but its end.
// Returns the node whose children come next.
static const struct call_node *skip_chain(struct grid *grid, const struct call_tree *tree,
                                          const struct call_node *node, const char *indent)
{
    unsigned length = 0;
    for (const struct call_node *each = node; (each = next_in_chain(tree, each));)
        length++;
    if (length <= 2 * CHAIN_END_ROWS)
        return node;
    grid_take_remark(grid, g_strdup_printf("%s[%u more frames]", indent, length - CHAIN_END_ROWS));
    for (; length > CHAIN_END_ROWS; length--)
        node = next_in_chain(tree, node);
    return node;
}

// Indents only where a node has several children, so that a deep chain stays narrow. `chain` counts
// the rows of the chain that ends in `parent`.
static void add_rows(struct grid *grid, const struct call_tree *tree,
                     const struct call_node *parent, const char *indent, unsigned chain)
{
    if (tree->request.top && chain == CHAIN_END_ROWS)
        parent = skip_chain(grid, tree, parent, indent);
    const bool ascii = grid->style->ascii, top = parent == tree->root;
    g_autoptr(GPtrArray) shown = shown_children(tree, parent);
    for (guint i = 0; i < shown->len; i++) {
        const struct call_node *node = shown->pdata[i];
        const bool forks = !top && shown->len > 1, last = i + 1 == shown->len;
        const char *branch = !forks ? "" : ascii ? "+- " : last ? "└─ " : "├─ ";
        grid_take_cell(
            grid, g_strconcat(indent, branch, node->name, node->inlined ? " (inlined)" : "", NULL));
        grid_take_cell(grid, lines_of_calls(node));
        const double shares[] = {node->self[AFTER] / tree->root->total[AFTER],
                                 node->total[AFTER] / tree->root->total[AFTER]};
        for (size_t k = 0; k < G_N_ELEMENTS(shares); k++)
            grid_take_figure(grid, style_percent(shares[k]), shares[k]);
        grid_take_cell(grid, summary_figure(node->total[AFTER], tree->request.metric.measure->kind,
                                            &tree->profile->traits));
        for (size_t k = 0; tree->has_timed_loads && k < TIMED_COLUMNS_SHOWN; k++)
            summary_add_figure(grid, column_named(timed_columns[k]), tree->profile,
                               timed_row(node));
        g_autofree char *deeper = g_strconcat(indent,
                                              top      ? "  "
                                              : !forks ? ""
                                              : last   ? "   "
                                              : ascii  ? "|  "
                                                       : "│  ",
                                              NULL);
        add_rows(grid, tree, node, deeper,
                 shown->len == 1 && next_in_chain(tree, parent) ? chain + 1 : 1);
    }
}

struct grid *calls_grid(const struct call_tree *tree, const struct style *style)
{
    struct grid *grid = grid_create(style);
    g_autofree char *heading = column_heading(tree->request.metric, tree->profile, false);
    grid_add_columns(grid, (const char *[]){"Function", "Line of Call", "Self", "Total", heading},
                     2, 5);
    for (size_t k = 0; tree->has_timed_loads && k < TIMED_COLUMNS_SHOWN; k++)
        summary_add_column(grid, column_named(timed_columns[k]), tree->profile, false);
    add_rows(grid, tree, tree->root, "", 0);
    grid_fold_names(grid);
    return grid;
}

static json_t *json_of_calls(const struct call_node *node)
{
    json_t *calls = json_array();
    for (guint i = 0; node->calls && i < node->calls->len; i++) {
        const struct call_line *call = &g_array_index(node->calls, struct call_line, i);
        json_array_append_new(calls,
                              json_pack("{so sI sf}", "file", text_to_json(call->file), "line",
                                        (json_int_t)call->line, "total", call->total));
    }
    return calls;
}

static json_t *json_of_children(const struct call_tree *tree, const struct call_node *parent,
                                unsigned depth)
{
    json_t *children = json_array();
    g_autoptr(GPtrArray) shown = shown_children(tree, parent);
    for (guint i = 0; depth < JSON_DEPTH_MAX && i < shown->len; i++) {
        const struct call_node *node = shown->pdata[i];
        json_t *child =
            json_pack("{so so sb sf sf so so}", "function", text_to_json(node->name), "image",
                      text_to_json(node->image), "inlined", node->inlined, "self",
                      node->self[AFTER], "total", node->total[AFTER], "calls", json_of_calls(node),
                      "children", json_of_children(tree, node, depth + 1));
        for (size_t k = 0; tree->has_timed_loads && k < G_N_ELEMENTS(timed_columns); k++)
            fields_set(child, timed_columns[k],
                       json_figure(timed_value(tree, node, timed_columns[k]),
                                   column_named(timed_columns[k]).measure->kind));
        json_array_append_new(children, child);
    }
    return children;
}

json_t *calls_json(const struct call_tree *tree)
{
    return json_pack("{ss ss so}", "direction",
                     tree->request.direction == CALLERS ? "callers" : "callees", "metric",
                     tree->request.metric.measure->name, "roots",
                     json_of_children(tree, tree->root, 0));
}

// Folded stacks need integers. Rounding the running `sum`, not each value, keeps the total right.
static void fold_children(GString *out, const struct call_node *parent, GString *stack, double *sum)
{
    const size_t length = stack->len;
    for (guint i = 0; parent->children && i < parent->children->len; i++) {
        const struct call_node *node = parent->children->pdata[i];
        g_autofree char *name = g_strdelimit(text_printable(node->name, false), ";", ':');
        g_string_append(g_string_append(stack, length ? ";" : ""), name);
        if (node->self[AFTER] > 0)
            g_string_append_printf(out, "%s %.0f\n", stack->str,
                                   round(*sum + node->self[AFTER]) - round(*sum));
        *sum += node->self[AFTER];
        fold_children(out, node, stack, sum);
        g_string_truncate(stack, length);
    }
}

void calls_fold(GString *out, const struct call_tree *tree)
{
    g_autoptr(GString) stack = g_string_new(tree->synthetic ? "[synthetic]" : "");
    fold_children(out, tree->root, stack, &(double){0});
}

static char *figures_of(const struct call_tree *tree, const struct call_node *node)
{
    g_autofree char *value = summary_figure(node->total[AFTER], tree->request.metric.measure->kind,
                                            &tree->profile->traits);
    g_autofree char *share = style_percent(node->total[AFTER] / tree->root->total[AFTER]);
    GString *text = g_string_new(NULL);
    g_string_append_printf(text, "%s, %s", value, share);
    if (node->latencies)
        g_string_append_printf(text, ", mean latency %.0f %s",
                               node->latency / (double)node->latencies,
                               traits_latency_unit(&tree->profile->traits));
    if (node->timed && !isnan(timed_value(tree, node, "miss_rate"))) {
        g_autofree char *rate = style_percent(timed_value(tree, node, "miss_rate")),
                        *interval = summary_interval(tree->profile, node->timed);
        g_string_append_printf(text, ", miss rate %s%s%s", rate, interval ? " " : "",
                               interval ?: "");
    }
    if (tree->compares && node->total[BEFORE] > 0)
        g_string_append_printf(text, ", %+.1f%%",
                               100 * (node->total[AFTER] / node->total[BEFORE] - 1));
    else if (tree->compares)
        g_string_append(text, ", new");
    return g_string_free(text, false);
}

// `caller` is NULL for the root.
static void add_frames(GArray *frames, const struct call_tree *tree, const struct call_node *node,
                       const struct call_node *caller, unsigned level)
{
    const bool same_samples = caller && caller->children->len == 1 &&
                              caller->self[BEFORE] + caller->self[AFTER] == 0 &&
                              caller->latencies == node->latencies;
    const double ratio =
        node->total[BEFORE] > 0 ? node->total[AFTER] / node->total[BEFORE] : INFINITY;
    const double latency = node->latencies ? node->latency / (double)node->latencies : NAN;
    const struct flame_frame frame = {node->name,
                                      node->image,
                                      node->inlined,
                                      same_samples ? NULL : figures_of(tree, node),
                                      level,
                                      node->total[AFTER],
                                      tree->compares ? ratio : latency};
    g_array_append_val(frames, frame);
    for (guint i = 0; node->children && i < node->children->len; i++)
        add_frames(frames, tree, node->children->pdata[i], node, level + 1);
}

struct flame *calls_flame(const struct call_tree *tree)
{
    struct flame *flame = g_new(struct flame, 1);
    *flame = (struct flame){
        g_strdelimit(column_heading(tree->request.metric, tree->profile, false), "\n", ' '),
        tree->root->latencies ? traits_latency_unit(&tree->profile->traits) : NULL,
        tree->compares,
        tree->synthetic,
        profile_timed(tree->profile) && !tree->has_timed_loads,
        g_array_new(false, false, sizeof(struct flame_frame))};
    add_frames(flame->frames, tree, tree->root, NULL, 0);
    return flame;
}
