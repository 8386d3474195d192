#include "views/calls/call_tree.h"

#include <math.h>
#include <string.h>

#include "base/names.h"
#include "base/order.h"
#include "memlens/error.h"
#include "query/code_keys.h"
#include "views/caveats.h"
#include "views/input.h"

#define INLINE_DEPTH_MAX 32
#define SHOWN_SHARE 0.005

struct label {
    const char *name, *image;
    bool inlined;
    // While the tree is built, a function has a node for each line that calls it.
    struct call_line call;
};

struct builder {
    struct call_tree *tree;
    struct intern_table *steps; // A parent and a label. Its indices are those of the nodes.
    GArray *parents;            // Of uint32_t.
    GHashTable *names;          // Of functions, by their struct or by their frame's text.

    // Of one run.
    const struct catalog *catalog;
    enum side side;
    GArray *by_path; // Of uint32_t: the node of each path, or 0.
};

static void node_destroy(void *pointer)
{
    struct call_node *node = pointer;
    g_clear_pointer(&node->children, g_ptr_array_unref);
    g_clear_pointer(&node->calls, g_array_unref);
    if (node->timed)
        tally_clear(node->timed);
    g_free(node->timed);
    g_free(node);
}

static struct tally *timed_loads_of(struct call_node *node)
{
    return node->timed = node->timed ?: g_new0(struct tally, 1);
}

// `timed` may be NULL.
static void add_timed_loads(struct call_node *node, const struct tally *timed)
{
    if (timed)
        tally_merge(timed_loads_of(node), timed);
}

// Whether it has nothing of the tree's metric, as a path that only timed loads were on.
static bool is_empty(const struct call_node *node)
{
    return node->total[BEFORE] + node->total[AFTER] + node->self[AFTER] == 0;
}

static struct call_node *node_at(const struct builder *builder, uint32_t index)
{
    return builder->tree->nodes->pdata[index];
}

static void add_call(struct call_node *node, struct call_line call)
{
    if (!call.file)
        return;
    node->calls = node->calls ?: g_array_new(false, false, sizeof call);
    for (guint i = 0; i < node->calls->len; i++) {
        struct call_line *each = &g_array_index(node->calls, struct call_line, i);
        if (each->file == call.file && each->line == call.line) {
            each->total += call.total;
            return;
        }
    }
    g_array_append_val(node->calls, call);
}

// Gives `to` the line that calls `from`, which is a node of the tree as it was first built.
static void pass_call(struct call_node *to, const struct call_node *from, double total)
{
    if (from->calls && !is_empty(from)) {
        const struct call_line *call = &g_array_index(from->calls, struct call_line, 0);
        add_call(to, (struct call_line){call->file, call->line, total});
    }
}

static uint32_t child_of(struct builder *builder, uint32_t parent, struct label label)
{
    // Between builds, a function may be inlined in one only, and a program may be renamed.
    const bool loose = builder->tree->compares;
    const uint32_t index = intern_table_add(
        builder->steps, (uint64_t[]){(uint64_t)parent << 1 | (label.inlined && !loose),
                                     (uintptr_t)label.name, loose ? 0 : (uintptr_t)label.image,
                                     (uintptr_t)label.call.file, label.call.line});
    if (index == builder->tree->nodes->len) {
        g_ptr_array_add(builder->tree->nodes,
                        g_memdup2(&(struct call_node){label.name, label.image, label.inlined},
                                  sizeof(struct call_node)));
        g_array_append_val(builder->parents, parent);
        add_call(node_at(builder, index), label.call);
    }
    return index;
}

// `function` is NULL for an inlined one, which has only its `text`.
static const char *name_of(struct builder *builder, const struct function *function,
                           const char *text)
{
    const void *key = function ?: (const void *)text;
    const char *name = g_hash_table_lookup(builder->names, key);
    if (!name) {
        g_autofree char *own = function ? key_describe_function(function) : g_strdup(text);
        g_autofree char *folded = builder->tree->compares ? name_without_suffix(own) : NULL;
        name = g_string_chunk_insert_const(builder->tree->strings, folded ?: own);
        g_hash_table_insert(builder->names, UNCONST(key), UNCONST(name));
    }
    return name;
}

// `frame` may be NULL.
static struct call_line call_at(const struct builder *builder, const struct frame *frame)
{
    if (!frame || !frame->line || !builder->tree->request.call_lines)
        return (struct call_line){0};
    return (struct call_line){g_string_chunk_insert_const(builder->tree->strings, frame->file),
                              frame->line};
}

// The innermost call of a path.
static struct call_line last_call(const struct builder *builder, uint32_t path)
{
    const struct catalog *catalog = builder->catalog;
    const struct location *location =
        path && builder->tree->request.call_lines
            ? resolver_location(catalog->resolver, callchains_site(catalog->callchains, path))
            : NULL;
    return call_at(builder, innermost_frame(location));
}

static uint32_t enter_path(struct builder *builder, uint32_t path);

// The node of a site that `path` leads to.
static uint32_t enter_site(struct builder *builder, uint32_t path, struct site site, bool inlines)
{
    uint32_t node = enter_path(builder, path);
    struct resolver *resolver = builder->catalog->resolver;
    const char *image = g_string_chunk_insert_const(builder->tree->strings, site.image->name);
    node = child_of(builder, node,
                    (struct label){name_of(builder, resolver_function(resolver, site), NULL), image,
                                   false, last_call(builder, path)});
    const struct location *location = inlines ? resolver_location(resolver, site) : NULL;
    for (uint32_t i = 1; location && i < MIN(location->depth, INLINE_DEPTH_MAX); i++)
        node = child_of(
            builder, node,
            (struct label){name_of(builder, NULL, location->frames[i].function ?: "[inlined]"),
                           image, true, call_at(builder, &location->frames[i - 1])});
    return node;
}

static uint32_t enter_path(struct builder *builder, uint32_t path)
{
    if (path >= builder->by_path->len)
        g_array_set_size(builder->by_path, path + 1);
    struct callchains *paths = builder->catalog->callchains;
    if (path && !g_array_index(builder->by_path, uint32_t, path)) {
        const uint32_t node =
            enter_site(builder, callchains_outer(paths, path), callchains_site(paths, path),
                       !builder->tree->request.no_inlines);
        g_array_index(builder->by_path, uint32_t, path) = node;
    }
    return g_array_index(builder->by_path, uint32_t, path);
}

// For each cell, whether its inlined frames are worth finding. Those are asked for all at once.
static bool *choose_inlines(const struct builder *builder, const struct profile *profile)
{
    const struct catalog *catalog = builder->catalog;
    const uint32_t count = profile_cell_count(profile);
    bool *chosen = g_new0(bool, count + 1);
    if (builder->tree->request.no_inlines)
        return chosen;
    g_autoptr(intern_table_t) functions = intern_table_create(1);
    g_autofree uint32_t *function_of_cell = g_new0(uint32_t, count);
    g_autofree double *shares = g_new0(double, count); // By function.
    for (uint32_t i = 0; i < count; i++) {
        const struct cell *cell = profile_cell_at(profile, i);
        if (cell->hidden)
            continue;
        function_of_cell[i] = intern_table_add(
            functions, &(uint64_t){(uintptr_t)resolver_function(catalog->resolver, cell->site)});
        shares[function_of_cell[i]] += sums_share(cell_sampled_sums(cell), &profile->total.sums);
    }
    for (uint32_t i = 0; i < count; i++) {
        const struct cell *cell = profile_cell_at(profile, i);
        chosen[i] = !cell->hidden && cell->precision <= PRECISION_LINE &&
                    shares[function_of_cell[i]] >= builder->tree->request.floor;
        if (chosen[i])
            resolver_expect(catalog->resolver, cell->site);
    }
    for (uint32_t path = 1; path < callchains_count(catalog->callchains); path++)
        resolver_expect(catalog->resolver, callchains_site(catalog->callchains, path));
    return chosen;
}

static double mean_weight(const struct sums *sums)
{
    return sums->samples ? (double)sums->weight / sums->samples : 1;
}

// `period` is what the values are scaled to, or 0 to leave them as sampled.
static void add_run(struct builder *builder, const struct profile *profile, double period)
{
    const struct call_tree_request *request = &builder->tree->request;
    const bool of_cost = column_equal(request->metric, column_named("cost"));
    const double work =
        builder->tree->compares ? request->work[AFTER] / request->work[builder->side] : 1;
    g_autofree bool *inlines = choose_inlines(builder, profile);
    const uint32_t count = builder->tree->has_timed_loads && builder->side == AFTER
                               ? profile_cell_count(profile)
                               : cells_count(profile->cells);
    for (uint32_t i = 0; i < count; i++) {
        const struct cell *cell = profile_cell_at(profile, i);
        const double value = fmax(column_of_cell(request->metric, profile, cell), 0);
        if (cell->hidden || (value == 0 && cell->kind == PROFILE_SAMPLED))
            continue;
        struct call_node *node = node_at(
            builder, enter_site(builder, profile_callchain(profile, cell), cell->site, inlines[i]));
        node->self[builder->side] +=
            work * (period == 0 ? value
                    : of_cost   ? wide_value(cell->tally.sums.weighted_cost) / period
                                : value * mean_weight(&cell->tally.sums) / period);
        struct wide latency = {0};
        if (builder->side == AFTER && cell->kind == profile_of_metrics(profile)->traits.kind)
            packed_tally_sum_metric(&cell->tally, profile->traits.latency, &latency,
                                    &node->latencies);
        node->latency += wide_value(latency);
        if (cell->kind != PROFILE_SAMPLED)
            tally_add_cell(timed_loads_of(node), cell);
    }
}

static int larger_first(const void *left, const void *right)
{
    const struct call_node *a = *(struct call_node *const *)left,
                           *b = *(struct call_node *const *)right;
    return ORDER(b->total[AFTER], a->total[AFTER]) ?: strcmp(a->name, b->name);
}

static int costlier_itself_first(const void *left, const void *right)
{
    const struct call_node *a = *(struct call_node *const *)left,
                           *b = *(struct call_node *const *)right;
    return ORDER(b->self[AFTER], a->self[AFTER]) ?: larger_first(left, right);
}

static int larger_call_first(const void *left, const void *right)
{
    const struct call_line *a = left, *b = right;
    return ORDER(b->total, a->total) ?: strcmp(a->file, b->file) ?: ORDER(a->line, b->line);
}

// Gives each node the timed loads of all that it calls.
static void sum_timed_loads(const struct builder *builder)
{
    for (guint i = builder->tree->nodes->len; --i > 0;)
        add_timed_loads(node_at(builder, g_array_index(builder->parents, uint32_t, i)),
                        node_at(builder, i)->timed);
}

// Fills in each node's children, and with `sums` its total. A child comes after its parent among
// the nodes, so one pass from the end does it.
static void link_nodes(const struct builder *builder, bool sums)
{
    for (guint i = builder->tree->nodes->len; i-- > 0;) {
        struct call_node *node = node_at(builder, i),
                         *parent = node_at(builder, g_array_index(builder->parents, uint32_t, i));
        for (enum side side = BEFORE; sums && side < SIDES; side++) {
            node->total[side] += node->self[side];
            parent->total[side] += i ? node->total[side] : 0;
        }
        if (node->children)
            g_ptr_array_sort(node->children, sums ? larger_first : costlier_itself_first);
        if (node->calls)
            g_array_sort(node->calls, larger_call_first);
        if (!i)
            return;
        parent->latency += node->latency;
        parent->latencies += node->latencies;
        if (!is_empty(node))
            g_ptr_array_add(parent->children = parent->children ?: g_ptr_array_new(), node);
    }
}

static void begin_tree(struct builder *builder)
{
    builder->tree->nodes = g_ptr_array_new_with_free_func(node_destroy);
    builder->steps = intern_table_create(5);
    builder->parents = g_array_new(false, false, sizeof(uint32_t));
    builder->tree->root = node_at(builder, child_of(builder, 0, (struct label){"all", ""}));
}

static struct label label_of(const struct call_node *node)
{
    return (struct label){node->name, node->image, node->inlined};
}

// Makes one node of those that differ only in the line that calls them.
static void merge_calls(struct builder *builder)
{
    g_autoptr(GPtrArray) nodes = builder->tree->nodes;
    g_autoptr(GArray) parents = builder->parents;
    intern_table_destroy(builder->steps);
    begin_tree(builder);
    g_autofree uint32_t *merged = g_new0(uint32_t, nodes->len);
    for (guint i = 1; i < nodes->len; i++) {
        const struct call_node *from = nodes->pdata[i];
        merged[i] = child_of(builder, merged[g_array_index(parents, uint32_t, i)], label_of(from));
        node_at(builder, merged[i])->self[AFTER] += from->self[AFTER];
        add_timed_loads(node_at(builder, merged[i]), from->timed);
        pass_call(node_at(builder, merged[i]), from, from->total[AFTER]);
    }
    link_nodes(builder, true);
}

// Goes up from one call of a function in the tree of callees, and so down in the tree of callers.
struct climber {
    uint32_t from, to;
    double self, total;
    const struct tally *timed; // Of the same paths as `total`, or NULL.
};

// All go a step at a time, so that they can stop in branches that are too small to show.
static void climb(struct builder *builder, GArray *climbers, const GPtrArray *nodes,
                  const uint32_t *above)
{
    for (guint kept = 0; climbers->len; g_array_set_size(climbers, kept)) {
        struct climber *all = &g_array_index(climbers, struct climber, 0);
        kept = 0;
        for (guint i = 0; i < climbers->len; i++) {
            if (above[all[i].from] && call_tree_shows(builder->tree, node_at(builder, all[i].to)))
                all[kept++] = all[i];
        }
        for (struct climber *each = all; each < all + kept; each++) {
            const struct call_node *callee = nodes->pdata[each->from];
            each->from = above[each->from];
            each->to = child_of(builder, each->to, label_of(nodes->pdata[each->from]));
            node_at(builder, each->to)->self[AFTER] += each->self;
            node_at(builder, each->to)->total[AFTER] += each->total;
            add_timed_loads(node_at(builder, each->to), each->timed);
            pass_call(node_at(builder, each->to), callee, each->total);
        }
    }
}

// Turns a tree of callees into one of the callers of the costliest functions. A function that is on
// a path twice counts once, by its outermost call, except for what was sampled in itself.
static void invert(struct builder *builder)
{
    g_autoptr(GPtrArray) nodes = builder->tree->nodes;
    g_autoptr(GArray) parents = builder->parents;
    const uint32_t *above = (const void *)parents->data;
    intern_table_destroy(builder->steps);
    begin_tree(builder);
    builder->tree->root->total[AFTER] = ((const struct call_node *)nodes->pdata[0])->total[AFTER];
    g_autofree uint32_t *tops = g_new0(uint32_t, nodes->len);
    for (guint i = 1; i < nodes->len; i++) {
        tops[i] = child_of(builder, 0, label_of(nodes->pdata[i]));
        node_at(builder, tops[i])->self[AFTER] +=
            ((const struct call_node *)nodes->pdata[i])->self[AFTER];
    }
    g_autoptr(GPtrArray) ranked = g_ptr_array_copy(builder->tree->nodes, NULL, NULL);
    g_ptr_array_set_free_func(ranked, NULL);
    g_ptr_array_sort(ranked, costlier_itself_first);
    const unsigned top = builder->tree->request.top;
    g_autoptr(GArray) climbers = g_array_new(false, false, sizeof(struct climber));
    const double least = top && top < ranked->len
                             ? ((const struct call_node *)ranked->pdata[top - 1])->self[AFTER]
                             : 0;
    for (guint i = 1; i < nodes->len; i++) {
        const struct call_node *node = nodes->pdata[i];
        struct call_node *function = node_at(builder, tops[i]);
        if (function->self[AFTER] == 0 || function->self[AFTER] < least)
            continue;
        bool outermost = true;
        for (uint32_t each = above[i]; outermost && each; each = above[each])
            outermost = tops[each] != tops[i];
        const double total = outermost ? node->total[AFTER] : 0;
        const struct tally *timed = outermost ? node->timed : NULL;
        function->total[AFTER] += total;
        add_timed_loads(function, timed);
        g_array_append_val(climbers,
                           ((struct climber){i, tops[i], node->self[AFTER], total, timed}));
    }
    climb(builder, climbers, nodes, above);
    link_nodes(builder, false);
    GPtrArray *shown = builder->tree->root->children;
    while (shown && shown->len &&
           ((top && shown->len > top) ||
            ((const struct call_node *)shown->pdata[shown->len - 1])->self[AFTER] == 0))
        g_ptr_array_remove_index(shown, shown->len - 1);
}

static bool timed_loads_have_chains(const struct profile *profile)
{
    return profile_timed(profile) && profile_has_chains(profile_timed(profile));
}

struct call_tree *call_tree_create(const struct view_input *runs, size_t count,
                                   const struct call_tree_request *request)
{
    const struct profile *last = runs[count - 1].profile;
    struct call_tree *tree = g_new(struct call_tree, 1);
    *tree = (struct call_tree){*request,
                               last,
                               count > 1,
                               view_inputs_are_synthetic(runs, count),
                               timed_loads_have_chains(last),
                               .strings = g_string_chunk_new(1 << 16)};
    g_autoptr(GHashTable) names = g_hash_table_new(NULL, NULL);
    struct builder builder = {tree, .names = names};
    begin_tree(&builder);
    const bool weighted = count > 1 || caveats_periods_differ(last);
    const double period = last->total.sums.cost ? wide_value(last->total.sums.weighted_cost) /
                                                      (double)last->total.sums.cost
                                                : mean_weight(&last->total.sums);
    for (size_t run = 0; run < count; run++) {
        g_autoptr(GArray) by_path = g_array_new(false, true, sizeof(uint32_t));
        builder.by_path = by_path;
        builder.catalog = runs[run].catalog;
        builder.side = run + 1 < count ? BEFORE : AFTER;
        add_run(&builder, runs[run].profile, weighted ? period : 0);
    }
    sum_timed_loads(&builder);
    link_nodes(&builder, true);
    if (request->direction == CALLERS)
        invert(&builder);
    else if (request->call_lines)
        merge_calls(&builder);
    intern_table_destroy(builder.steps);
    g_array_unref(builder.parents);
    return tree;
}

void call_tree_destroy(struct call_tree *tree)
{
    g_ptr_array_unref(tree->nodes);
    g_string_chunk_free(tree->strings);
    g_free(tree);
}

bool call_tree_choose_metric(const char *name, const struct profile *profile, struct column *metric,
                             GError **error)
{
    const char *without_cost =
        profile_cpu_time(profile, &profile->total.sums) ? "cpu_time" : "samples";
    if (!column_parse(name ?: profile->total.sums.cost ? "cost" : without_cost, metric, error))
        return false;
    if (metric->measure->kind == FIGURE_MEAN && metric->measure->of_metric)
        *metric = column_of(metric->metric, "sum");
    if (!metric->measure->additive || metric->measure->kind == FIGURE_FRACTION)
        return FAIL(error, ERROR_USAGE,
                    "%s does not add up along a path\n  choose a cost, a count or a sum", name);
    if (column_is_of_timed_loads(*metric, profile) && column_possible(*metric, profile) &&
        !timed_loads_have_chains(profile))
        return FAIL(error, ERROR_FORMAT,
                    "%s is of timed loads, which have no call chains in this recording\n"
                    "  record with -g, or see it for each function: memlens report --by function",
                    name);
    return column_possible(*metric, profile) ||
           FAIL(error, ERROR_FORMAT, "this recording does not measure %s", name);
}

bool call_tree_is_small(const struct call_tree *tree, double amount)
{
    return amount < SHOWN_SHARE * tree->root->total[AFTER];
}

bool call_tree_shows(const struct call_tree *tree, const struct call_node *node)
{
    // A tree of callers has a sample's path under the sampled function, with its cost as `self`.
    // To repeat it under each function on the path would take the square of its depth in rows.
    if (!tree->request.top && (tree->request.direction == CALLEES || node->self[AFTER] > 0))
        return true;
    return !call_tree_is_small(tree, fmax(node->self[AFTER], node->total[AFTER]));
}
