#include "views/summary.h"

#include "aggregate/tlb_census.h"
#include "views/basis.h"
#include "views/caveats.h"

#include <math.h>

#define RATE_WITH_INTERVAL "Miss %\n(95% CI)"

// Appends to a list whose parts have commas between them.
G_GNUC_PRINTF(2, 3) static void add_part(GString *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_string_append(text, text->len ? ", " : "");
    g_string_append_vprintf(text, format, arguments);
    va_end(arguments);
}

static void add_count(GString *text, uint64_t count, const char *what)
{
    g_autofree char *number = style_count(count);
    add_part(text, "%s %s", number, what);
}

GString *summary_machine(const struct machine *machine)
{
    GString *text = g_string_new(machine->cpu_name ?: machine->arch);
    if (machine->cpus)
        add_count(text, machine->cpus, machine->cpus == 1 ? "CPU" : "CPUs");
    if (machine->release)
        add_part(text, "Linux %s", machine->release);
    if (machine->host)
        add_part(text, "host %s", machine->host);
    return text->len ? text : g_string_append(text, "not recorded");
}

static GString *describe_event(const struct profile *profile, guint index)
{
    const struct event *event = profile->events->pdata[index];
    GString *text = g_string_new(event->name);
    g_autofree char *period = style_count(event->attr.sample_period);
    if (event->attr.freq)
        add_part(text, "period varies (%s Hz)", period);
    else
        add_part(text, "period %s %s", period, (const char *)profile->units->pdata[index]);
    return text;
}

GString *summary_threshold(const struct profile *profile)
{
    const struct traits *traits = &profile->traits;
    GString *text = g_string_new(NULL);
    if (traits->threshold)
        add_part(text, "loads slower than %u cycles", traits->threshold);
    if (traits->threshold && traits_are_converted(traits))
        g_string_append_printf(text, " (%.0f ns)", traits_from_cycles(traits, traits->threshold));
    if (profile_timed(profile))
        add_part(text, "a timed load over %u ns counts as a miss",
                 profile_timed(profile)->traits.miss_threshold);
    if (traits->l3_miss_only)
        add_part(text, "L3 misses only");
    if (traits->streaming_stores_only)
        add_part(text, "streaming stores only");
    return text->len || !traits->samples_operations ? text : g_string_append(text, "none");
}

static GString *describe_samples(const struct recording *recording, const struct profile *profile)
{
    GString *text = g_string_new(NULL);
    g_autofree char *all = style_count(recording->samples - profile_loads_read(profile));
    add_count(text, profile->outcomes[OUTCOME_USED], "used of ");
    g_string_append(text, all);
    add_count(text, recording->lost, "lost");
    if (profile_timed(profile))
        add_count(text, profile_timed(profile)->total.sums.samples, "timed loads");
    if (recording->throttles)
        add_count(text, recording->throttles,
                  recording->throttles == 1 ? "time throttled" : "times throttled");
    if (caveats_too_few(profile))
        add_part(text, "too few for firm figures");
    if (tlb_census_erased(profile, NULL) > 0)
        add_part(text, "TLB fields erased by the kernel");
    if (!recording->complete)
        add_part(text, "recording incomplete");
    return text;
}

static GString *describe_left_out(const uint64_t outcomes[OUTCOME_COUNT])
{
    static const char *const reasons[OUTCOME_COUNT] = {
        [OUTCOME_NOT_MEMORY] = "not memory operations",
        [OUTCOME_PREFETCH] = "software prefetches",
        [OUTCOME_INVALID] = "invalid",
        [OUTCOME_OTHER_EVENT] = "of other events",
        [OUTCOME_FILTERED] = "filtered out",
    };
    GString *text = g_string_new(NULL);
    for (unsigned outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        if (reasons[outcome] && outcomes[outcome])
            add_count(text, outcomes[outcome], reasons[outcome]);
    }
    return text;
}

static GString *describe_hits(const struct profile *profile)
{
    const struct tally *total = &profile->total;
    GString *text = g_string_new(NULL);
    if (!total->counts[COUNT_PLAIN_HITS])
        return text;
    const uint32_t hits = total->counts[COUNT_PLAIN_HITS];
    const bool biased = traits_bias_rate(&profile->traits, HAS_L1_MISS);
    g_autofree char *of_samples =
        biased ? style_count(hits) : style_percent((double)hits / total->sums.samples);
    g_string_printf(text, "%s of the used samples", of_samples);
    if (profile->traits.latency == METRIC_LOAD_LATENCY && total->metrics[METRIC_LOAD_LATENCY].sum) {
        g_autofree char *of_latency = style_percent(tally_hit_latency_share(total, total));
        g_string_append_printf(text, " and %s of the %sload latency", of_latency,
                               biased ? "sampled " : "");
    }
    return g_string_append(text, " are plain L1 hits, which are no cost");
}

static GString *describe_averages(const double averages[AVERAGE_COUNT], const struct traits *traits)
{
    GString *text = g_string_new(NULL);
    if (!isnan(averages[AVERAGE_L1_MISS_RATE])) {
        g_autofree char *rate = style_percent(averages[AVERAGE_L1_MISS_RATE]);
        add_part(text, "%s of all loads missed L1", rate);
    }
    if (!isnan(averages[AVERAGE_WALK_CYCLES]))
        add_part(text, "%.1f %s per page walk",
                 traits_from_cycles(traits, averages[AVERAGE_WALK_CYCLES]),
                 traits_latency_unit(traits));
    if (!isnan(averages[AVERAGE_MISSES_IN_FLIGHT]))
        add_part(text, "%.1f L1 misses in flight", averages[AVERAGE_MISSES_IN_FLIGHT]);
    return text->len ? g_string_append(text, " (whole-run averages, counted and not sampled)")
                     : text;
}

struct document *summary_add_document(struct printout *output, const char *name,
                                      const struct view_input *runs, size_t count,
                                      const GPtrArray *warnings)
{
    const struct event *event = profile_event(runs[0].profile);
    GString *title = g_string_new(name);
    if (runs[0].one_of_several)
        g_string_append_printf(title, ": %s", event->pmu ?: event->name);
    if (view_inputs_are_synthetic(runs, count))
        g_string_append(title, " (SYNTHETIC: made-up samples)");
    struct document *document = document_create(g_string_free(title, false), warnings);
    g_ptr_array_add(output->documents, document);
    return document;
}

struct document *summary_of_profile(struct printout *output, const char *name,
                                    const struct view_input *input, struct column metric,
                                    const GPtrArray *warnings)
{
    const struct recording *recording = input->recording;
    const struct profile *profile = input->profile;
    g_auto(basis_t) basis = basis_of(input, 1, metric);
    struct machine machine = recording->machine;
    machine.release = basis.releases;
    struct document *document = summary_add_document(output, name, input, 1, warnings);
    document_add_routine_fact(document, "Machine", summary_machine(&machine));
    document_add_fact(document, "Command", g_string_new(recording->command));
    for (guint i = 0; i < profile->events->len; i++)
        document_add_routine_fact(document, "Event", describe_event(profile, i));
    (traits_filter_samples(&profile->traits) ? document_add_fact : document_add_routine_fact)(
        document, "Threshold", summary_threshold(profile));
    g_autofree char *duration =
        style_duration((double)(recording->last_time - recording->first_time));
    document_add_routine_fact(document, "Duration",
                              g_string_new(recording->last_time ? duration : NULL));
    document_add_fact(document, "Samples", describe_samples(recording, profile));
    basis_add_facts(document, &basis, NULL);
    document_add_routine_fact(document, "Time", caveats_describe_cpu_time(profile));
    return document;
}

void summary_add_report(struct document *document, const struct profile *profile,
                        const uint64_t outcomes[OUTCOME_COUNT],
                        const double averages[AVERAGE_COUNT])
{
    document_add_routine_fact(document, "Left out", describe_left_out(outcomes));
    document_add_routine_fact(document, "L1 hits", describe_hits(profile));
    document_add_fact(document, "Averages", describe_averages(averages, &profile->traits));
}

char *summary_figure(double value, enum figure_kind kind, const struct traits *traits)
{
    if (isnan(value))
        return g_strdup("-");
    if (kind == FIGURE_FRACTION)
        return style_percent(value);
    if (kind == FIGURE_COST && traits->cost_unit == COST_NANOSECONDS)
        return style_duration(value);
    return g_strdup_printf("%.*f", kind == FIGURE_MEAN && value < 9.95 ? 1 : 0, value);
}

static bool shows_interval(struct column column, const struct profile *profile)
{
    return profile_has_bursts(profile) && column_equal(column, column_named("miss_rate"));
}

void summary_add_column(struct grid *grid, struct column column, const struct profile *profile,
                        bool sorted)
{
    g_autofree char *heading = column_heading(column, profile, false),
                    *brief = column_heading(column, profile, true);
    if (shows_interval(column, profile))
        grid_add_figures(grid, RATE_WITH_INTERVAL, RATE_WITH_INTERVAL, sorted);
    else
        grid_add_figures(grid, heading, brief, sorted);
}

char *summary_interval(const struct profile *profile, const struct tally *row)
{
    const double low = column_value(column_named("miss_rate_low"), profile, row),
                 high = column_value(column_named("miss_rate_high"), profile, row);
    return isnan(low) ? NULL : g_strdup_printf("(%.0f-%.0f)", floor(100 * low), ceil(100 * high));
}

void summary_add_figure(struct grid *grid, struct column column, const struct profile *profile,
                        const struct tally *row)
{
    const double value = column_value(column, profile, row);
    g_autofree char *figure = summary_figure(value, column.measure->kind, &profile->traits),
                    *interval =
                        shows_interval(column, profile) ? summary_interval(profile, row) : NULL;
    // The padding keeps the rates of all rows in line.
    grid_take_figure(
        grid, interval ? g_strdup_printf("%s %8s", figure, interval) : g_steal_pointer(&figure),
        value);
}
