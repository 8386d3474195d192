#include "views/sharing/sharing.h"

#include "base/order.h"

#include "base/text.h"
#include "query/accesses.h"

#define THREAD_SAMPLES_MIN 5
#define HITM_MIN 2
#define MEMBERS_NAMED_MAX 3

struct toucher {
    uint32_t samples;
    uint64_t first_time, last_time;
    const struct touch *first;
};

static void line_clear(void *line)
{
    g_ptr_array_unref(((struct contended_line *)line)->touches);
}

static bool has_line(const struct touch *touch)
{
    return touch->precision <= PRECISION_LINE;
}

static struct cell cell_of(const struct touch *touch)
{
    return (struct cell){touch->site, touch->precision};
}

static bool on_one_line(const struct session *session, const struct touch *a, const struct touch *b)
{
    const struct location *location =
        has_line(a) && has_line(b) ? resolver_location(session->catalog.resolver, a->site) : NULL;
    return location && location == resolver_location(session->catalog.resolver, b->site);
}

// Makes one touch of those that would read the same.
static void fold_touches(const struct session *session, struct contended_line *line)
{
    g_autoptr(GPtrArray) all = line->touches;
    line->touches = g_ptr_array_new_with_free_func(g_free);
    struct touch *last = NULL;
    for (guint i = 0; i < all->len; i++) {
        const struct touch *touch = all->pdata[i];
        if (last && last->place.address == touch->place.address && last->tid == touch->tid &&
            on_one_line(session, last, touch)) {
            last->samples += touch->samples;
            last->writes += touch->writes;
            last->hitm += touch->hitm;
        } else {
            g_ptr_array_add(line->touches, last = g_memdup2(touch, sizeof *touch));
        }
    }
}

static int earlier_first(const void *left, const void *right)
{
    return ORDER(((const struct toucher *)left)->first_time,
                 ((const struct toucher *)right)->first_time);
}

// Memory that is handed on, or freed and used again, has several users one after another.
static bool any_overlap(GHashTable *threads, uint32_t least)
{
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_values(threads), earlier_first);
    const struct toucher *before = NULL;
    for (const GList *link = sorted; link; link = link->next) {
        const struct toucher *thread = link->data;
        if (thread->samples >= least && before && thread->first_time <= before->last_time)
            return true;
        before = thread->samples >= least ? thread : before;
    }
    return false;
}

// Keeps the touches of the threads that count, and says whether they ran at once on different CPUs.
static bool keep_regulars(struct contended_line *line, struct touch *const *touches, size_t count,
                          bool proven, bool has_cpus)
{
    const uint32_t least = proven ? 1 : THREAD_SAMPLES_MIN;
    g_autoptr(GHashTable) threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (size_t i = 0; i < count; i++) {
        void *tid = GUINT_TO_POINTER(touches[i]->tid);
        if (!g_hash_table_contains(threads, tid))
            g_hash_table_insert(
                threads, tid,
                g_memdup2(&(struct toucher){.first_time = UINT64_MAX, .first = touches[i]},
                          sizeof(struct toucher)));
        struct toucher *thread = g_hash_table_lookup(threads, tid);
        thread->samples += touches[i]->samples;
        thread->first_time = MIN(thread->first_time, touches[i]->first_time);
        thread->last_time = MAX(thread->last_time, touches[i]->last_time);
    }
    bool apart = !has_cpus;
    for (size_t i = 0; i < count; i++) {
        const struct toucher *thread =
            g_hash_table_lookup(threads, GUINT_TO_POINTER(touches[i]->tid));
        if (thread->samples < least)
            continue;
        g_ptr_array_add(line->touches, touches[i]);
        line->threads += thread->first == touches[i];
        apart |= touches[i]->many_cpus ||
                 touches[i]->cpu != ((const struct touch *)line->touches->pdata[0])->cpu;
    }
    return apart && (proven || any_overlap(threads, least));
}

// Who uses one byte.
struct byte_use {
    uint32_t tid;
    bool used, by_many, written;
};

// It is true sharing if most of its samples are of bytes that several threads use and one writes.
static bool is_true_sharing(const struct contended_line *line)
{
    struct byte_use bytes[LINE_SIZE] = {0};
    uint32_t overlapping = 0;
    for (unsigned pass = 0; pass < 2; pass++) {
        for (guint i = 0; i < line->touches->len; i++) {
            const struct touch *touch = line->touches->pdata[i];
            const unsigned first = touch->place.address % LINE_SIZE;
            bool overlaps = false;
            for (struct byte_use *byte = &bytes[first];
                 byte < &bytes[MIN(first + touch->size, LINE_SIZE)]; byte++) {
                *byte = (struct byte_use){touch->tid, true,
                                          byte->by_many || (byte->used && byte->tid != touch->tid),
                                          byte->written || touch->writes};
                overlaps |= byte->by_many && byte->written;
            }
            overlapping += pass && overlaps ? touch->samples : 0;
        }
    }
    return overlapping >= line->samples - overlapping;
}

static void judge_line(const struct session *session, struct touch *const *touches, size_t count,
                       GArray *lines)
{
    const struct profile *profile = session->profiles->pdata[0];
    uint32_t hitm = 0;
    bool written = false;
    for (size_t i = 0; i < count; i++)
        hitm += touches[i]->hitm;
    struct contended_line line = {
        {touches[0]->place.space, touches[0]->place.address / LINE_SIZE * LINE_SIZE},
        .touches = g_ptr_array_new()};
    const bool apart = keep_regulars(&line, touches, count, hitm >= HITM_MIN,
                                     profile_event(profile)->attr.sample_type & PERF_SAMPLE_CPU);
    double total = 0;
    for (guint i = 0; i < session->profiles->len; i++)
        total += wide_value(
            ((const struct profile *)session->profiles->pdata[i])->total.sums.weighted_cost);
    for (guint i = 0; i < line.touches->len; i++) {
        const struct touch *touch = line.touches->pdata[i];
        line.samples += touch->samples;
        line.hitm += touch->hitm;
        line.store_misses += touch->store_misses;
        line.share += total > 0 ? touch->cost / total : 0;
        written |= touch->writes > 0;
    }
    // Where the hardware would tell, a line that never misses is not contended.
    const bool misses =
        !profile->traits.samples_operations || line.share > 0 || line.store_misses || line.hitm;
    if (line.threads >= 2 && apart && written && misses) {
        line.truly = is_true_sharing(&line);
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

void sharing_expect_members(const struct session *session, const GArray *lines)
{
    for (guint i = 0; i < lines->len; i++) {
        const GPtrArray *touches = g_array_index(lines, struct contended_line, i).touches;
        for (guint k = 0; k < touches->len; k++) {
            const struct cell cell = cell_of(touches->pdata[k]);
            cell_expect_access(session->catalog.resolver, &cell);
        }
    }
}

static bool line_matches(const struct session *session, const struct contended_line *line,
                         const struct filter *filter, struct name_filter *names)
{
    for (guint i = 0; i < line->touches->len; i++) {
        const struct touch *touch = line->touches->pdata[i];
        const struct cell cell = cell_of(touch);
        if (!name_filter_hides(names, &cell) &&
            (!filter->objects ||
             filter_matches_object(filter, touch_object(touch, session->catalog.objects))))
            return true;
    }
    return false;
}

GArray *sharing_find(const struct session *session, enum sharing_order order, unsigned top)
{
    return sharing_find_matching(session, order, top, &(const struct filter){0});
}

GArray *sharing_find_matching(const struct session *session, enum sharing_order order, unsigned top,
                              const struct filter *filter)
{
    g_autoptr(GPtrArray) sorted =
        contention_shared_touches(collections_result(&session->collections, &contention_collector));
    GArray *lines = g_array_new(false, false, sizeof(struct contended_line));
    g_array_set_clear_func(lines, line_clear);
    g_autoptr(name_filter_t) names = name_filter_create(filter, session->catalog.resolver, false);
    struct touch *const *touches = (struct touch *const *)sorted->pdata;
    for (size_t first = 0, end = 0; first < sorted->len; first = end) {
        while (end < sorted->len && touches[end]->locator == touches[first]->locator &&
               touches[end]->place.space == touches[first]->place.space &&
               touches[end]->place.address / LINE_SIZE == touches[first]->place.address / LINE_SIZE)
            end++;
        if (end - first > 1)
            judge_line(session, touches + first, end - first, lines);
    }
    if (filter->types)
        sharing_expect_members(session, lines);
    for (guint i = lines->len; i-- > 0;) {
        if (!line_matches(session, &g_array_index(lines, struct contended_line, i), filter, names))
            g_array_remove_index_fast(lines, i);
    }
    g_array_sort_with_data(lines, compare_lines, &order);
    g_array_set_size(lines, MIN(lines->len, top ?: lines->len));
    for (guint i = 0; i < lines->len; i++)
        fold_touches(session, &g_array_index(lines, struct contended_line, i));
    return lines;
}

const char *sharing_member(const struct session *session, const struct touch *touch)
{
    const struct cell cell = cell_of(touch);
    return access_member(cell_access(session->catalog.resolver, &cell),
                         touch_object(touch, session->catalog.objects));
}

char *sharing_members(const struct session *session, const struct contended_line *line)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < line->touches->len; i++) {
        const struct touch *touch = line->touches->pdata[i];
        const struct object *object = touch_object(touch, session->catalog.objects);
        const char *member = sharing_member(session, touch);
        // The offset tells apart the same member of neighbouring objects.
        if (g_str_equal(object->kind, "global"))
            sentences_add(names, "%s", member);
        else
            sentences_add(names, "%s%s%s, offset %u", member ?: "", member ? " in " : "",
                          object->name, (unsigned)(touch->place.address % LINE_SIZE));
    }
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < MIN(names->len, MEMBERS_NAMED_MAX); i++)
        g_string_append_printf(text, "%s%s", i ? " and " : "", (const char *)names->pdata[i]);
    return g_string_free(g_string_append(text, names->len > MEMBERS_NAMED_MAX ? " and more" : ""),
                         false);
}

void sharing_ask(const struct session *session)
{
    g_autoptr(GArray) lines = sharing_find(session, BY_COST, 0);
    for (guint i = 0; i < lines->len; i++)
        g_free(sharing_members(session, &g_array_index(lines, struct contended_line, i)));
}

char *sharing_source(const struct session *session, const struct touch *touch, GArray *fields)
{
    return key_describe_site(&session->catalog, touch->site,
                             has_line(touch) ? PRECISION_INSTRUCTION : PRECISION_FUNCTION, fields);
}
