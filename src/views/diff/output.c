#include "views/diff/output.h"

#include "base/names.h"
#include "views/basis.h"
#include "views/diff/explanation.h"
#include "views/figures.h"
#include "views/summary.h"

#include <math.h>

#define EXPLAINED_MAX 8

static char *amount_of(const struct comparison *comparison, double value)
{
    if (comparison->model->traits.cost_unit == COST_NANOSECONDS &&
        !comparison->request.quantity.measure)
        return style_duration(value);
    return style_amount(value);
}

static GString *describe_side(const struct comparison *comparison, enum side side)
{
    const size_t first = side == BEFORE ? 0 : comparison->request.design.runs[BEFORE];
    const size_t runs = comparison->request.design.runs[side];
    const char *name = comparison->request.names[side];
    GString *text = g_string_new(name);
    uint64_t samples = 0;
    for (size_t run = first; run < first + runs; run++) {
        if (!name)
            g_string_append_printf(text, "%s%s", run > first ? ", " : "",
                                   comparison->runs[run].recording->path);
        samples += comparison->runs[run].profile->outcomes[OUTCOME_USED];
    }
    g_autofree char *release = basis_releases(comparison->runs + first, runs);
    g_autofree char *count = style_count(samples);
    g_string_append(text, " (");
    if (name)
        g_string_append_printf(text, "%zu run%s, ", runs, runs == 1 ? "" : "s");
    g_string_append_printf(text, "%s sample%s%s%s)", count, samples == 1 ? "" : "s",
                           release ? ", Linux " : "", release ?: "");
    return text;
}

// Frees `before` and `after`.
static GString *describe_judgement(const struct judgement *judgement, char *before, char *after)
{
    g_autofree char *change = change_describe_with_interval(judgement);
    GString *text = g_string_new(change_verdict_names[judgement->verdict]);
    g_string_append(text, ": ");
    if (before)
        g_string_append_printf(text, "%s to %s, ", before, after);
    g_string_append(text, change);
    g_free(before);
    g_free(after);
    return text;
}

static GString *describe_total(const struct comparison *comparison)
{
    if (comparison->total_repeats_cpu_time)
        return g_string_new(NULL);
    const struct judgement *total = &comparison->total.judgement;
    GString *text = describe_judgement(total, amount_of(comparison, total->values[BEFORE]),
                                       amount_of(comparison, total->values[AFTER]));
    g_autofree char *why = comparison_has_own_runs(comparison) && !judgement_direction(total)
                               ? NULL
                               : explanation_describe(comparison, &comparison->total);
    if (why)
        g_string_append_printf(text, "; %s", why);
    return text;
}

// It stands in for a total that is not shown.
static GString *describe_cause(const struct comparison *comparison)
{
    g_autofree char *why = comparison->total_repeats_cpu_time && comparison->total.cause
                               ? explanation_describe(comparison, &comparison->total)
                               : NULL;
    return g_string_new(why);
}

static GString *describe_time(const struct comparison *comparison, const struct judgement *time)
{
    GString *text = describe_judgement(time, style_duration(time->values[BEFORE]),
                                       style_duration(time->values[AFTER]));
    if (filter_picks_code(comparison->runs[0].filter))
        g_string_append(text, "; of all code, and not gated");
    return text;
}

static GString *describe_cpu_time(const struct comparison *comparison)
{
    const struct judgement *time = &comparison->cpu_time.judgement;
    if (!comparison->cpu_time.known)
        return g_string_new("not known, so a lower cost may still be a slower program");
    GString *text = describe_time(comparison, time);
    const enum change_verdict total = comparison->total.judgement.verdict;
    if (comparison->of_all_time || comparison->request.quantity.measure)
        return text;
    if (time->verdict == CHANGE_REGRESSED && total == CHANGE_IMPROVED)
        g_string_append(text, "; the work takes longer, although it waits less for memory");
    else if (judgement_direction(time) && total == CHANGE_UNCHANGED &&
             !filter_picks_code(comparison->runs[0].filter))
        g_string_append(text, "; that is other work, since the cost of memory is the same");
    return text;
}

static GString *describe_elapsed(const struct comparison *comparison)
{
    if (!comparison->elapsed.known)
        return g_string_new(NULL);
    GString *text = describe_time(comparison, &comparison->elapsed.judgement);
    if (judgement_direction(&comparison->elapsed.judgement) && comparison->cpu_time.known &&
        comparison->cpu_time.judgement.verdict == CHANGE_UNCHANGED)
        g_string_append(
            text,
            "; that is time off the CPU, such as for sleeps, locks or I/O, which no row shows");
    return text;
}

// Why the first of the result's lines that has no verdict has none, unless the gate has
// given the answer.
static GString *describe_reason(const struct comparison *comparison)
{
    if (comparison->gate == GATE_PASSED || comparison->gate == GATE_TRIPPED)
        return g_string_new(NULL);
    const struct judgement *lead =
        comparison->elapsed.known ? &comparison->elapsed.judgement : &comparison->total.judgement;
    const enum reason reason = lead->reason ?: comparison->cpu_time.judgement.reason;
    GString *text = g_string_new(NULL);
    if (reason)
        g_string_printf(text, "%s has no verdict: %s",
                        !lead->reason               ? "CPU time"
                        : comparison->elapsed.known ? "elapsed time"
                                                    : "the total",
                        comparison_reason_text(comparison, reason));
    return text;
}

static GString *describe_control(const struct comparison *comparison)
{
    if (!comparison->control.known)
        return g_string_new(NULL);
    GString *text = describe_judgement(&comparison->control.judgement, NULL, NULL);
    g_string_append_printf(text, " in code that is the same on both sides: %s",
                           comparison->control_images);
    return text;
}

static GString *describe_verdicts(const struct comparison *comparison)
{
    GString *text = g_string_new(NULL);
    for (enum change_verdict verdict = 0; verdict <= CHANGE_UNCHANGED; verdict++) {
        if (comparison->verdicts[verdict])
            g_string_append_printf(text, "%s%u %s", text->len ? ", " : "",
                                   comparison->verdicts[verdict], change_verdict_names[verdict]);
    }
    return text;
}

// Each recording has measured its own.
static GString *describe_thresholds(const struct comparison *comparison)
{
    GString *text = summary_threshold(comparison->model);
    uint32_t least = UINT32_MAX, most = 0;
    for (size_t run = 0; run < comparison_run_count(comparison); run++) {
        const uint32_t threshold =
            profile_timed(comparison->runs[run].profile)->traits.miss_threshold;
        least = MIN(least, threshold);
        most = MAX(most, threshold);
    }
    if (least != most)
        g_string_append_printf(text, "; the runs' thresholds are from %u to %u ns", least, most);
    return text;
}

static GString *describe_left_out(const struct comparison *comparison)
{
    const uint64_t *samples = comparison->recorder_samples;
    g_autofree char *before = style_count(samples[BEFORE]), *after = style_count(samples[AFTER]);
    GString *text = g_string_new(NULL);
    if (samples[BEFORE] || samples[AFTER])
        g_string_printf(text, "the samples of memlens itself: %s before and %s after", before,
                        after);
    return text;
}

static void add_facts(struct document *document, const struct comparison *comparison)
{
    const struct view_input *first = &comparison->runs[0];
    document_add_fact(document, "Elapsed", describe_elapsed(comparison));
    document_add_fact(document, "CPU time", describe_cpu_time(comparison));
    document_add_fact(document, "Total", describe_total(comparison));
    document_add_fact(document, "Cause", describe_cause(comparison));
    document_add_fact(document, "Unsure", describe_reason(comparison));
    document_add_fact(document, "Control", describe_control(comparison));
    document_add_fact(document, "Rows", describe_verdicts(comparison));
    document_add_fact(document, "Moved", g_string_new(comparison->moved));
    document_add_fact(document, "Gate", g_string_new(comparison->gate_reason));
    document_add_fact(document, "Before", describe_side(comparison, BEFORE));
    document_add_fact(document, "After", describe_side(comparison, AFTER));
    document_add_fact(document, "Left out", describe_left_out(comparison));
    document_add_fact(document, "CPU", g_string_new(first->recording->machine.cpu_name));
    document_add_fact(document, "Event", g_string_new(profile_event(first->profile)->name));
    if (profile_timed(comparison->model))
        document_add_fact(document, "Threshold", describe_thresholds(comparison));
    const size_t before = comparison->request.design.runs[BEFORE];
    g_auto(basis_t) earlier = basis_of(first, before, comparison_column(comparison));
    g_auto(basis_t) later = basis_of(first + before, comparison->request.design.runs[AFTER],
                                     comparison_column(comparison));
    if (comparison->of_all_time) {
        earlier.measured = earlier.used;
        later.measured = later.used;
    }
    basis_add_facts(document, &earlier, &later);
    document_add_fact(document, "Assumed", g_string_new(comparison->notes->pdata[0]));
    document_add_fact(document, "Noise", g_string_new(comparison->notes->pdata[1]));
    document_add_fact(
        document, "Compared",
        g_string_new(comparison->notes->len > 2 ? comparison->notes->pdata[2] : NULL));
}

static void add_row(struct document *document, const struct comparison *comparison,
                    const struct difference *row, bool shows_image)
{
    const struct judgement *judgement = &row->judgement;
    char **labels = row->match->labels + !shows_image;
    const int direction = judgement_direction(judgement);
    grid_mark_row(document->table, direction > 0   ? ROW_WORSE
                                   : direction < 0 ? ROW_BETTER
                                                   : ROW_PLAIN);
    for (char **label = labels; *label; label++)
        grid_take_cell(
            document->table,
            g_strconcat(*label, label[1] ? "" : precision_suffix(row->match->precision), NULL));
    for (enum side side = BEFORE; side < SIDES; side++)
        grid_take_figure(document->table, amount_of(comparison, judgement->values[side]),
                         judgement->values[side]);
    grid_take_figure(document->table, change_describe(judgement->change), judgement->change);
    grid_take_figure(document->table, change_describe_interval(judgement), judgement->low);
    grid_take_figure(document->table, g_strdup(change_verdict_names[judgement->verdict]),
                     -(double)judgement->verdict);
    document_add_detail(document, g_strjoinv(", ", labels), explanation_describe(comparison, row));
}

// If all rows are of one image, its column is dropped to make room for the names.
static bool needs_image_column(const struct comparison *comparison, const struct keys *keys)
{
    bool needed = !keys_in_function(keys) || keys->list[0]->identity != IDENTITY_IMAGE;
    const struct difference *first = comparison->rows->pdata[0];
    for (guint i = 1; i < comparison->rows->len; i++)
        needed |=
            !g_str_equal(((const struct difference *)comparison->rows->pdata[i])->match->labels[0],
                         first->match->labels[0]);
    return needed;
}

static void add_table(struct document *document, const struct comparison *comparison,
                      const struct style *style)
{
    const struct keys *keys = comparison->runs[0].keys;
    const bool shows_image = needs_image_column(comparison, keys);
    document->table = grid_create(style);
    for (unsigned i = !shows_image; i < keys->count; i++)
        grid_add_labels(document->table, keys_heading(keys, i));
    static const char *const headings[] = {"Before", "After", "Change", "95% Interval", "Verdict"};
    grid_add_columns(document->table, headings, 0, G_N_ELEMENTS(headings));
    GPtrArray *reasons = NULL;
    for (guint i = 0; i < comparison->rows->len; i++) {
        const struct difference *row = comparison->rows->pdata[i];
        add_row(document, comparison, row, shows_image);
        const struct detail *detail = &g_array_index(document->details, struct detail, i);
        const bool explained =
            !row->is_minor && judgement_direction(&row->judgement) &&
            (row->cause || !isnan(row->miss_rates[BEFORE] + row->miss_rates[AFTER]));
        if (explained && !reasons)
            reasons = document_add_section(document, "What Changed", NULL);
        g_autofree char *title = name_fold(detail->title);
        if (explained && reasons->len < EXPLAINED_MAX)
            sentences_add(reasons, "%s: %s.", title, detail->text);
    }
    grid_fold_names(document->table);
}

// An interval that excludes zero looks like a verdict, so say why the row has none.
static void explain_inconclusive_rows(struct document *document,
                                      const struct comparison *comparison)
{
    unsigned counts[REASON_UNRELIABLE + 1] = {0};
    for (guint i = 0; i < comparison->rows->len; i++) {
        const struct judgement *row =
            &((const struct difference *)comparison->rows->pdata[i])->judgement;
        counts[row->reason] += row->low > 0 || row->high < 0;
    }
    GPtrArray *lines = NULL;
    for (enum reason reason = REASON_NONE + 1; reason <= REASON_UNRELIABLE; reason++) {
        if (!counts[reason])
            continue;
        lines = lines ?: document_add_section(document, "Why Inconclusive", NULL);
        sentences_add(lines, "%u %s no verdict, although the interval excludes zero: %s.",
                      counts[reason], counts[reason] == 1 ? "row has" : "rows have",
                      comparison_reason_text(comparison, reason));
    }
}

static void add_histograms(struct document *document, const struct printout *output,
                           const struct comparison *comparison)
{
    g_autofree struct row_samples *samples = g_new(struct row_samples, comparison->rows->len);
    for (guint i = 0; i < comparison->rows->len; i++) {
        const struct difference *row = comparison->rows->pdata[i];
        samples[i] = (struct row_samples){{&row->sides[BEFORE].tally, &row->sides[AFTER].tally},
                                          row->match->input,
                                          row->match->cell};
    }
    const struct part *total = comparison->total.sides;
    struct row_samples all = {{&total[BEFORE].tally, &total[AFTER].tally}};
    for (enum side side = BEFORE; side < SIDES; side++)
        all.work[side] = (double)comparison->request.design.runs[side] *
                         comparison->request.work[side] / comparison->request.work[AFTER];
    figures_add(document, output, comparison->model,
                view_inputs_are_synthetic(comparison->runs, comparison_run_count(comparison)), all,
                samples);
}

static void add_document(struct printout *output, const struct comparison *comparison)
{
    const size_t runs = comparison_run_count(comparison);
    struct document *document =
        summary_add_document(output, "Comparison", comparison->runs, runs, comparison->warnings);
    add_facts(document, comparison);
    document->under_table = g_strdup(!comparison->rows->len ? "No sample has a cost."
                                     : comparison->cut      ? MORE_ROWS
                                                            : NULL);
    if (comparison->rows->len)
        add_table(document, comparison, &output->style);
    explain_inconclusive_rows(document, comparison);
    if (!comparison->request.hides_histograms)
        add_histograms(document, output, comparison);
}

void comparisons_write(struct printout *output, const GPtrArray *comparisons)
{
    if (output->format == FORMAT_CSV || output->format == FORMAT_JSON) {
        comparisons_write_data(output, comparisons);
        return;
    }
    for (guint i = 0; i < comparisons->len; i++)
        add_document(output, comparisons->pdata[i]);
}
