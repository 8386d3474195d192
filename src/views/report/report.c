#include "views/report/report.h"

#include "memlens/error.h"
#include "query/accesses.h"
#include "query/code_keys.h"
#include "render/style.h"
#include "views/caveats.h"

#include <math.h>

#define STORE_MISS_ROWS 5
#define UNDECODED_ROWS 4 // In a report of the usual length.
#define LIBRARY_SHARE_MIN 0.15
#define UNOWNED_SHARE_MIN 0.05

static void report_destroy(void *pointer)
{
    struct report *report = pointer;
    ranking_destroy(report->rows);
    ranking_destroy(report->undecoded);
    ranking_destroy(report->store_misses);
    g_array_unref(report->columns);
    g_array_unref(report->findings);
    g_clear_pointer(&report->calls, call_tree_destroy);
    g_clear_pointer(&report->flame, call_tree_destroy);
    g_ptr_array_unref(report->warnings);
    g_ptr_array_unref(report->notes);
    g_ptr_array_unref(report->explanations);
    g_free(report);
}

static struct column default_sort(const struct profile *profile)
{
    if (caveats_periods_differ(profile))
        return column_named("share");
    if (profile->total.sums.costly)
        return column_named("cost");
    return column_named(profile_cpu_time(profile, &profile->total.sums) ? "cpu_time" : "samples");
}

// Whether the rows have figures of timed loads. --under and some keys go by call chains, which the
// loads of older recordings lack.
static bool joins_timed_loads(const struct filter *filter, const struct profile *profile,
                              const struct keys *keys)
{
    const struct profile *timed = profile_timed(profile);
    return timed && keys_can_join(keys, profile, timed) &&
           (!filter->under || profile_has_chains(timed));
}

// Of struct column. Some may be impossible for the profile.
static GArray *usual_columns(const struct profile *profile, bool timed)
{
    // Where there are metrics, the count of samples makes room for them.
    static const char *const of_timed_loads[] = {
        "cost",         "share",   "gain",      "loads",         "miss_rate",
        "load_latency", "dc_miss", "page_walk", "open_requests", NULL};
    static const char *const of_metrics[] = {"cost", "share", "gain", "misses", "miss_rate", NULL};
    static const char *const of_samples[] = {"cost",   "share",     "gain", "samples",
                                             "misses", "miss_rate", NULL};
    const bool has_metrics = profile->traits.can_have & (HAS_METRIC(METRIC_COUNT) - 1);
    const char *const *names = timed ? of_timed_loads : has_metrics ? of_metrics : of_samples;
    GArray *columns = g_array_new(false, false, sizeof(struct column));
    for (; *names; names++)
        g_array_append_vals(columns, (struct column[]){column_named(*names)}, 1);
    for (enum metric metric = 0; has_metrics && metric < METRIC_COUNT; metric++)
        g_array_append_vals(columns, (struct column[]){column_of(metric, "mean")}, 1);
    return columns;
}

GArray *report_columns(const struct filter *filter, const struct profile *profile,
                       const struct ranking_request *rows)
{
    const struct column sort = rows->sort;
    const bool timed = joins_timed_loads(filter, profile, &rows->keys);
    GArray *columns = usual_columns(profile, timed);
    bool shown = false;
    for (guint i = columns->len; i-- > 0;) {
        const struct column column = g_array_index(columns, struct column, i);
        if (column_possible(column, profile) &&
            (timed || !column_is_of_timed_loads(column, profile)))
            shown |= column_equal(column, sort);
        else
            g_array_remove_index(columns, i);
    }
    const struct column cpu_time = column_named("cpu_time");
    if (profile_cpu_time(profile, &profile->total.sums) && !column_equal(cpu_time, sort))
        g_array_append_val(columns, cpu_time);
    if (!shown)
        g_array_prepend_val(columns, sort);
    return columns;
}

static bool has_store_misses(const struct cell *cell)
{
    return cell->op == OP_STORE && cell->tally.sums.misses > 0;
}

static bool is_undecoded(const struct cell *cell)
{
    return cell->precision == PRECISION_UNDECODED;
}

static bool is_decoded(const struct cell *cell)
{
    return !is_undecoded(cell);
}

static void count_outcomes(struct report *report)
{
    const struct recording *recording = report->input.recording;
    memcpy(report->outcomes, report->profile->outcomes, sizeof report->outcomes);
    report->outcomes[OUTCOME_INVALID] += recording->unreadable;
    report->outcomes[OUTCOME_OTHER_EVENT] = recording->samples - recording->unreadable -
                                            profile_samples_read(report->profile) -
                                            profile_loads_read(report->profile);
}

// Only the rows that are shown count, since their lines have been looked up anyway.
static void note_library_rows(const struct ranking *ranking, GPtrArray *notes)
{
    double share = 0;
    for (guint i = 0; i < ranking->rows->len; i++) {
        const struct row *row = ranking->rows->pdata[i];
        const struct site site = row->cell->site;
        if (!site.image->kernel && site.image->kind == IMAGE_FILE &&
            !own_code_holds_site(ranking->catalog->own, site))
            share += row->share;
    }
    if (share >= LIBRARY_SHARE_MIN)
        sentences_add(notes,
                      "Rows with %.0f%% of the cost are in library code. To see which of your "
                      "lines lead there, %sreport --by own-line.",
                      100 * share,
                      profile_has_chains(ranking->profile) ? "" : "record with -g, and ");
}

static void note_unowned_rows(const struct ranking *ranking, GPtrArray *notes)
{
    double share = 0;
    for (guint i = 0; i < ranking->rows->len; i++) {
        const struct row *row = ranking->rows->pdata[i];
        const struct own_line *own =
            own_line_of_cell(&ranking->request.keys, ranking->catalog, ranking->profile, row->cell);
        share += own->frame.function ? 0 : row->share;
    }
    if (share >= UNOWNED_SHARE_MIN)
        sentences_add(notes, "Rows with %.0f%% of the cost have no frame in your own code. %s",
                      100 * share,
                      profile_has_chains(ranking->profile)
                          ? "Either their call chains end early, or --own must say what is yours."
                          : "Record with -g, so that calls into libraries can be followed back.");
}

// Of all the cost if the keys need every type anyway, and else of the rows that name their members.
static struct untyped_share untyped_share_of(const struct ranking *ranking)
{
    const bool of_all = keys_read_accesses(&ranking->request.keys);
    double parts[UNTYPED_COUNT];
    memcpy(parts, ranking->untyped, sizeof parts);
    if (of_all) {
        cells_expect_accesses(ranking->catalog->resolver, ranking->profile);
        FOR_EACH_CELL (cell, ranking->profile->cells) {
            if (!cell->hidden)
                parts[cell_access(ranking->catalog->resolver, cell)->untyped] +=
                    profile_share(ranking->profile, &cell->tally.sums);
        }
    }
    double untyped = 0, largest = 0;
    enum untyped reason = TYPED;
    for (enum untyped each = TYPED + 1; each < UNTYPED_COUNT; each++) {
        untyped += parts[each];
        reason = parts[each] > largest ? each : reason;
        largest = fmax(largest, parts[each]);
    }
    const double whole = parts[TYPED] + untyped;
    if (!(whole > 0))
        return (struct untyped_share){NAN};
    return (struct untyped_share){untyped / whole, reason, largest / whole, !of_all};
}

// Says that share, and whether the types may be those of the wrong instruction.
static void note_untyped(struct untyped_share untyped, const struct profile *profile,
                         GPtrArray *notes)
{
    if (untyped.share < 1 && !(profile->traits.can_have & HAS_OP) &&
        !profile_event(profile)->attr.precise_ip)
        sentences_add(
            notes, "Types and members are those of the sampled address. With this event, that is "
                   "often a later instruction than the one that waited.");
    if (!untyped.reason)
        return;
    g_autofree char *share = style_percent(untyped.share),
                    *part = style_percent(untyped.reason_share);
    sentences_add(notes, "%s of the cost%s has no type. The main reason, for %s: %s.", share,
                  untyped.of_rows ? " in rows of 1% or more" : "", part,
                  untyped_names[untyped.reason].phrase);
}

// It takes the findings.
static struct report *report_create(const struct session *session, const struct profile *profile,
                                    const struct report_request *request, GArray *findings,
                                    struct time_split split)
{
    const struct view_input input = view_input_of(session, profile);
    const bool apart = request->undecoded_apart && profile->total.sums.costly &&
                       profile_cpu_time(profile, &profile->total.sums) &&
                       !column_equal(request->sort, column_named("cpu_time"));
    const struct ranking_request undecoded = {
        *input.keys, column_named("cpu_time"),
        request->length == LENGTH_USUAL && !request->has_top ? UNDECODED_ROWS : request->top,
        .wants = is_undecoded};
    const struct keys *keys = input.keys;
    const bool by_line = keys_in_function(keys) && keys_read_lines(keys);
    const struct ranking_request rows = {
        .keys = *keys,
        .sort = request->sort.measure ? request->sort : default_sort(profile),
        .top = request->top,
        .wants = apart ? is_decoded : NULL,
        .names_members = by_line && !keys_read_accesses(keys),
    };
    struct ranking_request stores = {.sort = column_named("store_misses"),
                                     .top = STORE_MISS_ROWS,
                                     .wants = has_store_misses,
                                     .names_members = rows.names_members};
    keys_add(&stores.keys, "line", NULL);

    struct report *report = g_new(struct report, 1);
    *report = (struct report){
        .input = input,
        .request = request,
        .profile = profile,
        .rows = ranking_create(input.catalog, profile, &rows),
        .undecoded = ranking_create(input.catalog, profile, &undecoded),
        .store_misses = ranking_create(input.catalog, profile, &stores),
        .split = split,
        .findings = findings,
        .columns = report_columns(input.filter, profile, &rows),
        .warnings = g_ptr_array_new_with_free_func(g_free),
        .notes = g_ptr_array_new_with_free_func(g_free),
        .explanations = g_ptr_array_new_with_free_func(g_free),
    };
    if (apart) // CPU time is the last column, and has its own table.
        g_array_set_size(report->columns, report->columns->len - 1);
    if (request->columns->measure)
        g_array_set_size(report->columns, 0);
    for (const struct column *column = request->columns; column->measure; column++)
        g_array_append_val(report->columns, *column);
    struct column metric;
    call_tree_choose_metric(NULL, profile, &metric, NULL);
    if (request->call_graph)
        report->calls =
            call_tree_create(&input, 1,
                             &(struct call_tree_request){request->call_graph, metric, request->top,
                                                         .call_lines = true});
    if (request->flame)
        report->flame = call_tree_create(
            &input, 1, &(struct call_tree_request){CALLEES, metric, .floor = FLAME_FLOOR});
    count_outcomes(report);
    for (enum average average = 0; average < AVERAGE_COUNT; average++)
        report->averages[average] =
            recording_average(input.recording, average, profile_event(profile)->attr.type);
    caveats_add_warnings(session, profile, report->rows->rows, report->warnings);
    // These lead from rows in library code to `--by own-line`, and from there to `-g`.
    if (keys_have_own_line(keys))
        note_unowned_rows(report->rows, report->notes);
    else if (by_line)
        note_library_rows(report->rows, report->notes);
    caveats_add_own_notes(&input, report->notes);
    caveats_add_method_notes(&input, report->explanations);
    report->untyped = untyped_share_of(report->rows);
    note_untyped(report->untyped, profile,
                 keys_read_accesses(keys) ? report->notes : report->explanations);
    return report;
}

static bool check_sort(const struct session *session, struct column sort, GError **error)
{
    const struct profile *first = session_largest_profile(session);
    if (!sort.measure || column_possible(sort, first))
        return true;
    g_autofree char *name = column_name(sort);
    if (column_is_biased(sort, first))
        return FAIL(error, ERROR_FORMAT, "cannot sort by %s: %s", name,
                    first->traits.rate_bias.cause);
    return FAIL(error, ERROR_FORMAT, "cannot sort by %s: this %s recording does not measure it",
                name, session->backend->name);
}

GPtrArray *reports_create(const struct session *session, const struct report_request *request,
                          GError **error)
{
    if (request->call_graph && !session_require(session, PERF_SAMPLE_CALLCHAIN, error))
        return NULL;
    g_autoptr(GPtrArray) reports = g_ptr_array_new_with_free_func(report_destroy);
    for (guint i = 0; i < session->profiles->len; i++) {
        struct profile *profile = session->profiles->pdata[i];
        struct time_split split;
        // This gives the profile its gains, which rows show and may be sorted by.
        g_autoptr(GArray) findings = findings_create(session, profile, &split);
        if (!check_sort(session, request->sort, error))
            return NULL;
        g_ptr_array_add(
            reports, report_create(session, profile, request, g_steal_pointer(&findings), split));
    }
    return g_steal_pointer(&reports);
}
