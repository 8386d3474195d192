#include "views/sharing/sharing.h"

#include "base/order.h"
#include "base/text.h"
#include "query/accesses.h"

#define THREAD_SAMPLES_MIN 5
#define HITM_MIN 2
#define OWNER_SHARE_MIN 0.75
#define CHANCE_OVERLAPS_MIN 10
#define APART_SHARE_MAX 0.25 // Of the overlaps that chance would give.
#define MEMBERS_NAMED_MAX 3

struct accessing_thread {
    uint32_t samples;
    uint64_t first_time, last_time;
    const struct line_access *first;
};

static void line_clear(void *line)
{
    g_ptr_array_unref(((struct contended_line *)line)->line_accesses);
}

static bool has_line(const struct line_access *access)
{
    return access->precision <= PRECISION_LINE;
}

static struct cell cell_of(const struct line_access *access)
{
    return (struct cell){access->site, access->precision};
}

static bool on_one_line(const struct catalog *catalog, const struct line_access *a,
                        const struct line_access *b)
{
    const struct location *location =
        has_line(a) && has_line(b) ? resolver_location(catalog->resolver, a->site) : NULL;
    return location && location == resolver_location(catalog->resolver, b->site);
}

// Merges the accesses that have the same address, thread and source line, and so make one row.
static void fold_accesses(const struct catalog *catalog, struct contended_line *line)
{
    g_autoptr(GPtrArray) all = line->line_accesses;
    line->line_accesses = g_ptr_array_new_with_free_func(g_free);
    struct line_access *last = NULL;
    for (guint i = 0; i < all->len; i++) {
        const struct line_access *access = all->pdata[i];
        if (last && last->place.address == access->place.address && last->tid == access->tid &&
            on_one_line(catalog, last, access)) {
            last->samples += access->samples;
            last->writes += access->writes;
            last->hitm += access->hitm;
        } else {
            g_ptr_array_add(line->line_accesses, last = g_memdup2(access, sizeof *access));
        }
    }
}

static int earlier_first(const void *left, const void *right)
{
    return ORDER(((const struct accessing_thread *)left)->first_time,
                 ((const struct accessing_thread *)right)->first_time);
}

// Memory that is handed on, or freed and used again, has several users one after another.
static bool any_overlap(GHashTable *threads, uint32_t least)
{
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_values(threads), earlier_first);
    const struct accessing_thread *before = NULL;
    for (const GList *link = sorted; link; link = link->next) {
        const struct accessing_thread *thread = link->data;
        if (thread->samples >= least && before && thread->first_time <= before->last_time)
            return true;
        before = thread->samples >= least ? thread : before;
    }
    return false;
}

// Gives the line the accesses of the threads that have enough samples, and says whether those ran
// at once on different CPUs. HITM loads prove contention, so then one sample is enough.
static bool keep_active_threads(struct contended_line *line, struct line_access *const *accesses,
                                size_t count, bool has_hitm, bool has_cpus)
{
    const uint32_t least = has_hitm ? 1 : THREAD_SAMPLES_MIN;
    g_autoptr(GHashTable) threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (size_t i = 0; i < count; i++) {
        void *tid = GUINT_TO_POINTER(accesses[i]->tid);
        struct accessing_thread *thread = g_hash_table_lookup(threads, tid);
        if (!thread) {
            g_hash_table_insert(threads, tid, thread = g_new(struct accessing_thread, 1));
            *thread = (struct accessing_thread){.first_time = UINT64_MAX, .first = accesses[i]};
        }
        thread->samples += accesses[i]->samples;
        thread->first_time = MIN(thread->first_time, accesses[i]->first_time);
        thread->last_time = MAX(thread->last_time, accesses[i]->last_time);
    }
    bool apart = !has_cpus;
    for (size_t i = 0; i < count; i++) {
        const struct accessing_thread *thread =
            g_hash_table_lookup(threads, GUINT_TO_POINTER(accesses[i]->tid));
        if (thread->samples < least)
            continue;
        g_ptr_array_add(line->line_accesses, accesses[i]);
        line->threads += thread->first == accesses[i];
        apart |=
            accesses[i]->many_cpus ||
            accesses[i]->cpu != ((const struct line_access *)line->line_accesses->pdata[0])->cpu;
    }
    return apart && (has_hitm || any_overlap(threads, least));
}

// The samples of one byte. The leader is the only thread that can have over half of them.
struct byte_use {
    uint32_t leader;
    int64_t lead;
    uint64_t of_leader, of_all;
};

// Boyer and Moore's majority vote, and a second pass to count.
static void count_byte_uses(const struct contended_line *line, struct byte_use *bytes)
{
    for (unsigned pass = 0; pass < 2; pass++) {
        for (guint i = 0; i < line->line_accesses->len; i++) {
            const struct line_access *access = line->line_accesses->pdata[i];
            const unsigned first = access->place.address % LINE_SIZE;
            for (unsigned k = first; k < MIN(first + access->size, LINE_SIZE); k++) {
                struct byte_use *byte = &bytes[k];
                const bool leads = byte->leader == access->tid;
                if (pass) {
                    byte->of_leader += leads ? access->samples : 0;
                    byte->of_all += access->samples;
                } else if ((byte->lead += (leads ? 1 : -1) * (int64_t)access->samples) < 0) {
                    *byte = (struct byte_use){access->tid, -byte->lead};
                }
            }
        }
    }
}

// It is false sharing if several threads each own some bytes, and those have most of the samples.
// A thread owns a byte if it has nearly all of its samples, so another may read it now and then.
static bool is_true_sharing(const struct contended_line *line)
{
    struct byte_use bytes[LINE_SIZE] = {0};
    count_byte_uses(line, bytes);
    uint32_t owned = 0, first_owner = 0;
    bool has_several = false;
    for (guint i = 0; i < line->line_accesses->len; i++) {
        const struct line_access *access = line->line_accesses->pdata[i];
        const unsigned first = access->place.address % LINE_SIZE;
        bool owns = true;
        for (unsigned k = first; k < MIN(first + access->size, LINE_SIZE); k++)
            owns &= bytes[k].leader == access->tid &&
                    (double)bytes[k].of_leader >= OWNER_SHARE_MIN * (double)bytes[k].of_all;
        has_several |= owns && owned && access->tid != first_owner;
        first_owner = owned ? first_owner : access->tid;
        owned += owns ? access->samples : 0;
    }
    return !has_several || owned <= line->samples - owned;
}

// Goroutines and the tasks of a pool move between threads, so over a whole run no thread owns their
// bytes. At any one time, though, the threads use the same bytes far less often than by chance.
static bool threads_keep_apart(const struct contended_line *line)
{
    double samples_at[LINE_SIZE] = {0}, meetings = 0, overlaps = 0, chance = 0;
    for (guint i = 0; i < line->line_accesses->len; i++) {
        const struct line_access *access = line->line_accesses->pdata[i];
        samples_at[access->place.address % LINE_SIZE] += access->samples;
        meetings += access->meetings;
        overlaps += access->overlaps;
    }
    for (unsigned i = 0; i < LINE_SIZE; i++)
        chance += samples_at[i] * samples_at[i] / line->samples / line->samples;
    return chance * meetings >= CHANCE_OVERLAPS_MIN &&
           overlaps < APART_SHARE_MAX * chance * meetings;
}

// `total` is the weighted cost of all profiles.
static void judge_line(const struct profile *profile, double total,
                       struct line_access *const *accesses, size_t count, GArray *lines)
{
    uint32_t hitm = 0;
    bool written = false;
    for (size_t i = 0; i < count; i++)
        hitm += accesses[i]->hitm;
    struct contended_line line = {
        {accesses[0]->place.space, accesses[0]->place.address / LINE_SIZE * LINE_SIZE},
        .line_accesses = g_ptr_array_new()};
    const bool apart =
        keep_active_threads(&line, accesses, count, hitm >= HITM_MIN,
                            profile_event(profile)->attr.sample_type & PERF_SAMPLE_CPU);
    for (guint i = 0; i < line.line_accesses->len; i++) {
        const struct line_access *access = line.line_accesses->pdata[i];
        line.samples += access->samples;
        line.hitm += access->hitm;
        line.store_misses += access->store_misses;
        line.share += total > 0 ? access->cost / total : 0;
        written |= access->writes > 0;
    }
    // Where the hardware would tell, a line that never misses is not contended.
    const bool misses =
        !profile->traits.samples_operations || line.share > 0 || line.store_misses || line.hitm;
    if (line.threads >= 2 && apart && written && misses) {
        line.is_true_sharing = is_true_sharing(&line) && !threads_keep_apart(&line);
        g_array_append_val(lines, line);
    } else {
        line_clear(&line);
    }
}

static int compare_lines(const void *left, const void *right, void *context)
{
    const struct contended_line *a = left, *b = right;
    const enum sharing_order order = *(const enum sharing_order *)context;
    const int first = order == BY_HITM           ? ORDER(b->hitm, a->hitm)
                      : order == BY_STORE_MISSES ? ORDER(b->store_misses, a->store_misses)
                                                 : 0;
    const int second = ORDER(b->share, a->share) ?: ORDER(b->samples, a->samples);
    return first ?: second;
}

void sharing_prepare(struct session_request *request)
{
    static const bool all_samples = true;
    collections_add(&request->collections, &contention_collector, &all_samples);
    request->detail = CELLS_SUMS;
}

void sharing_expect_members(const struct catalog *catalog, const GArray *lines)
{
    for (guint i = 0; i < lines->len; i++) {
        const GPtrArray *accesses = g_array_index(lines, struct contended_line, i).line_accesses;
        for (guint k = 0; k < accesses->len; k++) {
            const struct cell cell = cell_of(accesses->pdata[k]);
            cell_expect_access(catalog->resolver, &cell);
        }
    }
}

static bool line_matches(const struct catalog *catalog, const struct contended_line *line,
                         const struct filter *filter, struct name_filter *names)
{
    for (guint i = 0; i < line->line_accesses->len; i++) {
        const struct line_access *access = line->line_accesses->pdata[i];
        const struct cell cell = cell_of(access);
        if (!name_filter_hides(names, &cell) &&
            (!filter->objects ||
             filter_matches_object(filter, line_access_object(access, catalog->objects))))
            return true;
    }
    return false;
}

GArray *sharing_find(const struct session *session, enum sharing_order order, unsigned top,
                     const struct filter *filter)
{
    const struct catalog *catalog = &session->catalog;
    const GPtrArray *profiles = session->profiles;
    double total = 0;
    for (guint i = 0; i < profiles->len; i++)
        total += wide_value(((const struct profile *)profiles->pdata[i])->total.sums.weighted_cost);
    filter = filter ?: &(const struct filter){0};
    g_autoptr(GPtrArray) sorted = contention_shared_accesses(
        collections_result(&session->collections, &contention_collector));
    GArray *lines = g_array_new(false, false, sizeof(struct contended_line));
    g_array_set_clear_func(lines, line_clear);
    g_autoptr(name_filter_t) names = name_filter_create(filter, catalog->resolver, false);
    struct line_access *const *accesses = (struct line_access *const *)sorted->pdata;
    for (size_t first = 0, end = 0; first < sorted->len; first = end) {
        while (end < sorted->len && accesses[end]->locator == accesses[first]->locator &&
               accesses[end]->place.space == accesses[first]->place.space &&
               accesses[end]->place.address / LINE_SIZE ==
                   accesses[first]->place.address / LINE_SIZE)
            end++;
        if (end - first > 1)
            judge_line(profiles->pdata[0], total, accesses + first, end - first, lines);
    }
    if (filter->types)
        sharing_expect_members(catalog, lines);
    for (guint i = lines->len; i-- > 0;) {
        if (!line_matches(catalog, &g_array_index(lines, struct contended_line, i), filter, names))
            g_array_remove_index_fast(lines, i);
    }
    g_array_sort_with_data(lines, compare_lines, &order);
    g_array_set_size(lines, MIN(lines->len, top ?: lines->len));
    for (guint i = 0; i < lines->len; i++)
        fold_accesses(catalog, &g_array_index(lines, struct contended_line, i));
    return lines;
}

const char *sharing_member(const struct catalog *catalog, const struct line_access *access)
{
    const struct cell cell = cell_of(access);
    return access_member(cell_access(catalog->resolver, &cell),
                         line_access_object(access, catalog->objects));
}

char *sharing_members(const struct catalog *catalog, const struct contended_line *line)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < line->line_accesses->len; i++) {
        const struct line_access *access = line->line_accesses->pdata[i];
        const struct object *object = line_access_object(access, catalog->objects);
        const char *member = sharing_member(catalog, access);
        // The offset tells apart the same member of neighbouring objects.
        if (g_str_equal(object->kind, "global"))
            sentences_add(names, "%s", member);
        else
            sentences_add(names, "%s%s%s, offset %u", member ?: "", member ? " in " : "",
                          object->name, (unsigned)(access->place.address % LINE_SIZE));
    }
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < MIN(names->len, MEMBERS_NAMED_MAX); i++)
        g_string_append_printf(text, "%s%s", i ? " and " : "", (const char *)names->pdata[i]);
    return g_string_free(g_string_append(text, names->len > MEMBERS_NAMED_MAX ? " and more" : ""),
                         false);
}

void sharing_ask(const struct session *session)
{
    g_autoptr(GArray) lines = sharing_find(session, BY_COST, 0, NULL);
    for (guint i = 0; i < lines->len; i++)
        g_free(sharing_members(&session->catalog, &g_array_index(lines, struct contended_line, i)));
}

char *sharing_source(const struct catalog *catalog, const struct line_access *access,
                     json_t *fields)
{
    return key_describe_site(catalog, access->site,
                             has_line(access) ? PRECISION_INSTRUCTION : PRECISION_FUNCTION, fields);
}
