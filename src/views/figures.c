#include "views/figures.h"

#include "aggregate/bins.h"
#include "query/code_keys.h"
#include "render/histogram.h"
#include "symbolize/source.h"
#include "views/summary.h"

#include <math.h>

#define CONTEXT_LINES 3
#define SCALE_UNNOTICED 0.005

static char *percentiles_of(const struct tally *tally, enum metric metric,
                            const struct profile *profile)
{
    static const char *const statistics[] = {"p50", "p90", "p99", "max"};
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(statistics); i++) {
        g_autofree char *value =
            summary_figure(column_value(column_of(metric, statistics[i]), profile, tally),
                           FIGURE_COUNT, &profile->traits);
        g_string_append_printf(text, "%s%s %s", i ? "   " : "", statistics[i], value);
    }
    return g_string_free(text, false);
}

static char *coverage_of(const struct tally *tally, enum metric metric, bool compares,
                         const struct profile *profile)
{
    const enum profile_kind kind = profile_of_metrics(profile)->traits.kind;
    const bool timed = kind == PROFILE_TIMED;
    const uint32_t count = profile_metric(profile, tally, metric)->count,
                   all = tally_joined(tally, kind)->sums.samples;
    g_autofree char *part = style_count(count), *whole = style_count(all);
    // A comparison drops the rows without a cost, so it has no true total. And the share of the
    // samples that have a miss latency is a miss rate.
    if (compares || traits_bias_rate(&profile->traits, HAS_L1_MISS))
        return g_strconcat(part, timed ? " timed loads" : " samples", NULL);
    if (timed && metric == METRIC_LOAD_LATENCY)
        return g_strconcat(part, " timed loads", NULL);
    g_autofree char *share = style_percent((double)count / MAX(all, 1));
    return g_strdup_printf("%s of %s %s (%s)", part, whole,
                           timed ? "timed loads" : "memory operations", share);
}

static double mean_weight(const struct distribution *distribution)
{
    return distribution->weight ? (double)distribution->weight / distribution->count : NAN;
}

// Turns a side's counts into those of one run that has the work and the period of a run after, so
// that the same behaviour gives the same heights.
static void scale_series(struct series *series, const struct distribution *own,
                         const struct distribution *after, double work)
{
    const double periods = mean_weight(own) / mean_weight(after);
    const double scale = (isnan(periods) ? 1 : periods) / work;
    for (unsigned i = 0; i < series->bins.count; i++)
        series->bins.values[i] *= scale;
    series->bins.beyond *= scale;
    if (own->count && fabs(scale - 1) > SCALE_UNNOTICED) {
        g_autofree char *counted = series->coverage;
        series->coverage = g_strdup_printf("%s, scaled by %.3g to one run of equal work and period",
                                           counted, scale);
    }
}

// Many bins for few samples would show mostly noise.
static unsigned bins_for(const struct distribution *first, const struct distribution *last)
{
    return (unsigned)(2 * sqrt(MIN(first->count, last->count) ?: MAX(first->count, last->count)));
}

// `room` is the most bins that fit a terminal, or 0 to choose by the number of samples.
static void add_histograms(GArray *figures, const struct tally *const *tallies, const double *work,
                           const struct profile *profile, bool synthetic, unsigned room)
{
    const unsigned count = tallies[1] ? 2 : 1;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (!column_possible(column_of(metric, "mean"), profile) ||
            !traits_draw_metric(&profile->traits, metric))
            continue;
        const struct distribution *values[] = {profile_metric(profile, tallies[0], metric),
                                               profile_metric(profile, tallies[count - 1], metric)};
        const uint64_t reach = MAX(bins_reach(values[0]), bins_reach(values[1]));
        const unsigned bins = room ?: bins_for(values[0], values[1]);
        const struct metric_names *names = metric_names_for(metric, profile);
        struct figure figure = {g_strconcat(names->title, synthetic ? " (synthetic)" : "", NULL),
                                names->axis, true, count};
        for (unsigned i = 0; i < count; i++) {
            figure.series[i] = (struct series){bins_cut(values[i], reach, bins),
                                               percentiles_of(tallies[i], metric, profile),
                                               coverage_of(tallies[i], metric, count > 1, profile)};
            if (count > 1)
                scale_series(&figure.series[i], values[i], values[1], work[i]);
            figure.empty &= !values[i]->count;
        }
        g_array_append_val(figures, figure);
    }
}

static void add_excerpts(GArray *excerpts, const struct frame *frames, uint32_t depth,
                         int64_t built, struct source_files *sources)
{
    for (uint32_t i = 0; i < depth; i++) {
        const struct frame *frame = &frames[i];
        enum source_match match = SOURCE_MATCHES;
        for (uint32_t k = 0; k < depth; k++) {
            const enum source_match other = g_str_equal(frames[k].file, frame->file)
                                                ? source_files_match(sources, &frames[k], built)
                                                : SOURCE_MATCHES;
            match = MAX(match, other);
        }
        const struct excerpt excerpt = {
            g_strdup_printf("%s %s, at %s:%u", i ? "inlined:" : "The costliest place is in",
                            frame->function ?: "assembly", frame->file, frame->line),
            frame->line > CONTEXT_LINES ? frame->line - CONTEXT_LINES : 1, frame->line,
            g_ptr_array_new_with_free_func(g_free), source_warning(frame->file, match)};
        const char *text;
        for (uint32_t k = 0; k <= 2 * CONTEXT_LINES &&
                             (text = source_files_line(sources, frame->file, excerpt.first + k));
             k++)
            g_ptr_array_add(excerpt.lines, g_strdup(text));
        g_array_append_val(excerpts, excerpt);
    }
}

// Adds to a detail's text why it has no histogram, or no source.
static void explain_gaps(struct detail *detail, bool of_code)
{
    bool drawn = false;
    for (guint i = 0; i < detail->figures->len; i++)
        drawn |= !g_array_index(detail->figures, struct figure, i).empty;
    const char *histogram =
        drawn ? ""
        : detail->figures->len
            ? "There is no histogram, since no sample of this row has a latency. "
            : "There is no histogram, since the recording has no latencies. ";
    const char *source = detail->excerpts->len ? ""
                         : of_code
                             ? "There is no source, since no line is known for this code: it needs "
                               "debug information."
                             : "Source is shown when the rows are code, as with --by function.";
    g_autofree char *own = detail->text;
    detail->text = g_strchomp(g_strconcat(own ?: "", own ? ". " : "", histogram, source, NULL));
}

void figures_add(struct document *document, const struct printout *output,
                 const struct profile *profile, bool synthetic, struct row_samples total,
                 const struct row_samples *rows)
{
    const bool html = output->format == FORMAT_HTML;
    document->sections_before_figures = document->sections->len;
    add_histograms(document->figures, total.tallies, total.work, profile, synthetic,
                   html ? 0 : histogram_room(&output->style));
    if (!html || !document->details->len)
        return;
    g_autoptr(source_files_t) sources = source_files_create(rows->input->source_directories);
    const bool of_code = keys_in_function(rows->input->keys);
    for (guint i = 0; of_code && i < document->details->len; i++)
        resolver_expect(rows[i].input->catalog->resolver, rows[i].cell->site);
    for (guint i = 0; i < document->details->len; i++) {
        struct detail *detail = &g_array_index(document->details, struct detail, i);
        add_histograms(detail->figures, rows[i].tallies, total.work, profile, synthetic, 0);
        const struct view_input *input = rows[i].input;
        const struct cell *cell = rows[i].cell;
        const struct own_line *own =
            own_line_of_cell(input->keys, input->catalog, input->profile, cell);
        const struct location *location = of_code ? key_location(input->catalog, cell) : NULL;
        struct resolver *resolver = input->catalog->resolver;
        if (own && own->frame.file)
            add_excerpts(detail->excerpts, &own->frame, 1,
                         resolver_status(resolver, own->found_in).built, sources);
        if (location)
            add_excerpts(detail->excerpts, location->frames, location->depth,
                         resolver_status(resolver, cell->site.image).built, sources);
        explain_gaps(detail, of_code);
    }
}
