#include "query/filter.h"

#include "base/glob.h"
#include "base/names.h"
#include "base/text.h"
#include "memlens/error.h"
#include "query/accesses.h"
#include "query/function_names.h"

#include <string.h>

void filter_clear(struct filter *filter)
{
    g_clear_pointer(&filter->pids, g_array_unref);
    g_clear_pointer(&filter->cpus, g_array_unref);
    g_clear_pointer(&filter->times, g_array_unref);
    g_strfreev(filter->comms);
    g_strfreev(filter->images);
    g_strfreev(filter->functions);
    g_strfreev(filter->regions);
    g_strfreev(filter->types);
    g_strfreev(filter->objects);
    g_strfreev(filter->under);
    g_free(filter->event);
}

// Patterns may hold * and ?. No patterns match everything, and a NULL name nothing else.
static bool filter_matches(char *const *patterns, const char *name)
{
    for (char *const *pattern = patterns; name && pattern && *pattern; pattern++) {
        if (glob_matches(*pattern, name) || name_is_folded_to(name, *pattern))
            return true;
    }
    return !patterns;
}

// A pattern also matches the regions within one, and a region wherever it is nested.
static bool filter_matches_region(char *const *patterns, const char *path)
{
    g_autofree char *enclosed = path ? g_strconcat("/", path, "/", NULL) : NULL;
    bool matches = !patterns;
    for (char *const *each = patterns; path && each && *each && !matches; each++) {
        g_autofree char *pattern = g_strconcat("*/", *each, "/*", NULL);
        matches = glob_matches(pattern, enclosed);
    }
    return matches;
}

uint64_t filter_fields(const struct filter *filter)
{
    return (filter->pids || filter->comms ? PERF_SAMPLE_TID : 0U) |
           (filter->cpus ? PERF_SAMPLE_CPU : 0U) | (filter->times ? PERF_SAMPLE_TIME : 0U) |
           (filter->under ? PERF_SAMPLE_CALLCHAIN : 0U);
}

bool filter_require_fields(uint64_t present, uint64_t wanted, GError **error)
{
    const uint64_t missing = wanted & ~present;
    if (missing & PERF_SAMPLE_CALLCHAIN)
        return FAIL(error, ERROR_FORMAT, "the samples have no call chains\n  record with -g");
    if (missing & PERF_SAMPLE_CPU)
        return FAIL(error, ERROR_FORMAT,
                    "the samples do not tell their CPU\n"
                    "  record with memlens, or with perf record --sample-cpu");
    return !missing || FAIL(error, ERROR_FORMAT, "the samples do not tell their %s",
                            missing & PERF_SAMPLE_TID ? "process" : "time");
}

static bool passes(const struct filter *filter, struct locator *locator,
                   const struct raw_sample *raw)
{
    const unsigned mode = raw->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (filter->user != filter->kernel && !filter->keeps_other_mode &&
        mode != (filter->user ? PERF_RECORD_MISC_USER : PERF_RECORD_MISC_KERNEL))
        return false;
    if ((filter->pids && !ranges_hold(filter->pids, raw->pid)) ||
        (filter->cpus && !ranges_hold(filter->cpus, raw->cpu)) ||
        (filter->times &&
         !ranges_hold(filter->times, raw->time - locator_recording(locator)->first_time)))
        return false;
    if (filter->regions && !filter_matches_region(filter->regions, locator_region(locator, raw)))
        return false;
    return !filter->comms ||
           filter_matches(filter->comms, locator_thread_name(locator, raw, raw->tid).text) ||
           filter_matches(filter->comms, locator_thread_name(locator, raw, raw->pid).text);
}

unsigned filter_samples(const struct filter *filter, struct locator *locator,
                        struct raw_sample *raws, unsigned count)
{
    if (filter->user == filter->kernel && !filter_fields(filter) && !filter->regions)
        return count;
    unsigned passed = 0;
    for (unsigned i = 0; i < count; i++) {
        if (passes(filter, locator, &raws[i]))
            raws[passed++] = raws[i];
    }
    return passed;
}

struct recorder_usage filter_omitted_recorder(const struct filter *filter,
                                              const struct recording *recording)
{
    return filter->omits_recorder && !filter->pids && !filter->comms ? recorder_usage_of(recording)
                                                                     : (struct recorder_usage){0};
}

bool filter_matches_object(const struct filter *filter, const struct object *object)
{
    return filter_matches(filter->objects, object->name);
}

// What has no type goes by its whole label, so that * means any type.
static bool matches_type(char *const *patterns, const struct typed_access *access)
{
    return access->type ? filter_matches(patterns, access->type)
                        : g_strv_contains((const char *const *)patterns, access_type_label(access));
}

struct name_filter {
    const struct filter *filter;
    struct resolver *resolver;
    struct function_matcher *functions; // Or NULL.
    bool inlined;
};

struct name_filter *name_filter_create(const struct filter *filter, struct resolver *resolver,
                                       bool inlined)
{
    struct name_filter *names = g_new(struct name_filter, 1);
    *names = (struct name_filter){
        filter, resolver,
        filter->functions ? function_matcher_create(filter->functions, resolver) : NULL,
        inlined && filter->functions};
    return names;
}

void name_filter_destroy(struct name_filter *names)
{
    g_clear_pointer(&names->functions, function_matcher_destroy);
    g_free(names);
}

// All tests but that of types.
static bool hides_at_once(struct name_filter *names, const struct cell *cell)
{
    const struct filter *filter = names->filter;
    const struct image *image = cell->site.image;
    return (filter->keeps_other_mode && filter->user != filter->kernel &&
            image->kernel != filter->kernel) ||
           (filter->ops && !(filter->ops & 1U << cell->op)) ||
           (filter->levels && !(filter->levels & 1U << cell->level)) ||
           (filter->images && !filter_matches(filter->images, image->name) &&
            !filter_matches(filter->images, image->path)) ||
           (names->functions &&
            !function_matcher_matches(names->functions, cell->site, names->inlined));
}

bool name_filter_hides(struct name_filter *names, const struct cell *cell)
{
    char *const *types = names->filter->types;
    return hides_at_once(names, cell) ||
           (types && !matches_type(types, cell_access(names->resolver, cell)));
}

void name_filter_expect(struct name_filter *names, const struct cell *cell)
{
    if (names->inlined)
        resolver_expect(names->resolver, cell->site);
    else if (names->filter->types && !hides_at_once(names, cell))
        cell_expect_access(names->resolver, cell);
}

enum verdict {
    NOT_ASKED,
    INSIDE,
    OUTSIDE,
};

struct under {
    struct function_matcher *functions;
    const struct catalog *catalog;
    struct intern_table *sites; // Each one's value is an enum verdict.
    GArray *chains;             // The same as bytes, by their ids.
};

struct under *under_create(const struct filter *filter, const struct catalog *catalog)
{
    struct under *under = g_new(struct under, 1);
    *under = (struct under){function_matcher_create(filter->under, catalog->resolver), catalog,
                            intern_table_create_with_values(2, sizeof(uint64_t)),
                            g_array_new(false, true, sizeof(uint8_t))};
    return under;
}

void under_destroy(struct under *under)
{
    function_matcher_destroy(under->functions);
    intern_table_destroy(under->sites);
    g_array_unref(under->chains);
    g_free(under);
}

static bool site_is_inside(struct under *under, struct site site, bool inlines)
{
    uint64_t *verdict = intern_table_at(
        under->sites, (uint64_t[]){(uint64_t)site.image->id << 1 | inlines, site.offset});
    if (*verdict == NOT_ASKED)
        *verdict = function_matcher_matches(under->functions, site, inlines) ? INSIDE : OUTSIDE;
    return *verdict == INSIDE;
}

// Outer calls are asked first: they are fewer, and a match there spares looking up the inner ones.
static bool chain_is_inside(struct under *under, uint32_t chain)
{
    if (chain == NO_CALLER)
        return false;
    if (chain >= under->chains->len)
        g_array_set_size(under->chains, chain + 1);
    if (g_array_index(under->chains, uint8_t, chain) == NOT_ASKED) {
        struct callchains *callchains = under->catalog->callchains;
        const bool inside = chain_is_inside(under, callchains_outer(callchains, chain)) ||
                            site_is_inside(under, callchains_site(callchains, chain), true);
        g_array_index(under->chains, uint8_t, chain) = inside ? INSIDE : OUTSIDE;
    }
    return g_array_index(under->chains, uint8_t, chain) == INSIDE;
}

bool under_holds(struct under *under, const struct cell *cell, uint32_t chain)
{
    return chain_is_inside(under, chain) || site_is_inside(under, cell->site, cell_has_line(cell));
}

uint64_t filter_first_time(const struct filter *filter)
{
    uint64_t first = filter->times ? UINT64_MAX : 0;
    for (guint i = 0; filter->times && i < filter->times->len; i++)
        first = MIN(first, g_array_index(filter->times, struct range, i).first);
    return first;
}

// How the name of a level or operation is spelled in an option, as from text_words().
static char *words_of(const char *name)
{
    return text_words(g_ascii_strcasecmp(name, "I/O") == 0 ? "io" : name, '-');
}

// A word that several names share, such as "dram", chooses them all.
static bool add_named(uint32_t *bits, const char *text, const char *what, const char *const *names,
                      unsigned count, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(*text ? text : ",", ",", 0);
    for (char **part = parts; *part; part++) {
        g_autofree char *wanted = words_of(*part);
        g_autoptr(GString) known = g_string_new(NULL);
        uint32_t found = 0;
        for (unsigned i = 0; i < count; i++) {
            g_autofree char *words = words_of(names[i]);
            found |= strstr(words, wanted) ? 1U << i : 0;
            g_string_append_printf(known, " %.*s", (int)strlen(words) - 2, words + 1);
        }
        if (!found)
            return FAIL(error, ERROR_USAGE, "there is no %s '%s'\n  choose from:%s", what, *part,
                        known->str);
        *bits |= found;
    }
    return true;
}

struct rate_bias filter_rate_bias(const struct filter *filter, const struct traits *traits)
{
    // An event whose samples are all left out biases nothing, as PEBS's loads under --op store.
    const bool left_out = filter->ops && traits->op && !(filter->ops & 1U << traits->op);
    if (traits->rate_bias.misses && !left_out)
        return traits->rate_bias;
    // The level decides whether an access missed L1, but not whether it missed the TLB.
    if (filter->levels && traits_know_levels(traits))
        return (struct rate_bias){
            HAS_L1_MISS,
            "--level chooses accesses by where they hit. For L1 miss rates, leave it out."};
    return (struct rate_bias){0};
}

bool filter_add_ops(struct filter *filter, const char *text, GError **error)
{
    return add_named(&filter->ops, text, "operation", op_names, OP_COUNT, error);
}

bool filter_add_levels(struct filter *filter, const char *text, GError **error)
{
    return add_named(&filter->levels, text, "level", level_names, LEVEL_COUNT, error);
}

bool filter_add_time(struct filter *filter, const char *text, GError **error)
{
    g_auto(GStrv) ends = g_strsplit_set(text, "-,:", 0);
    struct range span = {0, UINT64_MAX};
    if (g_strv_length(ends) != 2 || (*ends[0] && !duration_parse(ends[0], &span.first, NULL)) ||
        (*ends[1] && !duration_parse(ends[1], &span.last, NULL)) || span.first >= span.last)
        return FAIL(error, ERROR_USAGE,
                    "'%s' is no span of time\n"
                    "  give seconds since the first sample, such as 1.5-3, 2- or -500ms",
                    text);
    span.last--;
    ranges_add(&filter->times, span);
    return true;
}

static void describe_names(GString *text, const char *option, char *const *names)
{
    for (; names && *names; names++)
        g_string_append_printf(text, strchr(*names, ' ') ? " --%s '%s'" : " --%s %s", option,
                               *names);
}

static void describe_bits(GString *text, const char *option, uint32_t bits,
                          const char *const *names, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        if (!(bits & 1U << i))
            continue;
        g_autofree char *words = words_of(names[i]);
        g_string_append_printf(text, "%s%.*s", option, (int)strlen(words) - 2, words + 1);
        option = ",";
    }
}

static void describe_times(GString *text, const GArray *times)
{
    for (guint i = 0; times && i < times->len; i++) {
        const struct range span = g_array_index(times, struct range, i);
        g_string_append_printf(text, " --time %.12g-", (double)span.first / 1e9);
        if (span.last < UINT64_MAX - 1)
            g_string_append_printf(text, "%.12g", (double)(span.last + 1) / 1e9);
    }
}

char *filter_describe(const struct filter *filter)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (filter->user != filter->kernel)
        g_string_append(text, filter->user ? " --user" : " --kernel");
    describe_names(text, "function", filter->functions);
    describe_names(text, "under", filter->under);
    describe_names(text, "image", filter->images);
    describe_names(text, "type", filter->types);
    describe_names(text, "object", filter->objects);
    describe_names(text, "region", filter->regions);
    describe_names(text, "comm", filter->comms);
    ranges_describe(text, " --pid ", filter->pids);
    ranges_describe(text, " --cpu ", filter->cpus);
    describe_bits(text, " --op ", filter->ops, op_names, OP_COUNT);
    describe_bits(text, " --level ", filter->levels, level_names, LEVEL_COUNT);
    describe_times(text, filter->times);
    describe_names(text, "event", (char *[]){filter->event, NULL});
    return text->len ? g_strdup(text->str + 1) : NULL;
}
