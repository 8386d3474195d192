#include "views/layout/conflicts.h"

#include "views/sharing/sharing.h"

#include <math.h>

#define USE_SAMPLES_MIN 3

// One thread's use of one member, in one cache line.
struct use {
    uint32_t tid, member;
    uint64_t lowest, highest; // Where the object may begin. In an array, the index is not known.
    uint32_t samples, writes;
    double cost;
    bool has_conflict;
};

static bool in_one_object(const struct use *a, const struct use *b)
{
    return a->lowest <= b->highest && b->lowest <= a->highest;
}

static void add_use(GArray *uses, struct use use)
{
    for (guint i = 0; i < uses->len; i++) {
        struct use *known = &g_array_index(uses, struct use, i);
        if (known->tid == use.tid && known->member == use.member && in_one_object(known, &use)) {
            known->samples += use.samples;
            known->writes += use.writes;
            known->cost += use.cost;
            return;
        }
    }
    g_array_append_val(uses, use);
}

static GArray *uses_of(struct resolver *resolver, const struct type_usage *usage,
                       const struct contended_line *line)
{
    GArray *uses = g_array_new(false, false, sizeof(struct use));
    for (guint i = 0; i < line->line_accesses->len; i++) {
        const struct line_access *line_access = line->line_accesses->pdata[i];
        if (!g_hash_table_contains(usage->sites, &line_access->site))
            continue;
        const struct typed_access *access = resolver_access(resolver, line_access->site);
        const struct layout_member *member = layout_member_of(usage->layout, access);
        if (!member || !member->size)
            continue;
        const uint64_t start = line_access->place.address - access->offset;
        const uint64_t slack = strchr(access->member, '[') ? member->size - 1 : 0;
        add_use(uses, (struct use){line_access->tid, (uint32_t)(member - usage->layout->members),
                                   start - MIN(slack, start), start, line_access->samples,
                                   line_access->writes, line_access->cost});
    }
    for (guint i = uses->len; i--;) {
        if (g_array_index(uses, struct use, i).samples < USE_SAMPLES_MIN)
            g_array_remove_index(uses, i);
    }
    return uses;
}

// Gives the written members groups. Those that one thread writes in one object, such as a lock and
// what it guards, get the same.
static void group_writes(const GArray *uses, struct constraint *constraints, uint32_t count)
{
    const struct use *all = (const void *)uses->data;
    for (guint k = 0; k < uses->len; k++) {
        const struct use *a = &all[k];
        if (!a->writes)
            continue;
        constraints[a->member] =
            (struct constraint){HEAT_HOT, constraints[a->member].group ?: a->member + 1, true};
        for (const struct use *b = all; b < a; b++) {
            const uint32_t from = constraints[a->member].group, to = constraints[b->member].group;
            if (!b->writes || a->tid != b->tid || !in_one_object(a, b) || from == to)
                continue;
            for (uint32_t i = 0; i < count; i++)
                constraints[i].group = constraints[i].group == from ? to : constraints[i].group;
        }
    }
}

static void add_pair(GArray *pairs, struct member_conflict pair)
{
    for (guint i = 0; i < pairs->len; i++) {
        const struct member_conflict *known = &g_array_index(pairs, struct member_conflict, i);
        if ((known->written == pair.written && known->other == pair.other) ||
            (known->written == pair.other && known->other == pair.written))
            return;
    }
    g_array_append_val(pairs, pair);
}

// Returns the cost of the uses that have a conflict.
static double pair_uses(GArray *uses, struct constraint *constraints, GArray *pairs)
{
    struct use *all = (void *)uses->data;
    for (guint i = 0; i < uses->len; i++) {
        struct use *a = &all[i];
        for (struct use *b = all; a->writes && b < all + uses->len; b++) {
            if (a->tid == b->tid || !in_one_object(a, b) ||
                constraints[a->member].group == constraints[b->member].group)
                continue;
            add_pair(pairs, (struct member_conflict){a->member, b->member});
            constraints[b->member].heat = HEAT_HOT;
            a->has_conflict = b->has_conflict = true;
        }
    }
    double cost = 0;
    for (guint i = 0; i < uses->len; i++)
        cost += all[i].has_conflict ? all[i].cost : 0;
    return cost;
}

// Whether another thread uses the line for something outside this object, and one of them writes.
static bool has_neighbour(const struct contended_line *line, const struct use *use, uint64_t size)
{
    for (guint i = 0; !line->is_true_sharing && i < line->line_accesses->len; i++) {
        const struct line_access *other = line->line_accesses->pdata[i];
        if (other->tid != use->tid && (use->writes || other->writes) &&
            other->samples >= USE_SAMPLES_MIN &&
            (other->place.address < use->lowest || other->place.address >= use->highest + size))
            return true;
    }
    return false;
}

struct conflicts conflicts_find(struct resolver *resolver, const struct profile *profile,
                                const struct type_usage *usage, const GArray *lines,
                                struct constraint *constraints)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (guint i = 0; lines && i < lines->len; i++) {
        g_ptr_array_add(all,
                        uses_of(resolver, usage, &g_array_index(lines, struct contended_line, i)));
        group_writes(all->pdata[i], constraints, usage->layout->count);
    }
    struct conflicts conflicts = {g_array_new(false, false, sizeof(struct member_conflict))};
    const double total = fmax(wide_value(profile->total.sums.weighted_cost), 1);
    for (guint i = 0; lines && i < lines->len; i++) {
        GArray *uses = all->pdata[i];
        conflicts.of_pairs += pair_uses(uses, constraints, conflicts.pairs) / total;
        for (guint k = 0; k < uses->len; k++) {
            const struct use *use = &g_array_index(uses, struct use, k);
            conflicts.of_all += use->cost / total;
            if (has_neighbour(&g_array_index(lines, struct contended_line, i), use,
                              usage->layout->size))
                conflicts.of_neighbours += use->cost / total;
        }
    }
    return conflicts;
}
