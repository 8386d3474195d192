#include "query/ranking.h"

#include "base/names.h"
#include "base/order.h"
#include "query/accesses.h"
#include "query/code_keys.h"

#include <math.h>

#define EXPECTED_CELLS 8192 // At most, at a time, so that progress shows.
#define NO_CELL UINT32_MAX
#define NO_LINK 0
#define MEMBER_SHARE_MIN 0.01

// Cells whose rows no other group adds to: those of one function, or else all.
struct group {
    uint32_t first, last, count; // Its cells are linked through `next`.
    double bound;                // No row of it ranks higher.
};

// A row before it is known to be shown. Only those that are get a whole tally.
struct candidate {
    struct sums sums;
    uint32_t last, costliest; // Its cells are linked from the last, through `next`.
    uint32_t links;           // The first of its struct link.
    bool covered; // A row with a mark shows its timed loads, so it needs no row for those alone.
    double rank, share;
};

// Joins a row such as "walk:12 (likely)" to the timed loads of "walk:12".
struct link {
    uint32_t cells; // The `last` of the row that has exactly that place.
    uint32_t next;
};

struct ranker {
    struct ranking *ranking;
    uint32_t *next; // By cell, as profile_cell_at() numbers them.
    GArray *groups, *candidates;
    GArray *links; // Index 0 is NO_LINK.
};

union row_key {
    struct key_value values[KEYS_MAX];
    uint64_t words[2 * KEYS_MAX];
};

static const struct cell *cell_at(const struct ranker *ranker, uint32_t index)
{
    return profile_cell_at(ranker->ranking->profile, index);
}

static void row_destroy(void *row)
{
    tally_clear(&((struct row *)row)->tally);
    g_free(((struct row *)row)->line_label);
    g_free(row);
}

static int compare_groups(const void *left, const void *right)
{
    return ORDER(((const struct group *)right)->bound, ((const struct group *)left)->bound);
}

// Ties go by cost, by samples, and then by the place of their code.
static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return ORDER(b->rank, a->rank) ?: ORDER(b->share, a->share) ?: ORDER(b->sums.samples, a->sums.samples) ?: ORDER(a->costliest, b->costliest);
}

// A line costs no more than its function. So with a group for each function, the lines of cheap
// functions need not be looked up, nor their cells merged.
static void make_groups(const struct ranker *ranker)
{
    const struct ranking *ranking = ranker->ranking;
    const struct ranking_request *request = &ranking->request;
    const bool split =
        keys_in_function(&request->keys) && request->top && request->sort.measure->additive;
    bool joins[PROFILE_KINDS] = {0};
    FOR_EACH_JOINED (each, ranking->profile)
        joins[each->traits.kind] = keys_can_join(&request->keys, ranking->profile, each);
    g_autoptr(intern_table_t) functions = intern_table_create(1);
    for (uint32_t i = 0, count = profile_cell_count(ranking->profile); i < count; i++) {
        const struct cell *cell = cell_at(ranker, i);
        if (cell->hidden || !joins[cell->kind] || (request->wants && !request->wants(cell)))
            continue;
        const uint64_t function =
            split ? word_of(resolver_function(ranking->catalog->resolver, cell->site)) : 0;
        const uint32_t index = intern_table_add(functions, &function);
        if (index == ranker->groups->len)
            g_array_append_val(ranker->groups, ((struct group){i, i}));
        struct group *group = &g_array_index(ranker->groups, struct group, index);
        ranker->next[group->last] = i;
        ranker->next[group->last = i] = NO_CELL;
        group->count++;
        if (split)
            group->bound += fmax(column_of_cell(request->sort, ranking->profile, cell), 0);
    }
    g_array_sort(ranker->groups, compare_groups);
}

static void expect_names(const struct ranker *ranker, uint32_t first)
{
    struct resolver *resolver = ranker->ranking->catalog->resolver;
    const struct keys *keys = &ranker->ranking->request.keys;
    const bool lines = keys_read_lines(keys), accesses = keys_read_accesses(keys);
    unsigned left = lines || accesses ? EXPECTED_CELLS : 0;
    for (uint32_t i = first; i != NO_CELL && left--; i = ranker->next[i]) {
        if (keys_read_lines_in(keys, ranker->ranking->catalog, cell_at(ranker, i)->site.image))
            resolver_expect(resolver, cell_at(ranker, i)->site);
        if (accesses)
            cell_expect_access(resolver, cell_at(ranker, i));
    }
}

static void find_values(const struct ranking *ranking, const struct cell *cell,
                        struct key_value *values)
{
    for (unsigned k = 0; k < ranking->request.keys.count; k++)
        values[k] =
            key_of_cell(ranking->request.keys.list[k], ranking->catalog, ranking->profile, cell);
}

static void add_cells(const struct ranker *ranker, const struct candidate *candidate,
                      struct tally *tally)
{
    for (uint32_t i = candidate->last; i != NO_CELL; i = ranker->next[i])
        tally_add_cell(tally, cell_at(ranker, i));
    const struct link *links = (const void *)ranker->links->data;
    for (uint32_t link = candidate->links; link != NO_LINK; link = links[link].next) {
        for (uint32_t i = links[link].cells; i != NO_CELL; i = ranker->next[i]) {
            if (cell_at(ranker, i)->kind != PROFILE_SAMPLED)
                tally_add_cell(tally, cell_at(ranker, i));
        }
    }
}

static void rank(const struct ranker *ranker, struct candidate *candidate)
{
    const struct profile *profile = ranker->ranking->profile;
    const struct column sort = ranker->ranking->request.sort;
    struct tally tally = {0};
    if (sort.measure->of_sums && !column_is_of_timed_loads(sort, profile))
        tally.sums = candidate->sums;
    else
        add_cells(ranker, candidate, &tally);
    const double value = column_value(sort, profile, &tally);
    candidate->rank = isnan(value) ? -1 : value;
    candidate->share = profile_share(profile, &candidate->sums);
    tally_clear(&tally);
}

static void add_link(const struct ranker *ranker, struct candidate *candidate, uint32_t cells)
{
    const struct link *links = (const void *)ranker->links->data;
    for (uint32_t link = candidate->links; link != NO_LINK; link = links[link].next) {
        if (links[link].cells == cells)
            return;
    }
    g_array_append_val(ranker->links, ((struct link){cells, candidate->links}));
    candidate->links = ranker->links->len - 1;
}

// A timed load is always at an exact instruction, so its key has no mark. This links each row to
// the rows that its samples would be in if their instructions were certain. `rows` has the keys of
// `candidates`.
static void link_places(const struct ranker *ranker, const struct intern_table *rows,
                        struct candidate *candidates)
{
    const struct ranking *ranking = ranker->ranking;
    const struct keys *keys = &ranking->request.keys;
    for (uint32_t own = 0; own < rows->count; own++) {
        for (uint32_t i = candidates[own].last; i != NO_CELL; i = ranker->next[i]) {
            const struct cell *cell = cell_at(ranker, i);
            if (cell->precision == PRECISION_INSTRUCTION || !cell_has_line(cell))
                continue;
            struct cell exact = *cell;
            exact.precision = PRECISION_INSTRUCTION;
            union row_key key;
            for (unsigned k = 0; k < keys->count; k++)
                key.values[k] = key_of_cell(keys->list[k], ranking->catalog, ranking->profile,
                                            keys->list[k]->in_function ? &exact : cell);
            const uint32_t other = intern_table_find(rows, key.words);
            if (other == INTERN_NONE || other == own)
                continue;
            add_link(ranker, &candidates[own], candidates[other].last);
            candidates[other].covered |= precision_mark(cell->precision) != NULL;
        }
    }
}

// Cells come in the order of their kinds, so `costliest` has the first kind that a row has. Loads
// that were timed with their page walk give no figure by themselves.
static bool needs_row(const struct ranker *ranker, const struct candidate *candidate)
{
    const enum profile_kind kind = cell_at(ranker, candidate->costliest)->kind;
    return kind == PROFILE_SAMPLED || (kind == PROFILE_TIMED && !candidate->covered);
}

static void add_candidates(const struct ranker *ranker, const struct group *group)
{
    const struct ranking *ranking = ranker->ranking;
    g_autoptr(intern_table_t) rows = intern_table_create(2 * ranking->request.keys.count);
    const guint first = ranker->candidates->len;
    const bool by_gain = ranking->request.sort.measure->needs == HAS_GAIN;
    for (uint32_t i = group->first, done = 0, next; i != NO_CELL; i = next, done++) {
        const struct cell *cell = cell_at(ranker, i);
        if (done % EXPECTED_CELLS == 0)
            expect_names(ranker, i);
        if (done % EXPECTED_CELLS == 0 && done)
            progress_show(ranking->catalog->progress, "Naming", done, group->count);
        union row_key key;
        find_values(ranking, cell, key.values);
        const guint index = first + intern_table_add(rows, key.words);
        if (index == ranker->candidates->len)
            g_array_append_val(ranker->candidates,
                               ((struct candidate){.last = NO_CELL, .costliest = i}));
        struct candidate *candidate = &g_array_index(ranker->candidates, struct candidate, index);
        next = ranker->next[i];
        ranker->next[i] = candidate->last;
        candidate->last = i;
        sums_merge(&candidate->sums, cell_sampled_sums(cell));
        const struct sums *own = &cell->tally.sums,
                          *most = &cell_at(ranker, candidate->costliest)->tally.sums;
        if (by_gain && own->gain != most->gain ? own->gain > most->gain : own->cost > most->cost)
            candidate->costliest = i;
    }
    struct candidate *added = &g_array_index(ranker->candidates, struct candidate, first);
    if (profile_timed(ranking->profile))
        link_places(ranker, rows, added);
    guint kept = 0;
    for (uint32_t i = 0; i < rows->count; i++) {
        if (!needs_row(ranker, &added[i]))
            continue;
        added[kept] = added[i];
        rank(ranker, &added[kept++]);
    }
    g_array_set_size(ranker->candidates, first + kept);
}

static void sort_and_cut(const struct ranker *ranker)
{
    const unsigned top = ranker->ranking->request.top;
    g_array_sort(ranker->candidates, compare_candidates);
    if (top && ranker->candidates->len > top) {
        g_array_set_size(ranker->candidates, top);
        ranker->ranking->cut = true;
    }
}

static void choose_candidates(const struct ranker *ranker)
{
    const struct ranking_request *request = &ranker->ranking->request;
    const struct group *groups = (const void *)ranker->groups->data;
    const guint count = ranker->groups->len;
    double bar = request->floor > 0 ? request->floor : -1;
    // The margin covers rounding in the sum that made the bound.
    for (guint i = 0, expected = 0;
         i < count && (count == 1 || groups[i].bound * (1 + 1e-9) >= bar); i++) {
        // Looking ahead keeps the DWARF helpers busy, and wastes a quarter at most.
        if (expected == i)
            progress_show(ranker->ranking->catalog->progress, "Naming", i, count);
        for (const guint end = expected == i ? MIN(i + i / 4 + 4, count) : 0; expected < end;
             expected++)
            expect_names(ranker, groups[expected].first);
        add_candidates(ranker, &groups[i]);
        if (request->top && ranker->candidates->len > request->top + request->top / 8) {
            sort_and_cut(ranker);
            bar = g_array_index(ranker->candidates, struct candidate, request->top - 1).rank;
        }
    }
    sort_and_cut(ranker);
}

// What a cell adds to its row: its cost, or in a row without one, such as of stores, its samples.
static double part_of_row(const struct sums *part, const struct row *row)
{
    return row->tally.sums.cost ? wide_value(part->weighted_cost) : (double)part->weight;
}

// A row without a cost may have only timed loads, so there they count like samples.
static double part_of_cell(const struct cell *cell, const struct row *row)
{
    return cell->kind == PROFILE_TIMED_WITH_WALK ? 0 : part_of_row(&cell->tally.sums, row);
}

// A majority vote in two passes (Boyer and Moore). The first finds the only member that can have
// over half, and the second counts.
static void name_member(const struct ranker *ranker, const struct candidate *candidate,
                        struct row *row)
{
    struct ranking *ranking = ranker->ranking;
    const char *leader = NULL;
    double lead = 0, votes = 0;
    for (unsigned pass = 0; pass < 2; pass++) {
        for (uint32_t i = candidate->last; i != NO_CELL; i = ranker->next[i]) {
            const struct cell *cell = cell_at(ranker, i);
            const double part = part_of_cell(cell, row);
            if (part <= 0)
                continue;
            const struct typed_access *access = cell_access(ranking->catalog->resolver, cell);
            if (pass) {
                votes += access->member == leader ? part : 0;
                ranking->untyped[access->untyped] +=
                    profile_share(ranking->profile, cell_sampled_sums(cell));
            } else if ((lead += access->member == leader ? part : -part) < 0) {
                leader = access->member;
                lead = -lead;
            }
        }
    }
    const double whole = part_of_row(&row->tally.sums, row) +
                         part_of_row(&tally_joined(&row->tally, PROFILE_TIMED)->sums, row);
    row->member = 2 * votes > whole ? leader : NULL;
}

// Each function takes milliseconds to analyse, so rows that hardly matter get no member.
static bool needs_member(const struct ranking *ranking, const struct row *row)
{
    return fmax(row->rank, 0) >= ranking->request.floor &&
           (row->share >= MEMBER_SHARE_MIN || !row->tally.sums.cost);
}

static void name_members(const struct ranker *ranker)
{
    const struct ranking *ranking = ranker->ranking;
    const struct candidate *candidates = (const void *)ranker->candidates->data;
    struct row *const *rows = (struct row *const *)ranking->rows->pdata;
    for (guint r = 0; r < ranking->rows->len; r++) {
        if (!needs_member(ranking, rows[r]))
            continue;
        for (uint32_t i = candidates[r].last; i != NO_CELL; i = ranker->next[i]) {
            const struct cell *cell = cell_at(ranker, i);
            if (part_of_cell(cell, rows[r]) > 0)
                cell_expect_access(ranking->catalog->resolver, cell);
        }
    }
    for (guint r = 0; r < ranking->rows->len; r++) {
        if (needs_member(ranking, rows[r]))
            name_member(ranker, &candidates[r], rows[r]);
    }
}

// A line's label depends on the other rows, since it must differ from theirs.
static void label_lines(const struct ranking *ranking, unsigned key)
{
    struct row *const *rows = (struct row *const *)ranking->rows->pdata;
    const guint count = ranking->rows->len;
    g_autoptr(intern_table_t) distinct = intern_table_create(2);
    g_autofree struct key_value *values = g_new(struct key_value, count);
    g_autofree uint32_t *indices = g_new(uint32_t, count);
    for (guint i = 0; i < count; i++) {
        const struct key_value value = rows[i]->values[key];
        indices[i] = intern_table_add(distinct, (uint64_t[]){value.first, value.second});
        values[indices[i]] = value;
    }
    g_auto(GStrv) labels = key_describe_lines(ranking->catalog, values, distinct->count);
    for (guint i = 0; i < count; i++) {
        g_free(rows[i]->line_label);
        rows[i]->line_label = g_strdup(labels[indices[i]]);
    }
}

struct ranking *ranking_create(const struct catalog *catalog, const struct profile *profile,
                               const struct ranking_request *request)
{
    struct ranking *ranking = g_new(struct ranking, 1);
    *ranking = (struct ranking){catalog, profile, *request,
                                g_ptr_array_new_with_free_func(row_destroy), false};
    g_autofree uint32_t *next = g_new(uint32_t, profile_cell_count(profile));
    g_autoptr(GArray) groups = g_array_new(false, false, sizeof(struct group)),
                      candidates = g_array_new(false, false, sizeof(struct candidate)),
                      links = g_array_set_size(g_array_new(false, true, sizeof(struct link)), 1);
    const struct ranker ranker = {ranking, next, groups, candidates, links};
    make_groups(&ranker);
    choose_candidates(&ranker);
    for (guint i = 0; i < candidates->len; i++) {
        const struct candidate *candidate = &g_array_index(candidates, struct candidate, i);
        struct row *row = g_new(struct row, 1);
        *row = (struct row){.cell = cell_at(&ranker, candidate->costliest),
                            .rank = candidate->rank,
                            .share = candidate->share};
        find_values(ranking, row->cell, row->values);
        add_cells(&ranker, candidate, &row->tally);
        g_ptr_array_add(ranking->rows, row);
    }
    for (unsigned k = 0; k < request->keys.count; k++) {
        if (request->keys.list[k]->identity == IDENTITY_LINE)
            label_lines(ranking, k);
    }
    if (request->names_members)
        name_members(&ranker);
    return ranking;
}

void ranking_destroy(struct ranking *ranking)
{
    g_ptr_array_unref(ranking->rows);
    g_free(ranking);
}

char **ranking_describe(const struct ranking *ranking, const struct row *row, json_t *fields)
{
    const struct keys *keys = &ranking->request.keys;
    char **labels = g_new0(char *, keys->count + 1);
    for (unsigned i = 0; i < keys->count; i++) {
        labels[i] = keys->list[i]->describe(ranking->catalog, row->values[i], fields);
        if (keys->list[i]->identity == IDENTITY_LINE && row->line_label) {
            g_free(labels[i]);
            labels[i] = g_strdup(row->line_label);
        }
    }
    if (ranking->request.names_members)
        fields_set_text(fields, "member", row->member);
    return labels;
}

char *row_member_suffix(const struct row *row)
{
    g_autofree char *member = name_fold(row->member ?: "");
    const char *scope = g_strrstr_len(member, (gssize)strcspn(member, "<."), "::");
    return g_strconcat(*member ? " on " : "", scope ? scope + 2 : member, NULL);
}

int ranking_find_site(const struct ranking *ranking, struct site site)
{
    const struct cell *costliest = NULL;
    FOR_EACH_CELL (cell, ranking->profile->cells) {
        if (site_equal(cell->site, site) && !cell->hidden &&
            (!costliest || cell->tally.sums.cost > costliest->tally.sums.cost))
            costliest = cell;
    }
    if (!costliest)
        return -1;
    struct key_value values[KEYS_MAX];
    find_values(ranking, costliest, values);
    for (guint i = 0; i < ranking->rows->len; i++) {
        const struct row *row = ranking->rows->pdata[i];
        if (memcmp(row->values, values, ranking->request.keys.count * sizeof *values) == 0)
            return (int)i;
    }
    return -1;
}

char *ranking_place(const struct ranking *ranking, const struct row *row)
{
    g_auto(GStrv) labels = ranking_describe(ranking, row, NULL);
    g_autofree char *suffix = row_member_suffix(row);
    g_autofree char *label = name_fold(labels[ranking->request.keys.count - 1]);
    return g_strconcat(label, suffix, NULL);
}
