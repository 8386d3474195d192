#include "views/diff/comparison.h"

#include "base/order.h"
#include "base/text.h"
#include "memlens/error.h"
#include "views/caveats.h"
#include "views/diff/cross_checks.h"
#include "views/diff/explanation.h"
#include "views/diff/gate.h"
#include "views/diff/quantity.h"
#include "views/diff/timed_changes.h"
#include "views/input.h"

#include <math.h>

#define MOVED_SHARE_MIN 0.05
#define MEAN_SAMPLES_MIN 10
#define SHOWN_SAMPLES_MIN 10
#define KERNEL_DRIFT 0.05 // Of the cost of user code.
// A change is minor if it is under this share of the total, or of the largest change.
#define MINOR_OF_TOTAL 0.01
#define MINOR_OF_LARGEST 0.1

static void difference_clear(struct difference *difference)
{
    for (enum side side = BEFORE; side < SIDES; side++)
        tally_clear(&difference->sides[side].tally);
}

static void difference_destroy(void *difference)
{
    difference_clear(difference);
    g_free(difference);
}

static void comparison_destroy(void *pointer)
{
    struct comparison *comparison = pointer;
    g_ptr_array_unref(comparison->rows);
    g_ptr_array_unref(comparison->matches);
    g_free(comparison->gate_reason);
    g_free(comparison->control_images);
    g_free(comparison->moved);
    g_ptr_array_unref(comparison->notes);
    g_ptr_array_unref(comparison->warnings);
    difference_clear(&comparison->total);
    g_free(comparison->runs);
    g_free(comparison);
}

static struct estimate estimate_of(const struct comparison *comparison, size_t run,
                                   const struct tally *tally)
{
    const struct column quantity = comparison->request.quantity;
    const struct estimate sum =
        quantity_estimate(quantity.measure ? quantity : column_named("cost"), tally);
    const double cost = sum.value, squares = sum.variance;
    const double work = comparison->request.work[comparison->runs[run].build];
    if (!comparison->of_means)
        return (struct estimate){cost / work, squares / (work * work)};
    const double weight = (double)tally->sums.costly_weight, count = tally->sums.costly;
    const double mean = weight > 0 ? cost / weight : 0;
    return (struct estimate){mean,
                             count < MEAN_SAMPLES_MIN
                                 ? INFINITY
                                 : fmax(squares / (weight * weight) - mean * mean / count, 0)};
}

// Each sample adds the square of its period to the variance. Thinning raises the periods.
static struct estimate estimate_cpu_time(const struct comparison *comparison, size_t run,
                                         const struct sums *sums)
{
    const double time = (double)sums->cpu_time,
                 work = comparison->request.work[comparison->runs[run].build];
    const double period =
        fmax((double)profile_event(comparison->runs[run].profile)->attr.sample_period,
             time / MAX(sums->samples - sums->costly, 1));
    return (struct estimate){time / work, time * period / (work * work)};
}

// `undecoded` chooses between CPU time and the cost, where rows are not of all time.
static struct estimate estimate_row(const struct comparison *comparison, size_t run,
                                    const struct tally *tally, bool undecoded)
{
    const struct estimate none = {0};
    const struct estimate cost =
        comparison->of_all_time || !undecoded ? estimate_of(comparison, run, tally) : none;
    const struct estimate time = comparison->of_all_time || undecoded
                                     ? estimate_cpu_time(comparison, run, &tally->sums)
                                     : none;
    return (struct estimate){cost.value + time.value, cost.variance + time.variance};
}

// Increases come first, then decreases, and then the rows without a change that matters.
static int group_of(const struct difference *row)
{
    const int direction = row->is_minor ? 0 : judgement_direction(&row->judgement);
    return direction > 0 ? 0 : direction < 0 ? 1 : 2;
}

static double sort_value(const struct difference *row, enum row_order order)
{
    const struct judgement *judgement = &row->judgement;
    const double *values = judgement->values;
    switch (order) {
    case ORDER_VERDICT:
    case ORDER_SIZE:
        return group_of(row) == 2 ? values[AFTER] + values[BEFORE]
                                  : fabs(judgement_difference(judgement));
    case ORDER_DIFFERENCE:
        return judgement_difference(judgement);
    case ORDER_CHANGE:
        return values[BEFORE] > 0 ? judgement->change : INFINITY;
    default:
        return values[order == ORDER_BEFORE ? BEFORE : AFTER];
    }
}

static int compare_differences(const void *left, const void *right, void *context)
{
    const struct difference *a = *(struct difference *const *)left,
                            *b = *(struct difference *const *)right;
    const enum row_order order = *(const enum row_order *)context;
    int result = 0;
    if (order == ORDER_VERDICT)
        result = ORDER(group_of(a), group_of(b));
    if (order == ORDER_SIZE)
        result = ORDER(group_of(a) == 2, group_of(b) == 2);
    for (guint k = g_strv_length(a->match->labels); order == ORDER_NAME && !result && k--;)
        result = strcmp(a->match->labels[k], b->match->labels[k]);
    return result ?: ORDER(sort_value(b, order), sort_value(a, order));
}

static bool is_in_kernel(const struct comparison *comparison, guint row)
{
    const struct match *match = ((const struct difference *)comparison->rows->pdata[row])->match;
    return match->cell->site.image->kernel && keys_in_function(match->input->keys);
}

// What the kernel does for a program depends on what else the machine is doing. From one run to the
// next, the time in a TLB shootdown or in the page allocator can change tenfold.
static void add_kernel_drift(const struct comparison *comparison, struct estimate *estimates)
{
    const size_t runs = comparison_run_count(comparison);
    for (size_t run = 0; run < runs && !comparison->of_means; run++) {
        double user = 0;
        for (guint i = 0; i < comparison->rows->len; i++)
            user += is_in_kernel(comparison, i) ? 0 : estimates[i * runs + run].value;
        for (guint i = 0; i < comparison->rows->len; i++)
            estimates[i * runs + run].drift =
                is_in_kernel(comparison, i) ? pow(KERNEL_DRIFT * user, 2) : 0;
    }
}

static void judge(struct comparison *comparison)
{
    const size_t runs = comparison_run_count(comparison);
    const bool of_cost = !comparison->request.quantity.measure;
    g_autoptr(GArray) estimates = g_array_new(false, false, sizeof(struct estimate));
    for (guint i = 0; i < comparison->matches->len; i++) {
        const struct match *match = comparison->matches->pdata[i];
        g_autofree struct difference *row = g_new0(struct difference, 1);
        row->match = match;
        const bool undecoded = of_cost && match->precision == PRECISION_UNDECODED;
        bool costly = undecoded;
        for (size_t run = 0; run < runs; run++)
            costly |= estimate_row(comparison, run, &match->parts[run].tally, false).value > 0;
        for (size_t run = 0; costly && run < runs; run++) {
            const struct estimate estimate =
                estimate_row(comparison, run, &match->parts[run].tally, undecoded);
            g_array_append_val(estimates, estimate);
            part_merge(&row->sides[comparison->runs[run].build], &match->parts[run]);
            part_merge(&comparison->total.sides[comparison->runs[run].build], &match->parts[run]);
        }
        if (costly)
            g_ptr_array_add(comparison->rows, g_steal_pointer(&row));
    }
    struct sums both = comparison->total.sides[BEFORE].tally.sums;
    sums_merge(&both, &comparison->total.sides[AFTER].tally.sums);
    comparison->of_cpu_time =
        comparison->of_all_time ||
        (of_cost && profile_cpu_time(comparison->runs[0].profile, &both) > both.cost);
    for (size_t run = 0; run < runs; run++) {
        const struct estimate estimate = estimate_row(
            comparison, run, &comparison->runs[run].profile->total, comparison->of_cpu_time);
        g_array_append_val(estimates, estimate);
    }
    add_kernel_drift(comparison, (void *)estimates->data);
    const struct comparison_request *request = &comparison->request;
    const struct experiment experiment = {request->design, comparison->rows->len,
                                          (const void *)estimates->data, request->least_effect};
    g_autofree struct judgement *judgements = g_new(struct judgement, experiment.rows + 1);
    statistics_judge(&experiment, judgements);
    comparison->deviation = judgements[experiment.rows].deviation;
    for (size_t i = 0; !comparison->reliable && i <= experiment.rows; i++)
        judgement_withdraw(&judgements[i]);
    for (size_t i = 0; i < experiment.rows; i++)
        ((struct difference *)comparison->rows->pdata[i])->judgement = judgements[i];
    comparison->total.judgement = judgements[experiment.rows];
}

static void mark_minor_rows(const struct comparison *comparison)
{
    double largest = 0;
    for (guint i = 0; i < comparison->rows->len; i++) {
        const struct judgement *row = &((struct difference *)comparison->rows->pdata[i])->judgement;
        largest = fmax(largest, judgement_direction(row) * judgement_difference(row));
    }
    const double *totals = comparison->total.judgement.values;
    const double least =
        fmax(MINOR_OF_LARGEST * largest, MINOR_OF_TOTAL * fmin(totals[BEFORE], totals[AFTER]));
    for (guint i = 0; i < comparison->rows->len; i++) {
        struct difference *row = comparison->rows->pdata[i];
        row->is_minor = judgement_direction(&row->judgement) &&
                        fabs(judgement_difference(&row->judgement)) < least;
    }
}

static bool is_slight(const struct comparison *comparison, const struct difference *row)
{
    const double *values = row->judgement.values, *totals = comparison->total.judgement.values;
    return !judgement_direction(&row->judgement) &&
           (values[BEFORE] + values[AFTER] < MINOR_OF_TOTAL * (totals[BEFORE] + totals[AFTER]) ||
            row->sides[BEFORE].tally.sums.samples + row->sides[AFTER].tally.sums.samples <
                SHOWN_SAMPLES_MIN);
}

// A minor change is sorted among the rows that did not change, but those are dropped before it is.
// An order that the user chose is cut as it stands.
static void cut_rows(struct comparison *comparison)
{
    const struct comparison_request *request = &comparison->request;
    GPtrArray *rows = comparison->rows;
    const guint all = rows->len, top = request->top ?: all;
    const bool keeps_changes = request->order == ORDER_VERDICT || request->order == ORDER_SIZE;
    for (guint i = all; i-- > 0 && rows->len > 1;) {
        const struct difference *row = rows->pdata[i];
        if (keeps_changes && judgement_direction(&row->judgement))
            continue;
        if (rows->len <= top && !(request->hides_slight_rows && is_slight(comparison, row)))
            break;
        g_ptr_array_remove_index(rows, i);
    }
    g_ptr_array_set_size(rows, (gint)MIN(rows->len, top));
    comparison->cut = rows->len < all;
}

// Inlining and renaming take cost from one row to another, and change no total.
static void note_moved_cost(struct comparison *comparison)
{
    const struct judgement *total = &comparison->total.judgement;
    double gained = 0, lost = 0;
    for (guint i = 0; i < comparison->rows->len; i++) {
        const struct judgement *row = &((struct difference *)comparison->rows->pdata[i])->judgement;
        if (judgement_direction(row) > 0)
            gained += judgement_difference(row);
        else if (judgement_direction(row) < 0)
            lost -= judgement_difference(row);
    }
    const double whole = fmin(total->values[BEFORE], total->values[AFTER]);
    const bool is_plainly_better =
        comparison_has_own_runs(comparison) && judgement_direction(total) < 0;
    if (!comparison->of_means && total->verdict > CHANGE_ADDED && !is_plainly_better &&
        gained > MOVED_SHARE_MIN * whole && lost >= (1 - MOVED_SHARE_MIN) * gained)
        comparison->moved = g_strdup(
            "Other rows lost all that the regressed and added rows gained, so that cost may only "
            "have moved, as when a function is inlined or renamed.");
}

static void add_notes(struct comparison *comparison)
{
    static const char *const units[] = {"cycles, scaled by the period", "time", "events"};
    const struct comparison_request *request = &comparison->request;
    g_autofree char *name = request->quantity.measure ? column_name(request->quantity) : NULL;
    g_autofree char *scaled = name ? g_strconcat(name, ", scaled by the period", NULL) : NULL;
    const struct traits *traits = &comparison->runs[0].profile->traits;
    const char *unit = scaled
                           ?: traits_are_converted(traits) ? "ns, scaled by the period"
                                                           : units[traits->cost_unit];
    if (comparison->of_means)
        sentences_add(comparison->notes,
                      "A hardware filter breaks totals, so figures are the mean %s of a sample.",
                      traits_latency_unit(traits));
    else if (request->per_second)
        sentences_add(comparison->notes,
                      "The spans last %.3g s and %.3g s, and each second does the same work (see "
                      "--work). Figures are %s, for one second.",
                      request->work[BEFORE], request->work[AFTER], unit);
    else if (request->work[BEFORE] == 1 && request->work[AFTER] == 1)
        sentences_add(comparison->notes,
                      "Every run did the same work (see --work). Figures are a run's %s.", unit);
    else
        sentences_add(
            comparison->notes,
            "A run did %g units of work before and %g after. Figures are %s, for one unit.",
            request->work[BEFORE], request->work[AFTER], unit);
    const struct design *design = &request->design;
    const bool by_elapsed = comparison->elapsed.known;
    const struct judgement *lead =
        by_elapsed ? &comparison->elapsed.judgement : &comparison->total.judgement;
    g_autofree char *covered =
        design_hides_drift(design)
            ? g_strdup("sampling noise, and for the drift that a shared machine may have, since a "
                       "side has only one run")
            : g_strdup_printf(
                  "sampling noise%s for %.1f%% variation %s%s", design->sequential ? "," : ", and",
                  100 * lead->deviation, design->paired ? "within a pair of runs" : "between runs",
                  design->sequential ? ", and for checking the result as runs are added" : "");
    g_autofree char *seen =
        by_elapsed ? g_strdup("")
        : isfinite(lead->visible)
            ? g_strdup_printf(" A change in the total of under %.1f%% could well be missed.",
                              100 * fmax(lead->visible, request->least_effect))
            : g_strdup(" No change in the total could have been seen.");
    sentences_add(comparison->notes, "Intervals allow for %s.%s", covered, seen);
    if (comparison->of_all_time)
        sentences_add(
            comparison->notes,
            "The total and the rows are sampled CPU time, at memory accesses and elsewhere.");
    else if (profile_cpu_time(comparison->runs[0].profile,
                              &comparison->total.sides[BEFORE].tally.sums) ||
             profile_cpu_time(comparison->runs[0].profile,
                              &comparison->total.sides[AFTER].tally.sums))
        sentences_add(comparison->notes,
                      "Rows of code that could not be decoded compare CPU time. Other rows compare "
                      "Time at Access. The total adds up only the %s rows.",
                      comparison->of_cpu_time ? "CPU time" : "Time at Access");
}

// Too few timed loads are the usual reason that a row which changed has no miss rate.
static void warn_of_few_timed_loads(const struct comparison *comparison)
{
    uint64_t counts[SIDES] = {0};
    for (size_t run = 0; run < comparison_run_count(comparison); run++)
        counts[comparison->runs[run].build] +=
            profile_samples_read(profile_timed(comparison->runs[run].profile));
    caveats_add_too_few_loads(MIN(counts[BEFORE], counts[AFTER]), comparison->warnings);
}

static void add_warnings(struct comparison *comparison, const GPtrArray *sessions)
{
    const struct machine *first = &comparison->runs[0].recording->machine;
    if (comparison_has_own_runs(comparison) && profile_timed(comparison->model) &&
        (comparison->verdicts[CHANGE_REGRESSED] || comparison->verdicts[CHANGE_IMPROVED]))
        warn_of_few_timed_loads(comparison);
    for (size_t run = 0; run < comparison_run_count(comparison); run++) {
        const struct view_input *each = &comparison->runs[run];
        const struct machine *machine = &each->recording->machine;
        if (g_strcmp0(machine->cpu_name, first->cpu_name) != 0 ||
            machine->family != first->family || machine->model != first->model)
            sentences_add(
                comparison->warnings,
                "The recordings are of different CPUs (%s, and %s), which may be all that differs.",
                first->cpu_name ?: "unknown", machine->cpu_name ?: "unknown");
        if (profile_timed(each->profile) && !profile_timed(comparison->model))
            sentences_add(
                comparison->warnings,
                "Only some recordings have timed loads, so no latencies or miss rates are "
                "compared. Timing also disturbs the program a little: record all in the same way.");
        // The many runs of one command would all say the same, and may each be short.
        const bool by_side = comparison_has_own_runs(comparison);
        const char *const *names = comparison->request.names;
        if (comparison->request.omits_run_warnings ||
            (by_side && run && g_str_equal(names[each[-1].build], names[each->build])))
            continue;
        g_autoptr(GPtrArray) own = g_ptr_array_new_with_free_func(g_free);
        caveats_add_faults(sessions->pdata[run], each->profile, NULL, own);
        if (!by_side)
            caveats_add_too_few_timed(each->profile, own);
        for (guint i = 0; i < own->len; i++)
            sentences_add(comparison->warnings, "%s: %s",
                          by_side ? names[each->build] : each->recording->path,
                          (const char *)own->pdata[i]);
    }
}

static struct comparison *comparison_create(struct view_input *runs,
                                            const struct comparison_request *request)
{
    const struct profile *model = runs[0].profile;
    for (size_t run = 1; run < design_run_count(&request->design); run++) {
        const struct profile *other = runs[run].profile;
        if ((profile_timed(model) && !profile_timed(other)) ||
            (profile_has_bursts(model) && !profile_has_bursts(other)))
            model = other;
    }
    const bool of_all_time = request->of_all_time && model->traits.can_have & HAS_CPU_TIME;
    struct comparison *comparison = g_new(struct comparison, 1);
    *comparison = (struct comparison){
        .request = *request,
        .runs = runs,
        .model = model,
        .matches = matches_create(runs, design_run_count(&request->design), of_all_time),
        .rows = g_ptr_array_new_with_free_func(difference_destroy),
        .of_means = model->traits.breaks_totals,
        .of_all_time = of_all_time,
        .notes = g_ptr_array_new_with_free_func(g_free),
        .warnings = g_ptr_array_new_with_free_func(g_free),
    };
    comparison->reliable = comparison_is_reliable(comparison);
    judge(comparison);
    timed_changes_judge(comparison);
    explanation_compute(comparison, &comparison->total);
    for (guint i = 0; i < comparison->rows->len; i++)
        comparison
            ->verdicts[((struct difference *)comparison->rows->pdata[i])->judgement.verdict]++;
    mark_minor_rows(comparison);
    note_moved_cost(comparison);
    cross_checks_judge(comparison);
    gate_decide(comparison);
    comparison->progress = gate_progress(comparison);
    g_ptr_array_sort_with_data(comparison->rows, compare_differences, &comparison->request.order);
    cut_rows(comparison);
    for (guint i = 0; i < comparison->rows->len; i++)
        explanation_compute(comparison, comparison->rows->pdata[i]);
    add_notes(comparison);
    return comparison;
}

GPtrArray *comparisons_create(const GPtrArray *sessions, const struct comparison_request *request,
                              GError **error)
{
    const struct session *first = sessions->pdata[0];
    g_autoptr(GPtrArray) comparisons = g_ptr_array_new_with_free_func(comparison_destroy);
    for (guint i = 0; i < first->profiles->len; i++) {
        const struct profile *profile = first->profiles->pdata[i];
        g_autofree struct view_input *runs =
            view_inputs_line_up(sessions, profile, i == 0 ? error : NULL);
        if (!runs && i == 0)
            return NULL;
        if (!(profile->traits.can_have & HAS_COST)) {
            g_set_error(error, MEMLENS_ERROR, ERROR_FORMAT, "%s has no cost to compare",
                        first->path);
            return NULL;
        }
        for (guint run = 0; runs && run < sessions->len; run++) {
            runs[run].build = run < request->design.runs[BEFORE] ? BEFORE : AFTER;
            if (i == 0 && request->quantity.measure &&
                !quantity_check(request->quantity, runs[run].profile, error))
                return NULL;
        }
        if (!runs) {
            sentences_add(((struct comparison *)comparisons->pdata[0])->warnings,
                          "%s is left out, since some recording has no samples of it.",
                          profile_event(profile)->name);
            continue;
        }
        struct comparison *comparison = comparison_create(g_steal_pointer(&runs), request);
        for (guint run = 0; run < sessions->len; run++)
            comparison->recorder_samples[comparison->runs[run].build] +=
                ((const struct session *)sessions->pdata[run])->recorder_samples;
        add_warnings(comparison, sessions);
        g_ptr_array_add(comparisons, comparison);
    }
    return g_steal_pointer(&comparisons);
}
