#include "views/diff/cross_checks.h"

#include "aggregate/tlb_census.h"
#include "base/order.h"
#include "base/text.h"

#include <math.h>

#define MEASURED_NOISE 0.005  // No two runs agree better in their time, except by chance.
#define SPOILT_SHARE_MAX 0.05 // Of the runs of `memlens compare`.
#define NEARLY_ALL 0.8 // Of the CPU time. With --user or --kernel, less of it may be sampled.
#define CONTROL_SAMPLES_MIN 100
#define CHANGED_SHARE_MIN 0.01
#define IMAGES_NAMED_MAX 3
#define UNDECODED_SHARE_MIN 0.01
#define UNDECODED_SAMPLES_MIN 20 // Fewer may all have met a patch site by chance.
#define LOST_MAX 0.01
#define ERASED_DIFFERENCE_MAX 0.1 // In the share of samples with erased TLB fields.

// `estimates` has one for each run, not yet divided by the work.
static struct cross_check judge(const struct comparison *comparison, struct estimate *estimates,
                                bool reliable)
{
    const struct comparison_request *request = &comparison->request;
    for (size_t run = 0; run < comparison_run_count(comparison); run++) {
        const double work = request->work[comparison->runs[run].build];
        estimates[run] =
            (struct estimate){estimates[run].value / work, estimates[run].variance / (work * work),
                              estimates[run].drift / (work * work)};
    }
    struct cross_check check = {.known = true};
    statistics_judge(&(struct experiment){request->design, 0, estimates, request->least_effect},
                     &check.judgement);
    if (!reliable)
        judgement_withdraw(&check.judgement);
    return check;
}

static struct estimate measured_time(double time)
{
    return (struct estimate){time, pow(MEASURED_NOISE * time, 2)};
}

// A single run may have waited for a CPU or a disk for any time, so it gets no verdict.
static struct estimate elapsed_time(double time)
{
    struct estimate estimate = measured_time(time);
    estimate.drift = time * time;
    return estimate;
}

static void judge_elapsed(struct comparison *comparison)
{
    g_autofree struct estimate *estimates =
        g_new0(struct estimate, comparison_run_count(comparison));
    struct estimate *next = estimates;
    for (enum side side = BEFORE; side < SIDES; side++) {
        for (size_t run = 0; run < comparison->request.design.runs[side]; run++)
            *next++ = elapsed_time(
                (double)g_array_index(comparison->request.elapsed[side], uint64_t, run));
    }
    comparison->elapsed = judge(comparison, estimates, true);
}

// The recorder's count is of the whole recording, so it does not hold for a part.
static struct estimate counted_time(const struct view_input *run)
{
    const struct filter *filter = run->filter;
    const double time = (double)recording_cpu_time(run->recording) -
                        (double)filter_omitted_recorder(filter, run->recording).cpu_time;
    return measured_time(filter_fields(filter) || filter->regions ? 0 : fmax(time, 0));
}

static struct estimate sampled_time(const struct view_input *run)
{
    const double time = (double)run->profile->sampled_time;
    const uint64_t samples = profile_samples_read(run->profile);
    return (struct estimate){time,
                             time * fmax((double)profile_event(run->profile)->attr.sample_period,
                                         time / (double)MAX(samples, 1))};
}

// All runs must have it from the same source.
static void judge_cpu_time(struct comparison *comparison)
{
    static struct estimate (*const sources[])(const struct view_input *) = {counted_time,
                                                                            sampled_time};
    const size_t count = comparison_run_count(comparison);
    g_autofree struct estimate *estimates = g_new(struct estimate, count);
    for (size_t i = 0; i < G_N_ELEMENTS(sources) && !comparison->cpu_time.known; i++) {
        size_t run = 0;
        while (run < count && (estimates[run] = sources[i](&comparison->runs[run])).value > 0)
            run++;
        // Lost samples do not spoil the count of a run that is known to have been whole.
        const bool is_whole = sources[i] == counted_time && comparison_has_own_runs(comparison);
        if (run < count)
            continue;
        comparison->cpu_time = judge(comparison, estimates, comparison->reliable || is_whole);
        comparison->total_repeats_cpu_time =
            is_whole && comparison->of_all_time && !filter_picks_code(comparison->runs->filter) &&
            comparison->total.judgement.values[BEFORE] >
                NEARLY_ALL * comparison->cpu_time.judgement.values[BEFORE];
    }
}

// The samples of one build of an image, in each run.
struct build {
    const char *name;
    double cost; // In all runs together.
    struct sums sums[];
};

static double cost_of(const struct profile *profile, const struct sums *sums)
{
    return wide_value(sums->weighted_cost) + (double)profile_cpu_time(profile, sums);
}

// Cells that a filter hides count too, so that user code is the control under --kernel.
static GPtrArray *list_builds(const struct comparison *comparison)
{
    const size_t count = comparison_run_count(comparison);
    GPtrArray *builds = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) by_id = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) by_image = g_hash_table_new(NULL, NULL);
    for (size_t run = 0; run < count; run++) {
        FOR_EACH_CELL (cell, comparison->runs[run].profile->cells) {
            const struct image *image = cell->site.image;
            struct build *build = g_hash_table_lookup(by_image, image);
            if (!build) {
                const struct build_id id = image_build_id(image);
                g_autofree char *text = build_id_text(&id);
                build = id.size ? g_hash_table_lookup(by_id, text) : NULL;
                if (!build) {
                    build = g_malloc0(sizeof *build + count * sizeof *build->sums);
                    build->name = image->name;
                    g_ptr_array_add(builds, build);
                    g_hash_table_insert(by_id, g_steal_pointer(&text), build);
                }
                g_hash_table_insert(by_image, UNCONST(image), build);
            }
            sums_merge(&build->sums[run], &cell->tally.sums);
            build->cost += cost_of(comparison->runs[run].profile, &cell->tally.sums);
        }
    }
    return builds;
}

static int costlier_first(const void *left, const void *right)
{
    const struct build *a = *(struct build *const *)left, *b = *(struct build *const *)right;
    return ORDER(b->cost, a->cost);
}

static void judge_control(struct comparison *comparison)
{
    const size_t count = comparison_run_count(comparison);
    g_autoptr(GPtrArray) builds = list_builds(comparison);
    g_ptr_array_sort(builds, costlier_first);
    g_autofree struct sums *sums = g_new0(struct sums, count);
    g_autoptr(GString) names = g_string_new(NULL);
    double all = 0, changed = 0;
    for (guint i = 0, kept = 0; i < builds->len; i++) {
        const struct build *build = builds->pdata[i];
        bool everywhere = true;
        for (size_t run = 0; run < count; run++)
            everywhere &= build->sums[run].samples > 0;
        all += build->cost;
        changed += everywhere ? 0 : build->cost;
        for (size_t run = 0; everywhere && run < count; run++)
            sums_merge(&sums[run], &build->sums[run]);
        if (everywhere && kept++ <= IMAGES_NAMED_MAX)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "",
                                   kept <= IMAGES_NAMED_MAX ? build->name : "and others");
    }
    g_autofree struct estimate *estimates = g_new(struct estimate, count);
    for (size_t run = 0; run < count; run++) {
        if (sums[run].samples < CONTROL_SAMPLES_MIN || changed < CHANGED_SHARE_MIN * all)
            return;
        const struct profile *profile = comparison->runs[run].profile;
        const double time = (double)profile_cpu_time(profile, &sums[run]);
        estimates[run] =
            (struct estimate){cost_of(profile, &sums[run]),
                              wide_value(sums[run].squares) +
                                  time * time / MAX(sums[run].samples - sums[run].costly, 1)};
    }
    comparison->control = judge(comparison, estimates, comparison->reliable);
    comparison->control_images = g_strdup(names->str);
}

void cross_checks_judge(struct comparison *comparison)
{
    if (comparison_has_own_runs(comparison))
        judge_elapsed(comparison);
    judge_cpu_time(comparison);
    if (!comparison->of_means)
        judge_control(comparison);
    const struct judgement *control = &comparison->control.judgement;
    // Runs in pairs have ruled out the machine as the cause.
    if (comparison->control.known && judgement_direction(control) &&
        !comparison->request.design.paired)
        sentences_add(
            comparison->warnings,
            "Code that is the same on both sides (%s) changed by %+.0f%% too. Unless the "
            "new build gives it other work to do, the runs differ in more than the build. "
            "memlens compare tells which, by running both in turn.",
            comparison->control_images, 100 * control->change);
}

// Of the images with one name.
struct times {
    struct sums decoded, undecoded;
};

static GHashTable *times_by_image(const struct profile *profile)
{
    GHashTable *images = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    FOR_EACH_CELL (cell, profile->cells) {
        // Any decoded sample shows that the code is there, even one that a filter hides.
        if (cell->hidden && cell->precision == PRECISION_UNDECODED)
            continue;
        struct times *times = g_hash_table_lookup(images, cell->site.image->name);
        if (!times)
            g_hash_table_insert(images, UNCONST(cell->site.image->name),
                                times = g_new0(struct times, 1));
        sums_merge(cell->precision == PRECISION_UNDECODED ? &times->undecoded : &times->decoded,
                   &cell->tally.sums);
    }
    return images;
}

// Time at Access cannot be compared with plain CPU time. That would happen where only one of two
// timer recordings comes with the code of some image.
static bool decoding_is_even(const struct view_input *runs, size_t count, GPtrArray *warnings)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);
    for (size_t run = 0; runs->profile->traits.can_have & HAS_CPU_TIME && run < count; run++)
        g_ptr_array_add(all, times_by_image(runs[run].profile));
    bool even = true;
    for (guint run = 0; run < all->len; run++) {
        const struct profile *profile = runs[run].profile;
        GHashTableIter each;
        void *name, *value;
        for (g_hash_table_iter_init(&each, all->pdata[run]);
             g_hash_table_iter_next(&each, &name, &value);) {
            const struct times *own = value;
            if (own->decoded.samples || own->undecoded.samples < UNDECODED_SAMPLES_MIN ||
                sums_share_with_cpu_time(&own->undecoded, &profile->total.sums, &profile->traits) <
                    UNDECODED_SHARE_MIN)
                continue;
            for (guint other = 0; other < all->len; other++) {
                const struct times *theirs = g_hash_table_lookup(all->pdata[other], name);
                if (!theirs || !theirs->decoded.samples)
                    continue;
                even = false;
                sentences_add(warnings,
                              "%s: the code of %s is missing, so it has CPU time where another "
                              "recording has Time at Access, and every verdict is inconclusive. "
                              "Supply that file for all recordings, or for none.",
                              runs[run].recording->path, (const char *)name);
            }
        }
    }
    return even;
}

// NULL if its samples are whole. A short run of `memlens compare` may well have none.
static const char *why_spoilt(const struct comparison *comparison, const struct view_input *run)
{
    const struct recording *recording = run->recording;
    const double lost = (double)recording->lost;
    return lost > LOST_MAX * ((double)recording->samples + lost)
               ? "over 1% of its samples were lost"
           : recording_was_throttled(recording)
               ? "it was throttled for over 1% of its samples or time"
           : !recording->complete ? "it is incomplete"
           : !run->profile->outcomes[OUTCOME_USED] && !comparison_has_own_runs(comparison)
               ? "it has no samples to compare"
               : NULL;
}

static bool samples_are_whole(const struct comparison *comparison)
{
    const size_t count = comparison_run_count(comparison);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    size_t spoilt = 0;
    for (size_t run = 0; run < count; run++) {
        const char *why = why_spoilt(comparison, &comparison->runs[run]);
        g_autofree char *name = comparison_run_name(comparison, run);
        if (why && (!spoilt++ || !comparison_has_own_runs(comparison)))
            sentences_add(warnings, "%s: %s, so every verdict %sis inconclusive.", name, why,
                          comparison_has_own_runs(comparison) ? "on samples " : "");
    }
    if ((double)spoilt <=
        (comparison_has_own_runs(comparison) ? SPOILT_SHARE_MAX * (double)count : 0))
        return true;
    sentences_add_all(comparison->warnings, warnings);
    return false;
}

bool comparison_is_reliable(const struct comparison *comparison)
{
    bool reliable =
        comparison->of_all_time ||
        decoding_is_even(comparison->runs, comparison_run_count(comparison), comparison->warnings);
    const double erased = tlb_census_erased(comparison->runs[0].profile, NULL);
    for (size_t run = 0; run < comparison_run_count(comparison); run++) {
        if (fabs(tlb_census_erased(comparison->runs[run].profile, NULL) - erased) >
            ERASED_DIFFERENCE_MAX) {
            reliable = false;
            sentences_add(
                comparison->warnings,
                "The kernel erased the TLB fields of more samples in one recording than in "
                "another. Their costs differ by that alone, so every verdict is inconclusive.");
        }
    }
    return samples_are_whole(comparison) && reliable;
}
