#include "views/caveats.h"

#include "aggregate/tlb_census.h"
#include "base/order.h"
#include "base/text.h"
#include "perfdata/shortfall.h"
#include "process/allocations.h"
#include "query/code_keys.h"
#include "query/function_names.h"
#include "render/style.h"

#include <inttypes.h>
#include <math.h>

// An image's missing names or lines are worth a warning above this share of the cost.
#define NOTABLE_SHARE 0.01
// Under a table, they must also hide a row with this share, or the second in smaller rows.
#define NOTABLE_ROW_SHARE 0.03
#define NOTABLE_SPREAD_SHARE 0.15

#define SAMPLES_ENOUGH 200
#define LOWEST_USEFUL_THRESHOLD 32 // Under it, a threshold adds mostly hits, which have no cost.
#define PIDS_NAMED_MAX 5

struct image_share {
    const struct image *image;
    double whole, nameless, largest_row;
    bool shown_nameless;
    struct symbol_status status;
};

bool caveats_periods_differ(const struct profile *profile)
{
    return profile->least_weight < profile->greatest_weight;
}

static int costlier_first(const void *left, const void *right)
{
    const struct image_share *a = left, *b = right;
    return ORDER(b->whole, a->whole);
}

static GArray *share_by_image(struct resolver *resolver, const struct profile *profile,
                              const GPtrArray *rows)
{
    GArray *shares = g_array_new(false, true, sizeof(struct image_share));
    // A row may have only timed loads, so their images need an entry too.
    for (uint32_t i = 0, count = profile_cell_count(profile); i < count; i++) {
        const struct cell *cell = profile_cell_at(profile, i);
        if (cell->hidden)
            continue;
        if (cell->site.image->id >= shares->len)
            g_array_set_size(shares, cell->site.image->id + 1);
        struct image_share *entry =
            &g_array_index(shares, struct image_share, cell->site.image->id);
        const double share = sums_share_with_cpu_time(cell_sampled_sums(cell), &profile->total.sums,
                                                      &profile->traits);
        entry->image = cell->site.image;
        entry->whole += share;
        entry->nameless += resolver_function(resolver, cell->site)->name ? 0 : share;
    }
    for (guint i = 0; rows && i < rows->len; i++) {
        const struct row *row = rows->pdata[i];
        const struct site site = row->cell->site;
        struct image_share *entry = &g_array_index(shares, struct image_share, site.image->id);
        entry->shown_nameless |= !resolver_function(resolver, site)->name;
        entry->largest_row = fmax(
            entry->largest_row,
            sums_share_with_cpu_time(&row->tally.sums, &profile->total.sums, &profile->traits));
    }
    return shares;
}

// Each recording has its own images. Those with the same name and status become one, so that pooled
// recordings give one warning, with their whole share.
static void pool_shares(GArray *shares)
{
    g_autoptr(GHashTable) firsts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < shares->len; i++) {
        struct image_share *entry = &g_array_index(shares, struct image_share, i);
        if (!entry->image)
            continue;
        const struct symbol_status *status = &entry->status;
        g_autofree char *key = g_strjoin("\n", entry->image->name, status->names ?: "",
                                         status->lines ?: "", status->warning ?: "", NULL);
        struct image_share *first = g_hash_table_lookup(firsts, key);
        if (first) {
            first->whole += entry->whole;
            first->nameless += entry->nameless;
            first->largest_row += entry->largest_row;
            first->shown_nameless |= entry->shown_nameless;
            entry->image = NULL;
        } else {
            g_hash_table_insert(firsts, g_steal_pointer(&key), entry);
        }
    }
}

static void warn_of_images(const struct view_input *input, const GPtrArray *rows,
                           GPtrArray *warnings)
{
    const struct profile *profile = input->profile;
    const struct keys *keys = input->keys;
    const struct filter *filter = input->filter;
    const bool names = keys_in_function(keys) || filter->functions || filter->under;
    if (!names && !keys_read_lines(keys))
        return;
    const char *whole = profile_cpu_time(profile, &profile->total.sums) ? "time" : "cost";
    g_autoptr(GArray) shares = share_by_image(input->catalog->resolver, profile, rows);
    for (guint i = 0; i < shares->len; i++) {
        struct image_share *entry = &g_array_index(shares, struct image_share, i);
        const bool lines = entry->image && keys_read_lines_in(keys, input->catalog, entry->image);
        entry->image = names || lines ? entry->image : NULL;
        if (entry->image)
            entry->status = resolver_status(input->catalog->resolver, entry->image);
        if (!lines)
            entry->status.lines = NULL;
    }
    pool_shares(shares);
    g_array_sort(shares, costlier_first);
    for (guint i = 0; i < shares->len; i++) {
        const struct image_share *entry = &g_array_index(shares, struct image_share, i);
        if (!entry->image)
            continue;
        const struct symbol_status status = entry->status;
        const char *name = entry->image->name;
        const double least =
            rows && entry->largest_row < NOTABLE_ROW_SHARE ? NOTABLE_SPREAD_SHARE : NOTABLE_SHARE;
        if (entry->nameless > least || (entry->shown_nameless && status.unusable))
            sentences_add(warnings, "No names for %s%.1f%% of the %s, in %s: %s",
                          entry->nameless < 0.001 ? "under " : "",
                          100 * MAX(entry->nameless, 0.001), whole, name, status.names);
        else if (entry->whole > least && status.lines)
            sentences_add(warnings, "No lines for %.1f%% of the %s, in %s: %s", 100 * entry->whole,
                          whole, name, status.lines);
        if (entry->whole > NOTABLE_SHARE && status.warning)
            sentences_add(warnings, "%s: %s", name, status.warning);
    }
}

static void suggest(const char *name, struct resolver *resolver, const struct profile *profile,
                    struct callchains *chains, GPtrArray *warnings)
{
    g_autofree char *sentence = function_name_suggest(name, resolver, profile->cells, chains);
    sentences_add(warnings, "%s", sentence);
}

static void warn_of_functions(const struct catalog *catalog, const struct profile *profile,
                              const struct filter *filter, bool matches_inlined,
                              GPtrArray *warnings)
{
    struct resolver *resolver = catalog->resolver;
    for (char **name = filter->functions; name && *name; name++) {
        if (function_has_samples(*name, resolver, profile->cells, false))
            continue;
        if (matches_inlined && function_has_samples(*name, resolver, profile->cells, true))
            sentences_add(warnings,
                          "%s has samples only where it is inlined, so those are shown, under the "
                          "functions that hold them.",
                          *name);
        else
            suggest(*name, resolver, profile, NULL, warnings);
    }
    struct callchains *chains = catalog->callchains;
    for (char **name = filter->under; name && *name && !cells_count(profile->cells); name++) {
        g_autoptr(function_matcher_t) matcher =
            function_matcher_create((char *[]){*name, NULL}, resolver);
        bool found = false;
        for (uint32_t i = 1; !found && i < callchains_count(chains); i++)
            found = function_matcher_matches(matcher, callchains_site(chains, i), true);
        if (!found)
            suggest(*name, resolver, profile, chains, warnings);
    }
}

void caveats_add_erased_tlb(const struct profile *profile, GPtrArray *warnings)
{
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(uint32_t));
    const double share = tlb_census_erased(profile, pids);
    if (!pids->len)
        return;
    g_autoptr(GString) list = g_string_new(pids->len > 1 ? "processes" : "process");
    for (guint i = 0; i < MIN(pids->len, PIDS_NAMED_MAX); i++)
        g_string_append_printf(list, "%s %u", i ? "," : "", g_array_index(pids, uint32_t, i));
    if (pids->len > PIDS_NAMED_MAX)
        g_string_append_printf(list, " and %u more", pids->len - PIDS_NAMED_MAX);
    sentences_add(warnings,
                  "The TLB fields were erased from %.1f%% of the samples, those of %s. %s",
                  100 * share, list->str, profile->traits.void_tlb_cause);
}

GString *caveats_describe_cpu_time(const struct profile *profile)
{
    const struct sums *total = &profile->total.sums;
    g_autofree char *at_access = style_duration((double)total->cost),
                    *undecoded = style_duration((double)profile_cpu_time(profile, total));
    GString *text = g_string_new(NULL);
    if (profile_cpu_time(profile, total))
        g_string_printf(
            text,
            "%s at accesses; apart from that, %s of CPU time in code that could not be decoded",
            total->cost ? at_access : "none", undecoded);
    return text;
}

// Shares rest on the samples that have a cost, where any has.
static uint32_t count_evidence(const struct profile *profile)
{
    return profile->total.sums.costly ?: profile->total.sums.samples;
}

bool caveats_too_few(const struct profile *profile)
{
    return count_evidence(profile) && count_evidence(profile) < SAMPLES_ENOUGH;
}

void caveats_add_too_few(const struct profile *profile, GPtrArray *sentences)
{
    const uint32_t count = count_evidence(profile);
    if (!caveats_too_few(profile))
        return;
    // A share of a half has a standard error of 0.5 / sqrt(n), and two of those cover 95%.
    const double error = fmin(100 / sqrt(count), 50);
    sentences_add(
        sentences,
        "Too few samples%s: %u, where %d are needed. A share may be off by %.0f points or more. "
        "To get more, record for longer or with a shorter --period%s%s.%s",
        count < profile->total.sums.samples ? " have a cost" : "", count, SAMPLES_ENOUGH, error,
        profile->traits.threshold > LOWEST_USEFUL_THRESHOLD ? " or a lower --ldlat" : "",
        profile->outcomes[OUTCOME_FILTERED] ? ", or filter less" : "",
        profile->traits.offers_l3_filter ? " --l3-miss-only gives many more of the L3 misses."
                                         : "");
}

void caveats_add_too_few_timed(const struct profile *profile, GPtrArray *warnings)
{
    if (profile_timed(profile))
        caveats_add_too_few_loads(profile_samples_read(profile_timed(profile)), warnings);
}

void caveats_add_too_few_loads(uint64_t count, GPtrArray *warnings)
{
    if (count < SAMPLES_ENOUGH)
        sentences_add(warnings,
                      "Could not measure latencies and miss rates: %" PRIu64
                      " loads were timed, where %d are needed. Record for longer.",
                      count, SAMPLES_ENOUGH);
}

void caveats_add_warnings(const struct session *session, const struct profile *profile,
                          const GPtrArray *rows, GPtrArray *warnings)
{
    caveats_add_faults(session, profile, rows, warnings);
    caveats_add_too_few_timed(profile, warnings);
}

void caveats_add_faults(const struct session *session, const struct profile *profile,
                        const GPtrArray *rows, GPtrArray *warnings)
{
    const struct view_input input = view_input_of(session, profile);
    const struct recording *recording = input.recording;
    const struct catalog *catalog = input.catalog;
    sentences_add_all(warnings, recording->warnings);
    sentences_add_all(warnings, resolver_unused_files(catalog->resolver, recording));
    caveats_add_erased_tlb(profile, warnings);
    if (recording->lost)
        sentences_add(warnings,
                      "%" PRIu64 " samples were lost (%.1f%%), so totals fall short. Record with a "
                      "longer --period.",
                      recording->lost,
                      100 * (double)recording->lost /
                          ((double)recording->lost + (double)recording->samples));
    if (recording_was_throttled(recording))
        sentences_add(warnings,
                      "The kernel throttled sampling, so totals fall short and shares are "
                      "wrong: code with many events, and what runs right after it, gets too "
                      "little. Record with "
                      "a lower --freq or a longer --period.");
    g_autofree char *shortfall =
        shortfall_describe(recording_attachment(recording, ATTACHMENT_SHORTFALL));
    if (shortfall)
        sentences_add(warnings, "%s", shortfall);
    data_objects_add_warnings(catalog->objects, warnings);
    if (session->dropped_data)
        sentences_add(warnings,
                      "There were too many mappings to follow those of data, so from some time on "
                      "data has no mapping, and no line is shared between processes.");
    if (input.filter->levels && !traits_know_levels(&profile->traits))
        sentences_add(warnings, "This recording has no memory levels for --level to choose from.");
    if (session->needs & NEEDS_REGIONS && !g_hash_table_size(recording->regions))
        sentences_add(warnings,
                      "This recording has no marks of regions. They come only from a command that "
                      "memlens started, as the same user and in the same pid namespace. One built "
                      "with an older region.h may need to be rebuilt.");
    warn_of_functions(catalog, profile, input.filter, session->matches_inlined, warnings);
    callchains_explain(catalog->callchains, warnings);
    warn_of_images(&input, rows, warnings);
}

static void note_biased_rates(const struct recording *recording, const struct profile *profile,
                              GPtrArray *notes)
{
    if (!traits_bias_rate(&profile->traits, profile->traits.can_have))
        return;
    const double counted =
        recording_average(recording, AVERAGE_L1_MISS_RATE, profile_event(profile)->attr.type);
    sentences_add(notes, "Rows have no miss rate: %s%s", profile->traits.rate_bias.cause,
                  isnan(counted) ? ""
                                 : " The whole-run averages have the L1 miss rate of all loads.");
}

void caveats_add_own_notes(const struct view_input *input, GPtrArray *notes)
{
    if (input->recording->synthetic)
        sentences_add(notes, "This recording is synthetic: a program made up its samples, and no "
                             "hardware measured them.");
    caveats_add_too_few(input->profile, notes);
    if (input->one_of_several)
        sentences_add(notes, "Events of different PMUs or settings are reported apart.");
    sentences_add_all(notes, input->recording->notes);
}

void caveats_add_method_notes(const struct view_input *input, GPtrArray *notes)
{
    const struct recording *recording = input->recording;
    const struct profile *profile = input->profile;
    note_biased_rates(recording, profile, notes);
    FOR_EACH_JOINED (each, profile)
        sentences_add_all(notes, each->notes);
    if (caveats_periods_differ(profile))
        sentences_add(notes,
                      "The period varies from sample to sample, so shares, rates, means, "
                      "percentiles and histograms are weighted by it. Sums and counts are not.");
    const uint64_t threshold = allocations_threshold(recording);
    if (threshold > 1)
        sentences_add(
            notes, "Only heap blocks of %" PRIu64 " bytes or more are named by their allocation.",
            threshold);
    else if (recording_has_allocations(recording) && !recording->allocs.warnings->len)
        sentences_add(notes, "Heap blocks of every size are named by their allocation.");
}

void caveats_add_one_pmu(const struct session *session, GPtrArray *warnings)
{
    if (session->profiles->len > 1)
        sentences_add(warnings, "Only the PMU of %s is shown. --event chooses another.",
                      profile_event(session_largest_profile(session))->name);
}
